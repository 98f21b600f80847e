package disk

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
)

// A result that lies in the folder of its input gets a mark. So a later run can tell it from a file that the user has put there.

// madeFromAttribute holds a digest of the input's name. It leaves out the folder, which may be moved.
const madeFromAttribute = "user.penstock.from"

func markOf(source string) string {
	digest := sha256.Sum256([]byte(Fold(filepath.Base(source))))
	return hex.EncodeToString(digest[:8])
}

// IsBeside reports whether the path source names a file of this folder.
func (f *Folder) IsBeside(source string) bool {
	dir, name := filepath.Split(source)
	return name != "" && Same(Join(dir, "."), f.dir)
}

// IsResultOf reports whether the file at path is marked as a result of source. Some file systems keep no marks.
func IsResultOf(path, source string) bool {
	return attribute(path, madeFromAttribute) == markOf(source)
}

// mark notes on a new file that it is a result of source, if it is going to lie beside that.
func (f *Folder) mark(path, source string) {
	if f.IsBeside(source) {
		setAttribute(path, madeFromAttribute, markOf(source))
	}
}
