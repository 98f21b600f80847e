package media

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/penstock-go/penstock/internal/disk"
	"github.com/penstock-go/penstock/media/internal/still"
)

// This file protects a file that lies beside an input and has the name of its result, as IMG_1.jpg does beside IMG_1.heic.
// Trees have their own check, in treeFile.place.

var errNotAResult = errors.New("it lies among the inputs and is not known as a result of an earlier run, so it is not replaced: " +
	"move it away, or choose another output folder")

// checkBeside refuses to give a picture a name in its input's own folder, if that would destroy a file of the user.
//
// The first release replaced such a file, and left no mark on its results. Its commands must still replace those. So a file is
// protected only if the input or the result is in a format that the first release did not read or write.
func (w *folderWriter) checkBeside(name string, p Picture) error {
	path := w.folder.Path(name)
	old, err := os.Lstat(path)
	if err != nil || !w.folder.IsBeside(p.Source) || disk.IsResultOf(path, p.Source) {
		return nil //nolint:nilerr // What cannot be found cannot be destroyed.
	}
	from, to := codecOfFile(p.Source), still.Sniff(p.Data)
	isNew := from == still.HEIC || from == still.AVIF || from != "" && (to == still.WebP || to == still.AVIF)
	if !isNew || ledger(w.node).Check(path, p.Source) != nil { // The ledger refuses an input, with its own error.
		return nil //nolint:nilerr // as said
	}
	if old.Mode().IsRegular() && old.Size() == int64(len(p.Data)) {
		if data, err := os.ReadFile(path); err == nil && bytes.Equal(data, p.Data) {
			return nil
		}
	}
	return named(path, errNotAResult)
}

// codecOfFile returns the codec of the picture at path, or "" if there is none.
func codecOfFile(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return still.ByName(path)
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, still.SniffBytes))
	if err != nil {
		return still.ByName(path)
	}
	return still.Sniff(head)
}
