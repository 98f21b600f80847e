//go:build !amd64 || purego

package hostmem

func streamCopy(dst, src []byte) { copy(dst, src) }
