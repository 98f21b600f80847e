package media

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/disk"
	"github.com/penstock-go/penstock/internal/filetree"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/redact"
	"github.com/penstock-go/penstock/media/internal/ffmpeg"
)

// This file reads the videos of a tree. Each goes through the pipeline in a subrun of its own, so that its result is
// the same as if it were the only input.

// readsVideos reports whether the input stands for several videos, or must be read like that for a sink's sake.
func (in namedInput) readsVideos(after flow.Downstream) bool {
	if !in.decodes() || !in.isOnDisk() {
		return false
	}
	if slices.ContainsFunc(after.Sinks, func(step *flow.Step) bool {
		sink, ok := step.Payload.(*target)
		return ok && sink.videos
	}) {
		return true
	}
	if _, err := os.Stat(in.path); err == nil || !disk.IsGlob(in.path) || !filetree.NamesVideos(in.path) {
		return false
	}
	if filetree.IsTree(in.path) {
		return true
	}
	matches, _ := disk.List(in.path) // The run reports an error.
	return len(matches) > 1          // A glob with one match is that file.
}

// isOnDisk reports whether the input is a file, a folder or a glob.
func (in namedInput) isOnDisk() bool {
	return in.place() == inFile || in.place() == inFolder && !urlScheme.MatchString(in.path)
}

func checkVideoSinks(after flow.Downstream) error {
	if !after.Alone {
		return errors.New("each of its videos runs through the pipeline by itself, so it must be the only source")
	}
	for _, step := range after.Sinks {
		if sink, ok := step.Payload.(*target); ok && !sink.folder {
			return fmt.Errorf("it names several videos, but %s holds one: for a video of each, write the output as out/*.mp4", redact.Label(sink.name()))
		}
		if slices.Contains([]string{"record", "clips", "hls"}, step.Kind) {
			return fmt.Errorf("it names several videos, but the sink %s takes one source for each: list them under cameras, or write the output as out/*.mp4", step.Kind)
		}
	}
	return nil
}

// reviewVideos refuses a video for each input where the frames do not come from files.
func (t target) reviewVideos(above flow.Upstream) error {
	for _, source := range above.Sources {
		in, isOpen := source.Payload.(namedInput)
		readsFiles := isOpen && in.decodes() && in.isOnDisk()
		if t.videos && !readsFiles && source.Kind != flow.MissingSource {
			return fmt.Errorf("*%s writes a video for each input file, so the source must be a file, a folder or a glob: otherwise name one video, as in x%[1]s", t.ext)
		}
	}
	return nil
}

// planVideos is the Open of a source that splits its run.
func (s *source) planVideos() error {
	if unexpanded(s.path) {
		return errTilde
	}
	t, err := s.planTree()
	if err != nil {
		return err
	}
	guessed := namedInput{s.options, s.path}.idle(stillContent) // A folder is taken for one of pictures until now.
	for setting := range guessed {
		guessed[setting] = ""
	}
	s.node.NoteUnused(guessed)
	s.node.NoteUnused(namedInput{s.options, s.path}.idle(unknownContent))
	s.node.Split(t.eachVideo)
	return nil
}

func (t *tree) passOverOtherThanVideo(dir string) func(name string) bool {
	return func(name string) bool {
		if t.isNamedAsWanted(name) {
			return false
		}
		t.node.CountNote("passed over", "passed over", func(count int64) string {
			return passedOver(count, "file", disk.Join(dir, name), "only videos are read here, and they are known by their extensions")
		})
		return true
	}
}

// atOnce returns how many videos are under way at a time. Their decoders and encoders use several cores each.
func (t *tree) atOnce() int {
	if t.options.given.Has("Workers") {
		return t.workers
	}
	return min(max(runtime.GOMAXPROCS(0)/2, 2), 8)
}

// eachVideo runs the pipeline for each video. A drain cancels those under way, since a part would pass for the whole.
func (t *tree) eachVideo(ctx context.Context) error {
	count, err := t.survey(ctx)
	if err == nil && count == 0 {
		err = errors.New("it has no videos")
	}
	if err != nil {
		return t.failure(ctx, err)
	}
	t.node.Counter(videosCounter).Store(count)
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(t.atOnce())
	for file, err := range t.toDo(ctx) {
		running.Go(func() error {
			if err != nil {
				return err
			}
			return t.video(ctx, file)
		})
		if ctx.Err() != nil {
			break
		}
	}
	return running.Wait()
}

func (t *tree) video(ctx context.Context, file *treeFile) error {
	if ctx.Err() != nil {
		file.end(false)
		return nil
	}
	if file.input != nil && file.input.ReadSum() != nil {
		file.input = nil // The subrun reports why it cannot be read.
	}
	end := t.node.RunSubrun(ctx, file.path, file)
	file.end(end.Err == nil && !end.ItemFailed)
	failure, inStage := errors.AsType[*flow.Error](end.Err)
	switch {
	case end.Err == nil:
	case ctx.Err() != nil:
		t.node.CountNote("unfinished", "videos unfinished", func(count int64) string {
			return fmt.Sprintf("the run was stopped during %s, such as %s, which must be done again from the start", plural(count, "video"), redact.Label(file.path))
		})
		return nil
	case !t.keepGoing || !end.Opened && !errors.Is(end.Err, errNotAResult) || !inStage || failsEveryVideo(end.Err):
		if inStage && failure.Stage == t.node.Name {
			return failure.Err // The run names this stage again.
		}
		return end.Err
	default:
		t.node.ItemFailed(failure, true)
	}
	t.node.Counter(videosDoneCounter).Add(1)
	return nil
}

// failsEveryVideo reports whether an error is none of its video's fault.
func failsEveryVideo(err error) bool {
	isFull := strings.Contains(strings.ToLower(err.Error()), syscall.ENOSPC.Error()) // ffmpeg reports it as text.
	_, alone := errors.AsType[onlyThisVideo](err)
	return isFull || errors.Is(err, ffmpeg.ErrMissing) && !alone || errors.Is(err, cuda.ErrMustRestart) || errors.Is(err, disk.ErrInput)
}
