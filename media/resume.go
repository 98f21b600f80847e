package media

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/disk"
	"github.com/penstock-go/penstock/internal/filetree"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/option"
	"github.com/penstock-go/penstock/internal/redact"
	"github.com/penstock-go/penstock/media/internal/journal"
)

// Resume makes [Open] leave out the files of a folder or a tree that an earlier run has done, also one that was killed.
// A file is done again if it, one of its outputs or the recipe has changed, or if it has failed.
//
// The recipe is any text that changes whenever the stages or the sink would give other results, such as "thumbnails 320".
// A pipeline file makes its own.
//
// Each sink must be a folder, and the last one gets the journal, in .penstock. The run is refused if a stage's result
// for one picture depends on the others, as that of stage.Take does. Your own functions must not depend on them
// either, nor on Meta.Index, and must keep Meta.Source.
func Resume(recipe string) Option {
	return option.New[Option]("Resume", nil, func(o *options) { o.recipe, o.resume = &recipe, true })
}

// Journal makes [Open] do every file of a tree, and keep the journal that lets a later run [Resume] with the same
// recipe. It does nothing where that could not resume, or where the input is not a tree.
func Journal(recipe string) Option {
	return option.New[Option]("Journal", nil, func(o *options) { o.recipe = &recipe })
}

// kindsWithMemory are the kinds of stage that remember earlier items, although their steps declare nothing that shows it.
var kindsWithMemory = []string{"take", "skip", "sample", "round-robin", "reorder", "dedupe", "track", "zones", "stateful", "scan"}

// hasMemory reports whether a step's result for one item may depend on the items before it.
func hasMemory(step *flow.Step) bool {
	isWindow := step.Gathers != nil && step.Gathers.Size == 0 // Joins and aggregates count as windows.
	holdsUntilEnd := step.ConfirmsAtEnd && step.Reshapes      // A fold does, and a go-streams flow may.
	return isWindow || holdsUntilEnd || step.GPU != nil && step.GPU.HasState || slices.Contains(kindsWithMemory, step.Kind)
}

// checkResume returns why leaving out some files would change the results, or nil.
func (in namedInput) checkResume(after flow.Downstream, videos bool) error {
	if !after.Alone {
		return errors.New("the pipeline has several sources")
	}
	if !in.isOnDisk() || in.place() == inFile && !videos {
		return fmt.Errorf("%s is not a folder or a glob", redact.Label(inputName(in.path)))
	}
	if pattern, err := filetree.Parse(in.path); err == nil && !pattern.IsFlat() && !videos && !filetree.IsTree(in.path) {
		return errors.New("the glob puts the pictures of several folders into one: write ** to mirror the folders, as in photos/**/*.jpg")
	}
	for _, step := range after.Sinks {
		sink, isFile := step.Payload.(*target)
		switch {
		case step.Kind == "discard", slices.Contains(after.ForFailed, step): // A file that fails is tried in every run.
		case !isFile:
			return fmt.Errorf("the sink %s would get only the files that are left to do: write to folders only", step.Kind)
		case !sink.folder:
			return fmt.Errorf("%s would hold only the files that are left to do: write to a folder, such as out/", redact.Label(sink.name()))
		case sink.numbered && !videos:
			return errors.New("each array holds a batch of several files: leave out the batch")
		}
	}
	if i := slices.IndexFunc(after.Steps, hasMemory); i >= 0 && !videos {
		return fmt.Errorf("what the stage %s makes of a picture depends on the pictures before it", cmp.Or(after.Steps[i].Name, after.Steps[i].Kind))
	}
	return nil
}

// openJournal has the journal closed when the run ends.
func (t *tree) openJournal() (err error) {
	if !t.keepsJournal {
		return nil
	}
	var folders, formats []string
	for _, sink := range t.sinks {
		folders, formats = append(folders, sink.path), append(formats, sink.ext)
	}
	// Runs that write other formats into the same folder do not replace each other's entries.
	if t.journal, err = journal.Open(folders, strings.Join(formats, "/"), *t.recipe); err != nil {
		return named(folders[len(folders)-1], err)
	}
	t.node.Defer(t.journal.Close)
	return nil
}

// So many files are checked in one go, by up to so many goroutines. On a network each check is mostly waiting.
const checkedTogether, checkers = 32, 8

// notUpToDate returns the names of the files that are to be done. It notes the outputs of the others.
func (f *treeFolder) notUpToDate(ctx context.Context) (names []string, err error) {
	t := f.tree
	var entries journal.Entries
	if t.journal != nil {
		f.log, entries, err = t.journal.Read(f.Rel)
	}
	if err != nil {
		return nil, err
	}
	f.recallOutputs(entries)
	if !t.resume || len(entries) == 0 {
		return slices.Clone(f.Files), nil
	}
	total, upToDate := t.Total, t.node.Counter(upToDateCounter)
	if t.videos {
		total = t.node.Counter(videosCounter)
	}
	isAnothers := f.namesOfOthers()
	var checking errgroup.Group
	checking.SetLimit(checkers)
	check := func(name string) error {
		outputs, ok, err := f.log.UpToDate(entries, disk.Join(f.Path, name), f.namesLike(name))
		ok = ok && !slices.ContainsFunc(outputs, func(out journal.Output) bool { return isAnothers(out.Name, name) })
		f.mu.Lock()
		defer f.mu.Unlock()
		if !ok {
			names = append(names, name)
			return errors.Join(err, ctx.Err())
		}
		f.kept = append(f.kept, outputs...)
		if upToDate.Add(1); t.isNamedAsWanted(name) {
			total.Add(-1)
		}
		return errors.Join(err, ctx.Err())
	}
	for chunk := range slices.Chunk(f.Files, checkedTogether) {
		checking.Go(func() error {
			for _, name := range chunk {
				if err := check(name); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := checking.Wait(); err != nil {
		return nil, err
	}
	return names, nil
}

// recallOutputs notes which outputs of earlier runs must be kept, and which files beside the inputs may be replaced.
func (f *treeFolder) recallOutputs(entries journal.Entries) {
	if len(entries) == 0 {
		return
	}
	if slices.ContainsFunc(f.tree.sinks, f.tree.isRoot) {
		f.written = map[journal.Output]bool{}
		for name := range entries {
			for _, out := range f.log.Outputs(entries, name) {
				f.written[out] = true
			}
		}
	}
	gone := maps.Clone(entries)
	for _, name := range f.Files {
		delete(gone, name)
	}
	for name := range gone {
		f.orphans = append(f.orphans, f.log.Outputs(entries, name)...)
	}
}

// namesOfOthers returns a function that reports whether the output of a file has the name of another file. That file
// is then new, and the output must make way, as the page scan-1.png of scan.tif does for a file scan-1.png.
func (f *treeFolder) namesOfOthers() func(output, file string) bool {
	inputs := sync.OnceValue(func() map[string]bool {
		inputs := map[string]bool{}
		for _, name := range f.Files {
			inputs[disk.Fold(name)] = true
		}
		return inputs
	})
	return func(output, file string) bool {
		sameStem := strings.TrimSuffix(output, filepath.Ext(output)) == f.tree.stemOf(file) // namesLike covers those.
		return !sameStem && disk.Fold(output) != disk.Fold(file) && inputs()[disk.Fold(output)]
	}
}
