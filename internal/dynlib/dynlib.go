// Package dynlib loads the system's shared libraries at run time, without cgo. A build with the tag nocuda loads none.
package dynlib

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
)

// ErrMissing says that the system has no such library.
var ErrMissing = errors.New("it is not installed")

// Files names a library on each system. Linux looks for it on the loader's path, and Windows beside the program. macOS
// also looks where Homebrew and MacPorts put it.
type Files struct{ Linux, Mac, Windows string }

func (f Files) paths() []string {
	switch runtime.GOOS {
	case "windows":
		return []string{f.Windows, "lib" + f.Windows}
	case "darwin":
		return []string{f.Mac, "/opt/homebrew/lib/" + f.Mac, "/usr/local/lib/" + f.Mac, "/opt/local/lib/" + f.Mac}
	}
	return []string{f.Linux}
}

// A Library stays loaded for the life of the process.
type Library struct {
	handle uintptr
	err    error
}

// Open loads a library. The error is [ErrMissing], unless this build cannot load libraries at all.
func Open(files Files) (*Library, error) {
	if err := Unsupported(); err != nil {
		return nil, err
	}
	for _, path := range files.paths() {
		if handle, err := open(path); err == nil {
			return &Library{handle: handle}, nil
		}
	}
	return nil, ErrMissing
}

// Address loads the library at path, and returns the address of one of its functions, for [Call]. A path without a
// folder is left to the system's loader.
func Address(path, function string) (uintptr, error) {
	handle, err := open(path)
	if err != nil {
		return 0, err
	}
	return symbol(handle, function)
}

// Bind makes *fn call the C function of that name. If there is none, [Library.Err] says so.
func Bind[F any](l *Library, fn *F, name string) {
	if !BindOptional(l, fn, name) {
		l.err = cmp.Or(l.err, fmt.Errorf("the installed one is too old, since it has no %s", name))
	}
}

// BindOptional is like [Bind], for a function that only some releases have. It reports whether this one does.
func BindOptional[F any](l *Library, fn *F, name string) bool {
	address, err := symbol(l.handle, name)
	if err == nil {
		register(fn, address)
	}
	return err == nil
}

// Err returns the first failure of [Bind].
func (l *Library) Err() error { return l.err }
