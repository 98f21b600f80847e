//go:build (amd64 || arm64) && !nocuda

package dynlib

import (
	"path/filepath"

	"golang.org/x/sys/windows"
)

// open looks beside the program and in the system's folders. It leaves out the current folder, which may be one of
// downloaded photos. A library with a whole path may have those that it needs in its own folder.
func open(path string) (uintptr, error) {
	var search uintptr = windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS
	if filepath.IsAbs(path) {
		search |= windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
	}
	library, err := windows.LoadLibraryEx(path, 0, search)
	return uintptr(library), err
}

func symbol(library uintptr, name string) (uintptr, error) {
	return windows.GetProcAddress(windows.Handle(library), name)
}
