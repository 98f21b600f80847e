//go:build (linux || darwin || windows) && (amd64 || arm64) && !nocuda

package dynlib

import "github.com/ebitengine/purego"

// Unsupported returns why this build can load no libraries. This one can, so it is nil.
func Unsupported() error { return nil }

func register[F any](fn *F, address uintptr) { purego.RegisterFunc(fn, address) }

// Call calls the C function at an address. A pointer that is converted to uintptr in the call expression itself stays
// valid for the call.
//
//go:uintptrescapes
func Call(address uintptr, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(address, args...)
	return result
}
