// Package hostcuda runs the source of CUDA kernels on the host, behind the fake driver. So a test can compare a kernel
// with its twin where there is no GPU. It finds wrong arithmetic, wrong arguments, missing barriers and misaligned
// accesses. It says nothing of speed, of races between blocks, or of what nvcc makes of the source.
package hostcuda

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/driver"
	"github.com/penstock-go/penstock/internal/ptx"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
)

//go:embed testdata/shim.h
var shim string

// Kernels holds compiled kernels by name.
type Kernels map[string]driver.Symbol

var (
	mu       sync.Mutex // guards compiled, and the variables of its libraries
	compiled = map[string]Kernels{}
)

// Compile returns the kernels of .cu files, each of which has its PTX beside it. A process compiles them only once.
func Compile(t testing.TB, files ...string) Kernels {
	t.Helper()
	compiler, key := testenv.Program(t, "g++"), strings.Join(files, "\n")
	mu.Lock()
	defer mu.Unlock()
	if compiled[key] != nil {
		return compiled[key]
	}
	source, names := sourceOf(t, files)
	library := filepath.Join(t.TempDir(), "kernels.so")
	cmd := exec.CommandContext(t.Context(), compiler, "-Og", "-std=c++17", "-w", "-ffp-contract=off", "-fno-strict-aliasing", "-fcf-protection=none",
		"-fsanitize=alignment", "-fvisibility=hidden", "-shared", "-fPIC", "-nodefaultlibs", "-o", library, "-x", "c++", "-", "-lm", "-lc", "-lgcc")
	cmd.Stdin = strings.NewReader(source)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	loaded, err := driver.OpenToolkit(library)
	require.NoError(t, err)
	kernels := Kernels{}
	for _, name := range names {
		kernels[name], err = loaded.Symbol("host_" + name)
		require.NoError(t, err)
	}
	compiled[key] = kernels
	return kernels
}

// Source returns the path of a file of this module, given from the module's root.
func Source(t testing.TB, file string) string {
	t.Helper()
	for folder := startedIn; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return filepath.Join(folder, file)
		}
	}
	t.Skip("the test does not run in a checkout")
	return ""
}

var startedIn, _ = os.Getwd() // before any test changes it

// sourceOf returns one C++ file with all the kernels, and their names. Each .cu file gets a namespace, so the headers
// that they share come first.
func sourceOf(t testing.TB, files []string) (string, []string) {
	var headers, body strings.Builder
	var names []string
	for i, file := range files {
		file, err := filepath.Abs(file)
		require.NoError(t, err)
		beside, err := filepath.Glob(filepath.Join(filepath.Dir(file), "*.cuh"))
		require.NoError(t, err)
		for _, header := range beside {
			fmt.Fprintf(&headers, "#include %q\n", header)
		}
		text, err := os.ReadFile(strings.TrimSuffix(file, ".cu") + ".ptx")
		require.NoError(t, err)
		signatures, err := ptx.Kernels(string(text))
		require.NoError(t, err)
		fmt.Fprintf(&body, "namespace file%d {\n#include %q\n", i, file)
		for name := range signatures {
			_, code, _ := strings.Cut(string(text), ".entry "+name+"(")
			run := "run_plainly"
			if code, _, _ = strings.Cut(code, ".entry "); strings.Contains(code, "bar.sync") {
				run = "run_with_barriers"
			}
			fmt.Fprintf(&body, "EXPORT(%s, %s)\n", name, run)
			names = append(names, name)
		}
		body.WriteString("}\n")
	}
	return shim + headers.String() + body.String(), names
}

// Serve has the fake run all the kernels. Any eight aligned bytes of an argument that are a device address are taken
// for a pointer. Kernels that read pointers from memory need [Kernels.Run].
func (k Kernels) Serve(fake *fakecuda.Driver) {
	for name := range k {
		fake.Serve(name, func(l *fakecuda.Launch) {
			var pins runtime.Pinner
			defer pins.Unpin()
			for _, arg := range l.Args {
				for word := arg; len(word) >= 8; word = word[8:] {
					if p := cuda.Ptr(binary.NativeEndian.Uint64(word)); l.Reaches(p) {
						host := &l.Bytes(p, 1)[0]
						pins.Pin(host)
						binary.NativeEndian.PutUint64(word, uint64(uintptr(unsafe.Pointer(host))))
					}
				}
			}
			k.Run(l)
		})
	}
}

// Run runs a launch whose pointers are the host's already. A misaligned access panics, which the fake reports.
func (k Kernels) Run(l *fakecuda.Launch) {
	var pins runtime.Pinner
	defer pins.Unpin()
	dims := []int32{int32(l.Grid.X), int32(l.Grid.Y), int32(l.Grid.Z), int32(l.Block.X), int32(l.Block.Y), int32(l.Block.Z)}
	args := make([]*byte, len(l.Args))
	for i, arg := range l.Args {
		args[i] = &arg[0]
		pins.Pin(args[i])
	}
	pins.Pin(&dims[0])
	pins.Pin(&args[0])
	mu.Lock()
	defer mu.Unlock()
	if line := k[l.Name].Call(uintptr(unsafe.Pointer(&dims[0])), uintptr(unsafe.Pointer(&args[0]))); line != 0 {
		panic(fmt.Sprintf("a misaligned access in line %d of the kernel's source, or of a header", line))
	}
}
