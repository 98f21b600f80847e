package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/penstock-go/penstock/internal/driver"
	"github.com/penstock-go/penstock/internal/dynlib"
)

// PathVariable is the environment variable that holds the library's path.
const PathVariable = "PENSTOCK_ONNXRUNTIME"

// leastMinor is the oldest release that works, after "1.". It is also the version of the API that we ask for.
const leastMinor = 16

var howToGet = fmt.Sprintf("install ONNX Runtime 1.%d or later, from its makers' releases (see onnxruntime.ai), conda-forge (onnxruntime-cpp) "+
	"or Homebrew (onnxruntime), and set %s to the path of %s", leastMinor, PathVariable, fileNames()[0])

// A Library is ONNX Runtime, loaded for the life of the process.
type Library struct {
	Path    string
	Version string // such as "1.24.2"

	*api
	hasCUDA   bool // it was built with the CUDA provider, which may yet lack the libraries that it needs
	env       uintptr
	allocator uintptr // of the strings that the library returns
}

var loaded = struct {
	sync.Mutex
	byPath map[string]*Library
}{byPath: map[string]*Library{}}

// Load returns the library that [PathVariable] names, or else the first that works of those in the usual places.
// Its error says how to get one.
func Load() (*Library, error) {
	if err := dynlib.Unsupported(); err != nil {
		return nil, fmt.Errorf("ONNX Runtime cannot be loaded: %w", err)
	}
	if path := os.Getenv(PathVariable); path != "" {
		lib, err := loadFirst(inFolder(path))
		if lib == nil {
			return nil, fmt.Errorf("%s is %q, but %w; %s", PathVariable, path, cmp.Or(err, errors.New("ONNX Runtime is not there")), howToGet)
		}
		return lib, nil
	}
	lib, err := loadFirst(usualPlaces())
	if lib == nil {
		return nil, fmt.Errorf("%w; %s", cmp.Or(err, errors.New("ONNX Runtime was not found")), howToGet)
	}
	return lib, nil
}

// loadFirst returns no library and no error if none of the files exists.
func loadFirst(paths []string) (lib *Library, first error) {
	loaded.Lock()
	defer loaded.Unlock()
	for _, path := range paths {
		if lib := loaded.byPath[path]; lib != nil {
			return lib, nil
		}
		entry, err := dynlib.Address(path, "OrtGetApiBase")
		if err != nil {
			if filepath.IsAbs(path) {
				first = cmp.Or(first, fmt.Errorf("%s cannot be loaded as ONNX Runtime (%w)", path, err))
			}
			continue
		}
		if lib, err = start(path, entry); err == nil {
			loaded.byPath[path] = lib
			return lib, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// fileNames returns the names of the library on this system. The last is a pattern.
func fileNames() []string {
	switch runtime.GOOS {
	case "windows":
		return []string{"onnxruntime.dll"}
	case "darwin":
		return []string{"libonnxruntime.dylib", "libonnxruntime.1.*.dylib"}
	}
	return []string{"libonnxruntime.so", "libonnxruntime.so.1*"}
}

// inFolder returns the libraries in a folder and in its lib folder. For a file it returns that file.
func inFolder(path string) (found []string) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return []string{path}
	}
	for _, folder := range []string{path, filepath.Join(path, "lib")} {
		entries, _ := os.ReadDir(folder)
		for _, e := range entries {
			matches := func(pattern string) bool {
				ok, _ := filepath.Match(pattern, e.Name())
				return ok
			}
			if slices.ContainsFunc(fileNames(), matches) {
				found = append(found, filepath.Join(folder, e.Name()))
			}
		}
	}
	return found
}

// usualPlaces lists the paths to try, in order. A bare name is left to the system's loader.
func usualPlaces() (paths []string) {
	if program, err := os.Executable(); err == nil {
		paths = inFolder(filepath.Dir(program))
	}
	if conda := os.Getenv("CONDA_PREFIX"); conda != "" {
		paths = slices.Concat(paths, inFolder(conda), inFolder(filepath.Join(conda, "Library", "bin")))
	}
	switch runtime.GOOS {
	case "windows":
		for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
			if filepath.IsAbs(folder) {
				paths = append(paths, inFolder(folder)...)
			}
		}
		return paths
	case "darwin":
		return slices.Concat(paths, inFolder("/opt/homebrew/lib"), inFolder("/usr/local/lib"))
	}
	debian, _ := filepath.Glob("/usr/lib/*-linux-gnu/libonnxruntime.so.1*")
	return slices.Concat(paths, []string{"libonnxruntime.so.1", "libonnxruntime.so"}, inFolder("/usr/local/lib"), inFolder("/opt/onnxruntime"), debian)
}

// start checks the library's version, and makes its environment.
func start(path string, getAPIBase uintptr) (*Library, error) {
	base := pointer[struct{ getAPI, getVersion uintptr }](dynlib.Call(getAPIBase))
	lib := &Library{Path: path, Version: driver.GoString(pointer[byte](dynlib.Call(base.getVersion)))}
	if isRecent(lib.Version) { // An older one would print a complaint if it were asked.
		lib.api = pointer[api](dynlib.Call(base.getAPI, leastMinor))
	}
	if lib.api == nil {
		return nil, fmt.Errorf("%s is ONNX Runtime %s, which is too old", path, lib.Version)
	}
	const onlyFatal = 4 // Errors come back as statuses, so the library need not print them too.
	err := lib.call(createEnv, onlyFatal, uintptr(unsafe.Pointer(driver.CString("penstock"))), uintptr(unsafe.Pointer(&lib.env)))
	if err == nil {
		err = cmp.Or(lib.call(disableTelemetryEvents, lib.env),
			lib.call(getAllocatorWithDefaultOptions, uintptr(unsafe.Pointer(&lib.allocator))), lib.findCUDA())
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not start: %w", path, err)
	}
	return lib, nil
}

func isRecent(version string) bool {
	major, rest, _ := strings.Cut(version, ".")
	minor, _, _ := strings.Cut(rest, ".")
	a, _ := strconv.Atoi(major)
	b, _ := strconv.Atoi(minor)
	return a > 1 || a == 1 && b >= leastMinor
}

func (lib *Library) findCUDA() error {
	var names **byte
	var count int32
	if err := lib.call(getAvailableProviders, uintptr(unsafe.Pointer(&names)), uintptr(unsafe.Pointer(&count))); err != nil {
		return err
	}
	lib.hasCUDA = slices.ContainsFunc(unsafe.Slice(names, count), func(name *byte) bool { return driver.GoString(name) == "CUDAExecutionProvider" })
	return lib.call(releaseAvailableProviders, uintptr(unsafe.Pointer(names)), uintptr(count))
}

// takeString copies and frees a string that the library allocated, which may be nil.
func (lib *Library) takeString(s *byte) string {
	text := driver.GoString(s)
	if s != nil {
		_ = lib.call(allocatorFree, lib.allocator, uintptr(unsafe.Pointer(s))) // It cannot fail.
	}
	return text
}
