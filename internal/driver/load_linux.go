//go:build linux && (amd64 || arm64) && !nocuda

package driver

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ebitengine/purego"
)

type native [NumFuncs]uintptr

func (n *native) Call(fn Func, args []uintptr) Result {
	r, _, _ := purego.SyscallN(n[fn], args...)
	return Result(r) // only the low 32 bits are defined
}

func openDriver() (Library, error) {
	// Not libcuda.so, which may be the toolkit's stub.
	lib, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return nil, fmt.Errorf("the NVIDIA driver is not installed (%w); install it, or in a container pass the GPU in (docker run --gpus all)", err)
	}
	var n native
	for fn, name := range symbols {
		if n[fn], err = purego.Dlsym(lib, name); err != nil {
			return nil, fmt.Errorf("the NVIDIA driver is too old: it has no %s; install driver 530 or later", name)
		}
	}
	return &n, nil
}

// OpenToolkit loads the first of the named libraries of the CUDA toolkit that it finds: on the
// loader's path, under $CUDA_HOME, or under /usr/local/cuda.
func OpenToolkit(names ...string) (Shared, error) {
	dirs := []string{""}
	if home := os.Getenv("CUDA_HOME"); home != "" {
		dirs = append(dirs, filepath.Join(home, "lib64"), filepath.Join(home, "lib"))
	}
	for _, dir := range append(dirs, "/usr/local/cuda/lib64") {
		for _, name := range names {
			if lib, err := purego.Dlopen(filepath.Join(dir, name), purego.RTLD_NOW|purego.RTLD_GLOBAL); err == nil {
				return Shared(lib), nil
			}
		}
	}
	return 0, fmt.Errorf("none of %v was found; install the CUDA toolkit's library, and set LD_LIBRARY_PATH or CUDA_HOME if it is not in /usr/local/cuda", names)
}

// Symbol finds a function of the library.
func (s Shared) Symbol(name string) (Symbol, error) {
	addr, err := purego.Dlsym(uintptr(s), name)
	return Symbol(addr), err
}

// Call calls the function and returns its 32-bit result. A pointer converted to uintptr in the
// call expression itself stays valid for the call.
//
//go:uintptrescapes
func (s Symbol) Call(args ...uintptr) int32 {
	r, _, _ := purego.SyscallN(uintptr(s), args...)
	return int32(r)
}
