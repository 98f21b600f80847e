//go:build !linux && !darwin

package disk

func setAttribute(_, _, _ string) bool { return false }

func attribute(_, _ string) string { return "" }
