//go:build linux || darwin

package disk

import "golang.org/x/sys/unix"

// setAttribute sets an extended attribute of a file, and reports whether the file system can.
func setAttribute(path, name, value string) bool {
	return unix.Lsetxattr(path, name, []byte(value), 0) == nil
}

// attribute returns what setAttribute has set, or "".
func attribute(path, name string) string {
	var value [64]byte
	n, err := unix.Lgetxattr(path, name, value[:])
	if err != nil {
		return ""
	}
	return string(value[:n])
}
