package driver

import "unsafe"

// Shared is a loaded shared library.
type Shared uintptr

// Symbol is a C function that takes integers and pointers.
type Symbol uintptr

// CString returns s with the NUL that C expects.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// GoString copies the NUL-terminated string at p, which may be nil.
func GoString(p *byte) string {
	if p == nil {
		return ""
	}
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}
