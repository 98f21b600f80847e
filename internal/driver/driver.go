// Package driver is the raw layer beneath package cuda: it finds NVIDIA's libraries and calls
// their functions with untyped arguments. The fake driver of the tests takes the real one's place
// here, so that everything above, the marshalling of arguments included, runs unchanged.
//
// Nothing here owns GPU resources. A call blocks for as long as the C function does.
package driver

import (
	"sync"
	"sync/atomic"
)

// Library makes driver API calls.
type Library interface {
	// Call calls fn with its C arguments. It does not keep args.
	Call(fn Func, args []uintptr) Result
}

// Driver is an initialised driver API and the gate of the kernels that are resident on it.
type Driver struct {
	Library
	Gate Gate
}

var (
	substitute atomic.Pointer[Driver]
	system     = sync.OnceValues(func() (*Driver, error) {
		lib, err := openDriver()
		if err != nil {
			return nil, err
		}
		return &Driver{Library: lib}, nil
	})
)

// Current returns the driver of this process, loading it on first use. The pointer is its
// identity: state that belongs to a driver may be keyed by it.
func Current() (*Driver, error) {
	if d := substitute.Load(); d != nil {
		return d, nil
	}
	return system()
}

// Substitute makes Current return lib until restore is called.
func Substitute(lib Library) (restore func()) {
	old := substitute.Swap(&Driver{Library: lib})
	return func() { substitute.Store(old) }
}
