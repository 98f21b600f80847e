//go:build !race

package pool

func poison([]byte) {}
