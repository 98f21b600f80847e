package disk

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Folder writes pictures into a folder, each whole or not at all.
type Folder struct {
	dir    string
	key    string // in the ledger
	ledger *Ledger
	names  *names
}

// Folder makes the folder dir if it is missing. Sinks of one run that share a folder share its names. So do the
// runs that share earlier, which may be nil.
func (l *Ledger) Folder(dir string, earlier *History) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("cannot make the folder: %w", Bare(err))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.folders == nil {
		l.folders = map[string]*names{}
	}
	key := Resolve(dir)
	if l.folders[key] == nil {
		l.folders[key] = earlier.namesIn(key)
	}
	return &Folder{dir: dir, key: key, ledger: l, names: l.folders[key]}, nil
}

// Check returns an error if the folder is no longer there.
func (f *Folder) Check() error {
	if _, err := os.Stat(f.dir); errors.Is(err, fs.ErrNotExist) {
		return errors.New("the folder was removed during the run, with the pictures that had been written to it")
	}
	return nil
}

// Take returns a name that nothing else in the folder gets in this run.
func (f *Folder) Take(want Name) string {
	f.ledger.mu.Lock()
	defer f.ledger.mu.Unlock()
	return f.names.take(want, f.ledger.names)
}

// Write writes a picture under a name from Take. A link of that name is replaced, and not followed.
func (f *Folder) Write(name, source string, data []byte) error {
	path := Join(f.dir, name)
	err := f.ledger.Check(path, source)
	if err == nil {
		err = f.write(source, data, false, func(tmp string) error { return os.Rename(tmp, path) })
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, Bare(err))
	}
	return nil
}

// ownerAttribute holds a digest of the identity that PutForGood has written a file for.
const ownerAttribute = "user.penstock.input"

// PutForGood writes a picture that may come again, to this process or to another, and returns once it would
// outlive a power cut. The same identity always replaces its own file and never that of another.
//
// Processes share nothing but the folder, so each file says in an extended attribute whose it is. Where the
// wanted name is another's, or the file system cannot tell, the name gets a digest of the identity.
func (f *Folder) PutForGood(want Name, index int, source, identity string, data []byte) error {
	if want.Stem == "" {
		want.Stem = numbered(index+1, "")
	}
	digest := sha256.Sum256([]byte(identity))
	owner := hex.EncodeToString(digest[:8])
	path, spare := Join(f.dir, fit(want.Stem, want.Ext)), Join(f.dir, fit(want.Stem, "-"+owner+want.Ext))
	err := f.ledger.Check(path, source)
	if err == nil {
		err = f.write(source, data, true, func(tmp string) error {
			if _, err := os.Lstat(spare); err == nil || !setAttribute(tmp, ownerAttribute, owner) {
				return os.Rename(tmp, spare)
			}
			return publish(tmp, path, spare, owner)
		})
	}
	if err == nil {
		err = syncFolder(f.dir)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, Bare(err))
	}
	return nil
}

// publish links rather than renames, since of two processes only one can succeed in that.
func publish(tmp, path, spare, owner string) error {
	err := os.Link(tmp, path)
	if err == nil {
		return os.Remove(tmp)
	}
	if other := attribute(path, ownerAttribute); errors.Is(err, fs.ErrExist) && (other == owner || other == "") {
		return os.Rename(tmp, path)
	}
	return os.Rename(tmp, spare)
}

// write puts data in a hidden file for place to move, and removes that if anything fails.
func (f *Folder) write(source string, data []byte, sync bool, place func(tmp string) error) error {
	tmp, err := createHidden(f.dir)
	if err != nil {
		return cmp.Or(f.Check(), err)
	}
	if _, err = tmp.Write(data); err == nil && sync {
		err = tmp.Sync()
	}
	if closed := tmp.Close(); err == nil {
		err = closed
	}
	if err == nil {
		f.mark(tmp.Name(), source)
		err = place(tmp.Name())
	}
	if err != nil {
		_ = os.Remove(tmp.Name())
		return cmp.Or(f.Check(), err)
	}
	return nil
}
