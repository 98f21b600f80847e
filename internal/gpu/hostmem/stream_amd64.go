//go:build !purego

package hostmem

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// streamCopy is copy for memory that is too large for the cache. A core waits mostly for memory then, so this reads
// four pages at once, and writes past the cache. On a Xeon that is a quarter faster.
func streamCopy(dst, src []byte) {
	const line, fourPages = 64, 16 << 10
	head := int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst))) % line)
	if n := (min(len(dst), len(src)) - head) &^ (fourPages - 1); n > 0 && cpu.X86.HasAVX {
		copy(dst, src[:head])
		streamAVX(&dst[head], &src[head], n)
		dst, src = dst[head+n:], src[head+n:]
	}
	copy(dst, src)
}

//go:noescape
func streamAVX(dst, src *byte, n int)
