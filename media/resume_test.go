package media_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/disk"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

type frameStage = pipeline.Stage[*frame.Frame, *frame.Frame]

// A library is a tree that a test resumes again and again.
type library struct {
	t                 *testing.T
	dir, out, recipe  string
	stage             frameStage
	failed, processed []string
}

func newLibrary(t *testing.T, names ...string) *library {
	return &library{t: t, dir: treeOf(t, names...), out: t.TempDir(), stage: stage.Queue[*frame.Frame](1)}
}

func (l *library) read(opts ...media.Option) pipeline.Stream[*frame.Frame] {
	l.processed = nil
	return media.Open(l.dir+"/**", append(opts, media.KeepGoing())...).Via(stage.Map(func(_ context.Context, f *frame.Frame) (*frame.Frame, error) {
		l.processed = append(l.processed, filepath.ToSlash(f.Source[len(l.dir)+1:]))
		return f, nil
	})).Via(l.stage)
}

// resume returns the inputs that were done. The output must then have all that a clean run gives.
func (l *library) resume() []string {
	l.t.Helper()
	clean := l.t.TempDir()
	require.NoError(l.t, execute(l.t, l.read().To(media.Create(clean+"/*.jpg"))).err)
	o := execute(l.t, l.read(media.Resume(l.recipe)).To(media.Create(l.out+"/*.jpg")))
	require.NoError(l.t, o.err)
	assert.Subset(l.t, filesIn(l.t, l.out), filesIn(l.t, clean))
	assert.Equal(l.t, o.stats.Stages[0].Out, o.stats.Stages[0].Total)
	l.failed = o.failed
	return l.processed
}

func TestResumeDoesOnlyWhatHasChanged(t *testing.T) {
	all := []string{"a.png", "s/b.jpg", "s/c.png", "s/t/d \"1\"\n.png"}
	if filepath.Separator != '/' {
		all[3] = "s/t/d.png"
	}
	l := newLibrary(t, all...)
	assert.Equal(t, all, l.resume())
	assert.Empty(t, l.resume())

	put(t, l.dir, "s/c.png", pngOf(t, flat(30, 30, blue)))
	put(t, l.dir, "s/new.png", pngOf(t, flat(5, 5, blue)))
	assert.Equal(t, []string{"s/c.png", "s/new.png"}, l.resume(), "a changed and a new input")

	require.NoError(t, os.Remove(l.out+"/a.jpg"))
	put(t, l.out, "s/b.jpg", []byte("edited"))
	assert.Equal(t, []string{"a.png", "s/b.jpg"}, l.resume(), "a deleted and an edited output")

	require.NoError(t, os.Remove(l.dir+"/s/new.png"))
	assert.Empty(t, l.resume())
	assert.FileExists(t, l.out+"/s/new.jpg", "no output is ever deleted")

	moved := filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.Rename(l.dir, moved))
	l.dir = moved
	assert.Empty(t, l.resume(), "the library has moved")

	l.recipe = "another"
	assert.Equal(t, all, l.resume())
	assert.Empty(t, l.resume())
}

func TestResumeSeesAnEditThatKeepsSizeAndTime(t *testing.T) {
	if filepath.Separator != '/' {
		t.Skip("the system does not tell when an inode has changed")
	}
	l := newLibrary(t)
	dark, light := jpegOf(t, flat(8, 8, shade(100))), jpegOf(t, flat(8, 8, shade(110)))
	size := max(len(dark), len(light))
	edit := func(data []byte) {
		path := put(t, l.dir, "a.jpg", append(data, make([]byte, size-len(data))...))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	}
	edit(dark)
	l.resume()
	require.NoError(t, os.Chmod(l.dir+"/a.jpg", 0o600))
	assert.Empty(t, l.resume(), "the content is the same")
	edit(light)
	assert.Equal(t, []string{"a.jpg"}, l.resume())
}

func TestResumeGivesTheNamesOfACleanRun(t *testing.T) {
	l := newLibrary(t, "a.png", "b.bmp", "b.png", "b.png.bmp")
	l.resume()
	require.NoError(t, os.Remove(l.out+"/b.png.bmp.jpg"))
	assert.Equal(t, []string{"b.png.bmp"}, l.resume(), "b.png.jpg is the result of b.png")
	put(t, l.dir, "a.jpg", jpegOf(t, flat(9, 9, blue)))
	assert.Equal(t, []string{"a.jpg", "a.png"}, l.resume(), "a.png has to make way")
	put(t, l.dir, "a.png.jpg", jpegOf(t, flat(10, 10, blue)))
	assert.Equal(t, []string{"a.png", "a.png.jpg"}, l.resume(), "and again")
	assert.Empty(t, l.resume())
}

func TestResumeRemembersWhatWasFilteredOutAndRetriesWhatFailed(t *testing.T) {
	choose := stage.Filter(func(f *frame.Frame) bool { return f.Name != "dull.png" })
	refuse := stage.Map(func(_ context.Context, f *frame.Frame) (*frame.Frame, error) {
		if f.Name == "bad.png" {
			return nil, errors.New("refused")
		}
		return f, nil
	})
	var dead []pipeline.Failed[*frame.Frame]
	for _, policy := range []frameStage{refuse, refuse.OnError(pipeline.Skip), refuse.DeadLetter(stage.ToSlice(&dead))} {
		l := newLibrary(t, "bad.png", "dull.png", "good.png")
		put(t, l.dir, "damaged.jpg", []byte("\xff\xd8\xff"))
		l.stage = pipeline.Chain(choose, policy)
		assert.Len(t, l.resume(), 3)
		assert.Equal(t, []string{"bad.png"}, l.resume())
		assert.Len(t, l.failed, 2)
	}
}

func TestAnInputIsDoneOnlyWhileAllItsOutputsAreThere(t *testing.T) {
	l, second := newLibrary(t, "a.png", "s/b.png", "s/c.png"), t.TempDir()
	l.stage = stage.FlatMap(func(_ context.Context, f *frame.Frame) ([]*frame.Frame, error) { return []*frame.Frame{f, f}, nil })
	resume := func() []string {
		branches := stage.FanOut(l.read(media.Resume("")), 2)
		require.NoError(t, pipeline.Join(branches[0].To(media.Create(l.out)), branches[1].To(media.Create(second+"/*.jpg"))).Run(t.Context()))
		return l.processed
	}
	resume()
	want := []map[string]string{filesIn(t, l.out), filesIn(t, second)}
	require.NoError(t, os.Remove(l.out+"/s/b-2.png"))
	require.NoError(t, os.Remove(second+"/a.jpg"))
	assert.Equal(t, []string{"a.png", "s/b.png"}, resume())
	assert.Equal(t, want, []map[string]string{filesIn(t, l.out), filesIn(t, second)})
}

func TestAFileIsDoneOnlyWhileAllItsPagesAreThere(t *testing.T) {
	l := newLibrary(t, "s/a.png")
	put(t, l.dir, "s/scan.tif", threePages())
	l.resume()
	assert.Equal(t, []string{"s/a.jpg", "s/scan-1.jpg", "s/scan-2.jpg", "s/scan-3.jpg"}, pathsIn(t, l.out))
	assert.Empty(t, l.resume())
	require.NoError(t, os.Remove(l.out+"/s/scan-2.jpg"))
	assert.Equal(t, slices.Repeat([]string{"s/scan.tif"}, 3), l.resume())
}

func TestResumeClearsUpAfterAKill(t *testing.T) {
	l := newLibrary(t, "s/a.png", "s/b.png", "s/c.png")
	require.NoError(t, l.read(media.Journal("")).To(media.Create(l.out+"/*.jpg")).Run(t.Context()))
	logs, err := filepath.Glob(l.out + "/.penstock/*.log")
	require.NoError(t, err)
	require.Len(t, logs, 1)
	log := string(content(t, logs[0]))
	put(t, logs[0], "", []byte(log[:strings.LastIndex(log, ` 0 "c.jpg"`)])) // Without its output, it would look filtered out.
	put(t, l.out, "s/.penstock-KILLED.tmp", []byte("half a picture"))
	assert.Equal(t, []string{"s/c.png"}, l.resume())
	assert.Equal(t, []string{"s/a.jpg", "s/b.jpg", "s/c.jpg"}, pathsIn(t, l.out))
	assert.Empty(t, l.resume())

	for _, l.recipe = range []string{"1", "2", "3"} {
		l.resume()
	}
	assert.LessOrEqual(t, strings.Count(string(content(t, logs[0])), "\n"), 7, "the log does not grow with each run")
	put(t, logs[0], "", make([]byte, 100))
	assert.Len(t, l.resume(), 3)
	put(t, logs[0], "", []byte("penstock journal 2 \"s\"\n"))
	assert.ErrorContains(t, l.read(media.Resume("")).To(media.Create(l.out+"/*.jpg")).Run(t.Context()), "needs a newer Penstock")
}

func TestTwoRunsDoNotShareAJournal(t *testing.T) {
	l := newLibrary(t, "a.png")
	l.stage = stage.Map(func(_ context.Context, f *frame.Frame) (*frame.Frame, error) {
		assert.ErrorContains(t, convert(t, l.dir, l.out, media.Resume("")).err, "another run is writing")
		return f, nil
	})
	require.NoError(t, l.read(media.Resume("")).To(media.Create(l.out)).Run(t.Context()))
	require.Len(t, l.processed, 1)
}

func TestFormatsInOneFolderAreResumedApart(t *testing.T) {
	dir, out := treeOf(t, "a.bmp", "s/b.bmp"), t.TempDir()
	for _, toDo := range []int{1, 0} {
		for _, format := range []string{"/*.jpg", "/*.png"} {
			assert.EqualValues(t, toDo, convert(t, dir, out+format, media.Resume("")).stats.Stages[0].Out)
		}
	}
	assert.Equal(t, []string{"a.jpg", "a.png"}, pathsIn(t, out), "a plain folder has no subfolders")
}

func TestResumeIsRefusedWhereItWouldChangeTheResults(t *testing.T) {
	dir, out := treeOf(t, "a.png", "s/b.png"), t.TempDir()
	resumed, folder := media.Open(dir+"/**", media.Resume("")), media.Create(out)
	forget := stage.Map(func(_ context.Context, f *frame.Frame) (*frame.Frame, error) {
		f.Meta = frame.Meta{}
		return f, nil
	})
	last := func(_ context.Context, _, f *frame.Frame) (*frame.Frame, error) { return f, nil }
	count := func(_ context.Context, n *int, f *frame.Frame, emit func(*frame.Frame) bool) error {
		*n++
		emit(f)
		return nil
	}
	for want, p := range map[string]*pipeline.Pipeline{
		"the stage sample makes":      resumed.Via(stage.Sample[*frame.Frame](2)).To(folder),
		"the stage reduce makes":      resumed.Via(stage.Reduce(last)).To(folder),
		"the stage stateful makes":    resumed.Via(stage.Stateful(count, nil)).To(folder),
		"the stage motion makes":      resumed.Via(gpustage.New(kernels.Motion(25, 0.05))).To(folder),
		"all.y4m would hold only":     resumed.To(media.Create(out + "/all.y4m")),
		"the sink to-slice would":     resumed.To(stage.ToSlice(new([]*frame.Frame))),
		"each array holds a batch":    pipeline.Via(resumed, stage.Batch[*frame.Frame](2, 0)).To(media.CreateBatches(out + "/*.npy")),
		"several sources":             stage.Merge(resumed, media.Pattern(8, 8, 1, 30)).To(folder),
		"a.png is not a folder":       media.Open(dir+"/a.png", media.Resume("")).To(folder),
		"write ** to mirror":          media.Open(dir+"/*/*.png", media.Resume("")).To(folder),
		"has changed its Meta.Source": resumed.Via(forget).To(folder),
	} {
		assert.ErrorContains(t, p.Run(t.Context()), want)
	}
	assert.Empty(t, pathsIn(t, out))

	out = t.TempDir()
	require.NoError(t, media.Open(dir+"/**", media.Journal("")).Via(stage.Take[*frame.Frame](1)).To(media.Create(out)).Run(t.Context()))
	assert.False(t, slices.Contains(list(t, out), ".penstock"), "what cannot be resumed keeps no journal")
}

func ExampleResume() {
	shrink := gpustage.New(kernels.Resize(640, 480))
	photos := media.Open("photos/**", media.KeepGoing(), media.Resume("640x480"))
	err := photos.Via(shrink).To(media.Create("small/*.jpg")).Run(context.Background())
	if err != nil {
		panic(err)
	}
}

func TestTheOutputOfADeletedInputIsNotReplaced(t *testing.T) {
	dir, out := treeOf(t, "a.jpg", "a.png", "b.png"), t.TempDir()
	run := func(opt media.Option) map[string]int {
		require.NoError(t, convert(t, dir+"/**", out+"/*.jpg", opt).err)
		return widthsIn(t, out)
	}
	want := map[string]int{"a.jpg": 1, "a.png.jpg": 2, "b.jpg": 3}
	require.Equal(t, want, run(media.Resume("")))
	require.NoError(t, os.Remove(dir+"/a.jpg"))
	assert.Equal(t, want, run(media.Resume("")))
	assert.Equal(t, want, run(media.Journal("")), "nor by a run that does every file")

	require.NoError(t, os.Remove(dir+"/b.png"))
	require.NoError(t, os.Remove(out+"/b.jpg"))
	put(t, dir, "b.jpg", jpegOf(t, flat(9, 1, red)))
	want["b.jpg"] = 9
	assert.Equal(t, want, run(media.Resume("")), "the name is free once the output is gone too")
}

func TestAResultBesideItsInputReplacesOnlyAnEarlierResult(t *testing.T) {
	dir := treeOf(t, "s/a.png", "s/a.jpg", "s/b.png")
	for width, opt := range map[int]media.Option{5: media.Resume(""), 6: media.Journal("")} {
		put(t, dir, "s/b.png", pngOf(t, flat(width, 1, red)))
		o := convert(t, dir+"/**/*.png", dir+"/*.jpg", media.KeepGoing(), opt)
		require.NoError(t, o.err)
		require.Len(t, o.failed, 1)
		assert.Contains(t, o.failed[0], "a.jpg: it lies among the inputs")
		assert.Equal(t, map[string]int{"s/a.png": 1, "s/a.jpg": 2, "s/b.png": width, "s/b.jpg": width}, widthsIn(t, dir))
	}
	assert.ErrorContains(t, convert(t, dir+"/**/a.png", dir+"/*.jpg").err, "is not known as a result")
}

func TestAFlatGlobSparesTheJPEGBesideAHEIC(t *testing.T) {
	needLibraries(t)
	dir, own := t.TempDir(), jpegOf(t, flat(9, 1, red))
	put(t, dir, "a.heic", fixture(t, "phone.heic"))
	put(t, dir, "b.heic", fixture(t, "phone.heic"))
	put(t, dir, "a.jpg", own)
	for range 2 {
		o := convert(t, dir+"/*.heic", dir+"/*.jpg", media.KeepGoing())
		require.NoError(t, o.err)
		require.Len(t, o.failed, 1)
		assert.Contains(t, o.failed[0], "a.jpg: it lies among the inputs")
		// A file system without marks is left with the same bytes and nothing else.
		result := content(t, dir, "b.jpg")
		require.NoError(t, os.Remove(dir+"/b.jpg"))
		put(t, dir, "b.jpg", result)
	}
	assert.ErrorContains(t, convert(t, dir+"/a.heic", dir+"/*.jpg").err, "is not replaced")
	assert.ErrorContains(t, convert(t, dir, dir+"/*.jpg").err, "also an input")
	assert.Equal(t, own, content(t, dir, "a.jpg"))

	elsewhere := t.TempDir()
	put(t, elsewhere, "a.jpg", own)
	require.NoError(t, convert(t, dir+"/*.heic", elsewhere+"/*.jpg").err)
	assert.NotEqual(t, own, content(t, elsewhere, "a.jpg"))
}

func TestAMarkedResultBesideItsInputIsReplacedWithOrWithoutResume(t *testing.T) {
	needLibraries(t)
	dir := folderOf(t, "a.png", "b.png")
	require.NoError(t, convert(t, dir+"/*.png", dir+"/*.webp").err)
	if !disk.IsResultOf(dir+"/a.webp", "a.png") {
		t.Skip("this file system keeps no extended attributes")
	}
	for i, opts := range [][]media.Option{nil, {media.Resume("")}, nil} {
		put(t, dir, "a.png", pngOf(t, flat(10+i, 1, red)))
		require.NoError(t, convert(t, dir+"/*.png", dir+"/*.webp", opts...).err)
		assert.Equal(t, 10+i, openOne(t, dir+"/a.webp").Width)
	}
	require.NoError(t, os.Rename(dir+"/b.webp", dir+"/a.webp"))
	assert.ErrorContains(t, convert(t, dir+"/*.png", dir+"/*.webp").err, "is not replaced", "it is the result of another input")
}

func TestACommandOfTheFirstReleaseStillReplacesItsUnmarkedResults(t *testing.T) {
	dir := folderOf(t, "a.png", "b.png")
	put(t, dir, "a.jpg", jpegOf(t, flat(9, 1, red)))
	require.NoError(t, convert(t, dir+"/*.png", dir+"/*.jpg").err)
	assert.Equal(t, openOne(t, dir+"/a.png").Width, openOne(t, dir+"/a.jpg").Width)
}

func TestAVideoBesideItsInputDoesNotReplaceAnother(t *testing.T) {
	dir := t.TempDir()
	video := content(t, ffmpeg(t, "a.mov", "-f lavfi -i color=s=16x16:d=0.08 -c:v mjpeg"))
	put(t, dir, "a.mov", video)
	put(t, dir, "b.mov", video)
	put(t, dir, "a.y4m", []byte("the user's own"))
	o := convert(t, dir+"/**/*.mov", dir+"/*.y4m", media.KeepGoing(), media.Resume(""))
	require.NoError(t, o.err)
	require.Len(t, o.failed, 1)
	assert.Contains(t, o.failed[0], "a.y4m: it lies among the inputs")
	assert.Equal(t, "the user's own", string(content(t, dir, "a.y4m")))
	assert.FileExists(t, dir+"/b.y4m")
}
