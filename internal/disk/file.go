package disk

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/penstock-go/penstock/internal/redact"
)

// File is an output that is written under another name until it is whole. Standard output, pipes and
// devices have no such name and are written directly.
//
// renameio is not used because it lacks Windows, and its temporary names outgrow long final ones.
type File struct {
	*os.File
	// Earlier, if set, has the recordings that Commit must not replace.
	Earlier *History

	path      string // where it belongs; empty if it is written directly
	work      string // where it is meanwhile
	stop      func() bool
	recording bool
	restored  bool
	stdout    bool // the process's own handle, which stays open
}

// Claim checks that path is no input, takes it for one sink of the run, and makes its folder.
func (l *Ledger) Claim(path, source string) error {
	if path != "-" {
		if err := os.MkdirAll(parent(path), 0o777); err != nil {
			return fmt.Errorf("cannot make its folder: %w", Bare(err))
		}
	}
	if err := l.Check(path, source); err != nil {
		return err
	}
	return l.claim(path)
}

func parent(path string) string {
	if dir, _ := filepath.Split(path); dir != "" {
		return dir
	}
	return "."
}

// SyncFolderOf makes the name of a file outlive a power cut.
func SyncFolderOf(path string) error { return syncFolder(parent(path)) }

// Create starts the output at path. A recording is written as "x.partial.ext", so that it can still be found if
// the process is killed. Any other output is written under a hidden name. When ctx ends, writes to a pipe stop
// waiting.
func Create(ctx context.Context, path string, recording bool) (*File, error) {
	old, err := os.Stat(path)
	if path == "-" || err == nil && !old.Mode().IsRegular() {
		return direct(ctx, path)
	}
	f := &File{path: path, recording: recording, stop: func() bool { return true }}
	if link, err := os.Lstat(path); err == nil && link.Mode()&fs.ModeSymlink != 0 && old != nil {
		if f.path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, Bare(err)
		}
	}
	if f.File, err = f.createWork(); err != nil {
		return nil, Bare(err)
	}
	f.work = f.Name()
	if old != nil {
		_ = f.Chmod(old.Mode().Perm() | 0o600) // not every file system has modes
	}
	return f, nil
}

func (f *File) createWork() (*os.File, error) {
	if f.recording {
		return createPartial(f.path)
	}
	return createHidden(parent(f.path))
}

// Restore gives the file a name again if somebody has removed it or its folder, and reports whether it has ever had to.
// What was written is still there for as long as the file is open.
func (f *File) Restore() (bool, error) {
	if f.Direct() {
		return false, nil
	}
	open, err := f.Stat()
	if err != nil {
		return false, Bare(err)
	}
	if named, err := os.Stat(f.work); err == nil && os.SameFile(open, named) {
		return f.restored, nil
	}
	again, err := f.copyToNewWork(open)
	if err != nil {
		f.work = "" // The name is gone, or is another file's by now.
		return false, fmt.Errorf("it or its folder was removed during the run, and what was written is lost: %w", Bare(err))
	}
	_ = f.Close()
	f.File, f.work = again, again.Name()
	f.restored = true
	return true, nil
}

func (f *File) copyToNewWork(info fs.FileInfo) (*os.File, error) {
	if err := os.MkdirAll(parent(f.path), 0o777); err != nil {
		return nil, err
	}
	again, err := f.createWork()
	if err != nil {
		return nil, err
	}
	_ = again.Chmod(info.Mode().Perm())
	if _, err := io.Copy(again, io.NewSectionReader(f.File, 0, info.Size())); err != nil {
		_ = again.Close()
		_ = os.Remove(again.Name())
		return nil, err
	}
	return again, nil
}

func createNew(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
}

func createHidden(dir string) (*os.File, error) {
	return createNew(Join(dir, ownWorkPrefix+rand.Text()+workSuffix))
}

// createPartial never takes the name of an earlier partial file: that is somebody's only recording.
func createPartial(path string) (*os.File, error) {
	dir, name := filepath.Split(path)
	ext := filepath.Ext(name)
	for n, mark := 2, ".partial"; ; n, mark = n+1, ".partial-"+strconv.Itoa(n) {
		f, err := createNew(dir + fit(name[:len(name)-len(ext)], mark+ext))
		if !errors.Is(err, fs.ErrExist) {
			return f, err
		}
	}
}

// fit joins a stem and a suffix, shortening the stem so that file systems take the name.
func fit(stem, suffix string) string {
	const longest = 255
	if n := max(0, longest-len(suffix)); len(stem) > n {
		for n > 0 && !utf8.RuneStart(stem[n]) {
			n--
		}
		stem = stem[:n]
	}
	return stem + suffix
}

func direct(ctx context.Context, path string) (*File, error) {
	file, err := openDirect(ctx, path)
	if err != nil {
		return nil, Bare(err)
	}
	stop := context.AfterFunc(ctx, func() { _ = file.SetWriteDeadline(time.Now().Add(pipeGrace)) })
	return &File{File: file, stop: stop, stdout: file == os.Stdout}, nil
}

// pipeGrace is how long a cancelled run still waits for the reader of a pipe.
const pipeGrace = 200 * time.Millisecond

// Direct reports whether the output is a stream, which cannot be read back or rewritten.
func (f *File) Direct() bool { return f.path == "" }

// WorkName returns the name that the file has until it is whole, or "" for a stream.
func (f *File) WorkName() string { return f.work }

// Write leaves the working name out of its errors.
func (f *File) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	return n, Bare(err)
}

// Rewrite lets fn write a better form of what has been written to a new file, which then takes its place.
// If anything fails, the file stays as it was.
func (f *File) Rewrite(fn func(dst, src *os.File) error) error {
	if _, err := f.Restore(); err != nil {
		return err
	}
	dst, err := createHidden(parent(f.work))
	if err != nil {
		return Bare(err)
	}
	if info, err := f.Stat(); err == nil {
		_ = dst.Chmod(info.Mode().Perm())
	}
	if _, err = f.Seek(0, io.SeekStart); err == nil {
		err = fn(dst, f.File)
	}
	if err = errors.Join(Bare(err), Bare(dst.Sync()), Bare(dst.Close())); err == nil {
		_ = f.Close() // Windows replaces no open file
		err = os.Rename(dst.Name(), f.work)
		var reopened error
		f.File, reopened = os.OpenFile(f.work, os.O_RDWR, 0)
		err = errors.Join(Bare(err), Bare(reopened))
	}
	if err != nil {
		_ = os.Remove(dst.Name())
	}
	return err
}

func (f *File) close() error {
	f.stop()
	if f.stdout {
		return nil
	}
	return Bare(f.Close())
}

// Commit puts the file in its place. If that fails, Keep or Discard is still to be called.
func (f *File) Commit() error {
	if f.Direct() {
		return f.close()
	}
	if err := f.Sync(); err != nil {
		return Bare(err)
	}
	if err := f.close(); err != nil {
		return err
	}
	return Bare(f.Earlier.commit(f.work, f.path))
}

// Keep closes an unfinished file, and returns err with the file's name added. err may be nil. If there is nothing
// to keep, it removes the file and returns err as it is.
func (f *File) Keep(err error) error {
	_ = f.close() // the run has failed already
	if info, statErr := os.Stat(f.work); statErr != nil || info.Size() == 0 {
		f.Discard()
		return err
	}
	kept := "what was written so far is kept as " + redact.Label(f.work)
	if err == nil {
		return errors.New(kept)
	}
	return fmt.Errorf("%w; %s", err, kept)
}

// Discard closes and removes an unfinished file.
func (f *File) Discard() {
	_ = f.close()
	if !f.Direct() {
		_ = os.Remove(f.work)
	}
}
