//go:build !(linux || darwin || windows) || !(amd64 || arm64) || nocuda

package dynlib

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
)

// Unsupported returns why this build can load no libraries.
func Unsupported() error {
	if slices.Contains([]string{"linux", "darwin", "windows"}, runtime.GOOS) && slices.Contains([]string{"amd64", "arm64"}, runtime.GOARCH) {
		return errors.New("this program was built with -tags nocuda, so it loads no libraries; build it without that tag")
	}
	return fmt.Errorf("no libraries can be loaded on %s/%s; that needs Linux, macOS or Windows, on amd64 or arm64", runtime.GOOS, runtime.GOARCH)
}

func open(string) (uintptr, error) { return 0, Unsupported() }

func symbol(uintptr, string) (uintptr, error) { return 0, Unsupported() }

// register is never reached, since this build has no way to find a function.
func register[F any](*F, uintptr) { panic(Unsupported()) }

// Call is never reached either.
func Call(uintptr, ...uintptr) uintptr { panic(Unsupported()) }
