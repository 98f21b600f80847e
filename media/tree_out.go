package media

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/penstock-go/penstock/internal/disk"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/media/internal/journal"
	"github.com/penstock-go/penstock/media/internal/still"
)

// This file mirrors a tree in an output folder. The name of a result depends only on the names in its input's folder,
// and not on which of those files are done already, or are damaged. That is why a resumed run equals a clean one.

var (
	errOtherOutput = errors.New("it is the output folder of another sink: choose outputs that do not lie within each other")
	errTwinFolder  = errors.New("the output cannot tell these two folders apart: rename one of them")
)

// blame returns the error of a write as one that ends the run, unless it concerns only one file or one folder.
func blame(err error) error {
	local := []error{
		disk.ErrLink, errOtherOutput, errTwinFolder, errNotAResult,
		syscall.ENAMETOOLONG, syscall.EINVAL, syscall.EILSEQ, // The output's file system does not take the name.
	}
	if slices.ContainsFunc(local, func(kind error) bool { return errors.Is(err, kind) }) {
		return err
	}
	return flow.Fatal(err)
}

// mirror returns the sink's folder that stands for this one, and makes it for the first result.
func (f *treeFolder) mirror(sink *target) (*disk.Folder, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if known := f.mirrors[sink]; known != nil {
		return known, nil
	}
	mirror, err := f.tree.subfolder(sink, f.Rel)
	if err != nil {
		return nil, err
	}
	for _, pair := range f.Twins {
		if first, second := disk.Join(sink.path, pair[0]), disk.Join(sink.path, pair[1]); disk.Same(first, second) {
			return nil, named(first+" and "+second, errTwinFolder)
		}
	}
	mirror.Avoid(f.Files)
	mirror.Avoid(f.Subfolders)
	for _, out := range f.kept {
		if disk.Same(f.tree.sinks[out.Sink].path, sink.path) {
			mirror.Reserve(out.Name)
		}
	}
	for _, out := range f.orphans {
		if disk.Same(f.tree.sinks[out.Sink].path, sink.path) && exists(mirror.Path(out.Name)) {
			mirror.Reserve(out.Name)
		}
	}
	if f.mirrors == nil {
		f.mirrors = map[*target]*disk.Folder{}
	}
	f.mirrors[sink] = mirror
	return mirror, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// isRoot reports whether a sink writes into the tree's own root, so that each result lies beside its input.
func (t *tree) isRoot(sink *target) bool { return disk.Same(sink.path, disk.Join(t.files.Root, ".")) }

func (t *tree) subfolder(sink *target, rel string) (*disk.Folder, error) {
	folder, err := t.outputs.Subfolder(sink.path, rel, func(dir string) error {
		if slices.ContainsFunc(t.files.Outputs, func(other string) bool { return other != sink.path && disk.Same(other, dir) }) {
			return errOtherOutput
		}
		return nil
	})
	if err == nil && t.journal != nil { // Its lock keeps other runs away.
		folder.RemoveLeftovers()
	}
	return folder, err
}

// stemOf returns a file's name without the extension that its result replaces.
func (t *tree) stemOf(name string) string {
	if t.videos || still.ByName(name) != "" {
		return strings.TrimSuffix(name, filepath.Ext(name))
	}
	return name
}

// findSameStems finds the files, such as a.jpg and a.png, whose results may want the same name.
func (f *treeFolder) findSameStems() {
	first := make(map[string]string, len(f.Files))
	f.same = map[string][]string{}
	for _, name := range f.Files {
		stem := disk.Fold(f.tree.stemOf(name))
		switch other, seen := first[stem]; {
		case !seen:
			first[stem] = name
		case f.same[stem] == nil:
			f.same[stem] = []string{other, name}
		default:
			f.same[stem] = append(f.same[stem], name)
		}
	}
	for _, names := range f.same {
		slices.SortFunc(names, disk.Natural)
	}
}

func (f *treeFolder) sameStem(name string) []string {
	if len(f.same) == 0 {
		return nil
	}
	return f.same[disk.Fold(f.tree.stemOf(name))]
}

// namesLike returns, as one text, all that the name of a file's result depends on.
func (f *treeFolder) namesLike(name string) string { return strings.Join(f.sameStem(name), "/") }

// wantedBy returns the name that the result of a file is expected to want, going by the file's name.
func (t *tree) wantedBy(name string, sink *target) disk.Name {
	if t.videos && sink.videos {
		return disk.Name{Stem: t.stemOf(name), Ext: sink.ext, Input: name}
	} else if t.videos {
		return disk.Name{Stem: t.stemOf(name), Input: name} // a folder for its frames
	}
	codec := still.ByName(name)
	if sink.codecFor != nil {
		codec = sink.codecFor(codec)
	}
	return sink.nameFor(name, codec)
}

// place returns the folder and the name for a result of the file.
func (f *treeFile) place(sink *target, want disk.Name) (*disk.Folder, string, error) {
	folder, t := f.folder, f.folder.tree
	mirror, err := folder.mirror(sink)
	if err != nil {
		return nil, "", err
	}
	wanted := disk.Fold(want.Stem + want.Ext)
	for _, earlier := range folder.sameStem(f.name) {
		if earlier == f.name || wanted == disk.Fold(f.name) {
			break
		}
		if theirs := t.wantedBy(earlier, sink); disk.Fold(theirs.Stem+theirs.Ext) == wanted {
			want.Stem = want.Input
			break
		}
	}
	name := mirror.Take(want)
	output := journal.Output{Sink: slices.Index(t.sinks, sink), Name: name}
	// An input of that name is left to the ledger, which ends the run.
	path := mirror.Path(name)
	if !folder.written[output] && exists(path) && t.isRoot(sink) && !t.wouldRead(path) && !disk.IsResultOf(path, f.path) {
		return nil, "", named(path, errNotAResult)
	}
	if output.Sink >= 0 {
		folder.mu.Lock()
		defer folder.mu.Unlock()
		f.outputs = append(f.outputs, output)
	}
	return mirror, name, nil
}

// foresee refuses results that would lie beside their inputs and be read as inputs, before any is written.
func (t *tree) foresee(dir string, names []string) error {
	for _, sink := range t.sinks {
		if !t.isRoot(sink) {
			continue
		}
		for _, name := range names {
			if want := t.wantedBy(name, sink); t.wouldRead(disk.Join(dir, want.Stem+want.Ext)) {
				return fmt.Errorf("the output %w", named(disk.Join(dir, want.Stem+want.Ext), disk.ErrInTree))
			}
		}
	}
	return nil
}

// writeMirrored writes a picture that was read from a tree.
func (w *folderWriter) writeMirrored(file *treeFile, p Picture, want disk.Name) error {
	mirror, name, err := file.place(w.sink, want)
	if err == nil {
		err = mirror.Write(name, p.Source, p.Data)
	}
	if err == nil {
		noteRenamed(w.node, want, name)
	}
	return blame(err)
}

// openForFrames makes the folder for the frames of one video of a tree.
func (w *folderWriter) openForFrames(file *treeFile) error {
	t := file.folder.tree
	want := t.wantedBy(file.name, w.sink)
	_, name, err := file.place(w.sink, want)
	if err != nil {
		return err
	}
	noteRenamed(w.node, want, name)
	if w.folder, err = t.subfolder(w.sink, file.folder.Rel+"/"+name); err == nil {
		w.node.Defer(func() error { w.folder.Forget(); return nil })
	}
	return err
}

// openMirrored makes the file for one video of a tree. It can be made again, so it is not kept if it is unfinished.
func (out *outFile) openMirrored(file *treeFile) error {
	sink := out.node.Payload().(*target)
	want := file.folder.tree.wantedBy(file.name, sink)
	mirror, name, err := file.place(sink, want)
	if err != nil {
		return err
	}
	noteRenamed(out.node, want, name)
	out.path, out.recording = mirror.Path(name), false
	out.file, err = mirror.Create(name, file.path)
	return err
}
