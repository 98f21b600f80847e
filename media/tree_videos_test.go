package media_test

import (
	"context"
	"image"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// clipsOf returns a folder of Y4M videos. Each is brighter than the one before, and has 10 frames more.
func clipsOf(t testing.TB, names ...string) string {
	dir := t.TempDir()
	for i, n := range names {
		put(t, dir, n, flatY4M("F10:1", image.Pt(16, 16), image.Pt(8, 8), 10*(i+1), [3]byte{byte(30 + 60*i), 128, 128}))
	}
	return dir
}

func TestEachVideoOfATreeGivesWhatItWouldGiveAlone(t *testing.T) {
	testenv.ReleasesBuffers(t)
	names := []string{"a.y4m", "s/a.y4m", "s/t/b.y4m"}
	dir, out, alone := clipsOf(t, names...), t.TempDir(), t.TempDir()
	put(t, dir, "s/cover.png", pngOf(t, flat(1, 1, red)))
	withState := func(input string) pipeline.Stream[*frame.Frame] {
		frames := media.Open(input).Via(stage.Skip[*frame.Frame](1)).Via(gpustage.New(kernels.Motion(25, 0.05)))
		return frames.Via(media.FrameRate(5)).Via(stage.Take[*frame.Frame](12))
	}
	for _, n := range names {
		require.NoError(t, withState(filepath.Join(dir, n)).To(media.Create(filepath.Join(alone, n))).Run(t.Context()))
	}
	o := execute(t, withState(dir+"/**").To(media.Create(out+"/*.y4m")))
	require.NoError(t, o.err)
	assert.Equal(t, filesIn(t, alone), filesIn(t, out))
	assert.EqualValues(t, 3, o.stats.Stages[0].Counters["videos"])
	assert.EqualValues(t, 3, o.stats.Stages[0].Counters["videos done"])
	assert.Contains(t, o.notes(), "cover.png): only videos are read here")
}

func TestVideosRunSeveralAtATimeIntoOneSink(t *testing.T) {
	dir := clipsOf(t, "a.y4m", "s/b.y4m", "s/c.y4m")
	var begun sync.WaitGroup
	begun.Add(3)
	meet := stage.Map(func(_ context.Context, f *frame.Frame) (*frame.Frame, error) {
		if f.Index == 0 {
			begun.Done()
			begun.Wait()
		}
		return f, nil
	})
	o := gather(t, media.Open(dir+"/**/*.y4m", media.Workers(3)).Via(meet))
	require.NoError(t, o.err)
	next := map[string]int{}
	for _, f := range o.frames {
		assert.Equal(t, next[filepath.Base(f.Source)], f.Index)
		next[filepath.Base(f.Source)]++
	}
	assert.Equal(t, map[string]int{"a.y4m": 10, "b.y4m": 20, "c.y4m": 30}, next)
}

func TestADamagedVideoFailsAloneAndLeavesNothing(t *testing.T) {
	testenv.ReleasesBuffers(t)
	dir, out := clipsOf(t, "a.y4m", "b.y4m", "c.y4m"), t.TempDir()
	whole := content(t, dir, "b.y4m")
	put(t, dir, "b.y4m", whole[:len(whole)-5])
	for _, upToDate := range []int{0, 2} {
		o := convert(t, dir, out+"/*.y4m", media.KeepGoing(), media.Resume(""))
		require.NoError(t, o.err)
		require.Len(t, o.failed, 1)
		assert.Contains(t, o.failed[0], "b.y4m")
		assert.Equal(t, []string{"a.y4m", "c.y4m"}, pathsIn(t, out))
		assert.EqualValues(t, upToDate, o.stats.Stages[0].Counters["up to date"])
	}
	assert.ErrorContains(t, convert(t, dir, t.TempDir()+"/*.y4m").err, "b.y4m")
}

func TestWithAGPUAndNoFFmpegADamagedVideoStillFailsAlone(t *testing.T) {
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		dir, out := t.TempDir(), t.TempDir()
		whole := content(t, gpu.clip(t, "h264.mp4").Path)
		put(t, dir, "a.mp4", whole[:100])
		put(t, dir, "b.mp4", whole)
		t.Setenv("PATH", t.TempDir())
		o := convert(t, dir, out+"/*.y4m", media.KeepGoing())
		require.NoError(t, o.err)
		require.Len(t, o.failed, 1)
		assert.Contains(t, o.failed[0], "a.mp4")
		assert.Equal(t, []string{"b.y4m"}, pathsIn(t, out))

		err := convert(t, dir, out+"/*.y4m", media.KeepGoing(), media.CPUCodecs()).err
		assert.Regexp(t, `^stage "read": [^"]*\.mp4: .*install ffmpeg`, err, "without the GPU, no video can be read")
	})
}

func TestADrainLeavesNoVideoThatIsCutShort(t *testing.T) {
	dir, out := clipsOf(t, "a.y4m", "b.y4m", "c.y4m"), t.TempDir()
	reached := make(chan struct{})
	wait := stage.Map(func(ctx context.Context, f *frame.Frame) (*frame.Frame, error) {
		if f.Index == 15 {
			close(reached)
			<-ctx.Done()
		}
		return f, nil
	})
	run := media.Open(dir, media.Workers(1), media.Resume("")).Via(wait).To(media.Create(out + "/*.y4m")).Start(t.Context())
	<-reached
	run.Drain()
	require.NoError(t, run.Wait())
	assert.Equal(t, []string{"a.y4m"}, pathsIn(t, out))
	assert.Contains(t, run.Stats().Stages[0].Notes["unfinished"], "b.y4m")

	assert.EqualValues(t, 50, convert(t, dir, out+"/*.y4m", media.Resume("")).stats.Stages[0].Out)
	assert.Len(t, open(t, out+"/b.y4m"), 20)
}

func TestTheFramesOfEachVideoGetAFolder(t *testing.T) {
	dir, out := clipsOf(t, "s.y4m", "s/a.y4m"), t.TempDir()
	p := media.Open(dir+"/**/*.y4m", media.Resume("")).Via(stage.Take[*frame.Frame](2)).To(media.Create(out + "/*.jpg"))
	want := []string{"s.y4m/000001.jpg", "s.y4m/000002.jpg", "s/a/000001.jpg", "s/a/000002.jpg"}
	require.NoError(t, execute(t, p).err)
	assert.Equal(t, want, pathsIn(t, out))

	require.NoError(t, os.Remove(out+"/s/a/000002.jpg"))
	assert.EqualValues(t, 1, execute(t, p).stats.Stages[0].Counters["up to date"])
	assert.Equal(t, want, pathsIn(t, out))
}

func TestEachVideoKeepsItsOwnSoundAndName(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	const picture = "-f lavfi -i testsrc=s=64x48:r=10:d=0.5 "
	put(t, dir, "a.mkv", content(t, ffmpeg(t, "a.mkv", picture+"-c:v mpeg4")))
	put(t, dir, "a.mp4", content(t, ffmpeg(t, "a.mp4", picture+"-f lavfi -i sine=d=0.5 -c:v mpeg4")))
	require.NoError(t, media.Open(dir+"/**").To(media.Create(out+"/*.mp4", media.CopyAudio())).Run(t.Context()))
	files := filesIn(t, out)
	require.Equal(t, []string{"a.mkv.mp4", "a.mp4"}, pathsIn(t, out))
	assert.Contains(t, files["a.mp4"], "mp4a")
	assert.NotContains(t, files["a.mkv.mp4"], "mp4a")
	assert.Equal(t, "5", probe(t, out+"/a.mkv.mp4")["nb_read_frames"])
}

func TestSeveralVideosAreRefusedWhereTheyWouldBeMixedUp(t *testing.T) {
	dir, out := clipsOf(t, "a.y4m", "b.y4m"), t.TempDir()
	assert.ErrorContains(t, convert(t, dir+"/*.y4m", out+"/all.y4m").err, "write the output as out/*.mp4")
	assert.ErrorContains(t, convert(t, dir+"/**/*.y4m", dir+"/*.y4m").err, "it matches the input")
	assert.ErrorContains(t, convert(t, treeOf(t, "a.png")+"/**", out+"/*.y4m").err, "no videos")
	merged := stage.Merge(media.Open(dir+"/**/*.y4m"), media.Pattern(8, 8, 1, 30))
	assert.ErrorContains(t, gather(t, merged).err, "must be the only source")
	assert.Empty(t, list(t, out))

	require.NoError(t, convert(t, dir+"/b.y4m", out+"/*.y4m").err)
	assert.Equal(t, []string{"b.y4m"}, list(t, out))
}

func TestACancelDoesNotEndAVideoWhileAFrameIsUnderWay(t *testing.T) {
	clip := clipsOf(t, "a.y4m") + "/a.y4m"
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		frames := make(chan *frame.Frame, 10)
		interrupt := stage.Map(func(_ context.Context, f *frame.Frame) (*frame.Frame, error) {
			cancel()
			synctest.Wait()
			select {
			case <-frames:
				t.Error("the sink was closed before this frame reached it")
			default:
			}
			return f, nil
		})
		assert.ErrorIs(t, media.Open(clip, media.Workers(2)).Via(interrupt).To(stage.ToChan(frames)).Run(ctx), context.Canceled)
	})
}
