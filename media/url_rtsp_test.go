package media_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/internal/nvidia/nvdec"
	"github.com/penstock-go/penstock/internal/testkit/clips"
	"github.com/penstock-go/penstock/internal/testkit/rtsptest"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/media/camera"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func rtspCamera(t *testing.T, options rtsptest.Options, stream rtsptest.Stream) *rtsptest.Camera {
	return rtsptest.Start(t, options).Add("live", stream)
}

// assertRTSP reads a camera that sends a clip once in each session, for more than one session.
func assertRTSP(t *testing.T, c clips.Clip, decoder string, opts ...media.Option) {
	served := rtspCamera(t, rtsptest.Options{}, rtsptest.Stream{Media: rtsptest.Clip(t, c.Name), Speed: 4, End: rtsptest.Goodbye})
	w := new(watcher)
	w.Run = media.Open(served.URL(), opts...).To(stage.ToSlice(&w.frames)).Start(t.Context())
	eventually(t, "two sessions have ended", func() bool { return w.source().Counters["reconnects"] >= 2 && w.source().Out > 1 })
	assert.Contains(t, w.source().Notes["decoder"], decoder)
	frames := w.stop(t)
	assert.IsIncreasing(t, each(frames, millis))
	assert.True(t, slices.IsSortedFunc(frames, func(a, b *frame.Frame) int { return a.Captured.Compare(b.Captured) }))

	// A live source may drop frames, so each one is known by its pixels.
	var previous clips.Frame
	for i, f := range frames {
		got := clips.Describe(f)
		sent := slices.IndexFunc(c.Frames, func(sent clips.Frame) bool { return sent.Sum == got.Sum })
		require.GreaterOrEqual(t, sent, 0, "frame %d was not sent", i)
		if step := c.Frames[sent].Time - previous.Time; i > 0 && step > 0 && w.source().Dropped == 0 {
			assert.InDelta(t, step, f.Time-frames[i-1].Time, float64(time.Millisecond), "frame %d", i)
		}
		previous = c.Frames[sent]
		got.Time = previous.Time
		assert.Equal(t, previous, got)
		assert.Equal(t, c.Rate, f.Rate)
	}
	for _, f := range frames {
		f.Release()
	}
}

func TestRTSPIsDecodedOnTheGPUAcrossConnections(t *testing.T) {
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		start := time.Now()
		assertRTSP(t, gpu.clip(t, "h264.mp4"), byNVDEC)
		assert.True(t, nvdec.LastCreated().After(start), "the watchdogs of other cameras must see that a decoder was created")
	})
}

func TestRTSPIsDecodedByFFmpegAcrossConnections(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	for _, name := range []string{"h264.mp4", "h264-cropped.mp4", "hevc.mp4"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assertRTSP(t, clips.Get(t, name), "decoded by ffmpeg", media.CPUCodecs())
		})
	}
}

func TestRTSPGoesOnAfterAChangeOfSizeOrCodecAndAfterLostPackets(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	served := rtspCamera(t, rtsptest.Options{UDP: true}, rtsptest.Stream{Media: rtsptest.Clip(t, "h264.mp4"), Speed: 2})
	widths := make(chan int, 1<<16)
	w := new(watcher)
	w.Run = media.Open(served.URL(), media.CPUCodecs(), media.UDP()).To(stage.ForEach(func(_ context.Context, f *frame.Frame) error {
		widths <- f.Width
		return nil
	})).Start(t.Context())
	await := func(width int) {
		eventually(t, fmt.Sprint("a frame is ", width, " wide"), func() bool {
			for len(widths) > 0 {
				if <-widths == width {
					return true
				}
			}
			return false
		})
	}
	await(clips.Get(t, "h264.mp4").Frames[0].Width)
	served.Set(rtsptest.Lossy)
	before := w.source().Counters["packets"]
	eventually(t, "some are lost", func() bool { return w.source().Counters["packets"] > before+10 })
	served.Set(rtsptest.Healthy)
	served.Change(rtsptest.Clip(t, "h264-cropped.mp4"))
	await(clips.Get(t, "h264-cropped.mp4").Frames[0].Width)
	served.Change(rtsptest.JPEGs(24, 16, 5))
	await(24)
	w.stop(t)
}

// A segment is named after the time at which its first packet came.
func TestCapturedIsWhenThePacketCameAndNotWhenFFmpegDecodedIt(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	served := rtspCamera(t, rtsptest.Options{}, rtsptest.Stream{Media: rtsptest.Clip(t, "h264.mp4")})
	dir, w := t.TempDir(), new(watcher)
	both := stage.FanOut(media.Open(served.URL(), media.CPUCodecs()), 2)
	w.Run = pipeline.Join(both[0].To(camera.Record(filepath.Join(dir, "{time}.mp4"))), both[1].To(stage.ToSlice(&w.frames))).Start(t.Context())
	eventually(t, "frames come", func() bool { return w.Stats().Stages[2].In >= 4 })
	frames := w.stop(t)
	if frames[0].Time > 0 {
		t.Skip("the machine is so busy that the first frame was dropped")
	}
	assert.Equal(t, list(t, dir)[0], frames[0].Captured.UTC().Format("2006-01-02T15-04-05.000Z")+".mp4")
	assert.True(t, frames[2].Captured.After(frames[0].Captured))
}

func TestNoCommandLineHasACamerasPassword(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	served := rtspCamera(t, rtsptest.Options{}, rtsptest.Stream{Media: rtsptest.Clip(t, "h264.mp4"), User: "admin", Password: "s3cret"})
	w := watch(t, served.URL(), media.CPUCodecs())
	w.await(t, 1)
	children := testenv.Children(os.Getpid())
	require.NotEmpty(t, children)
	for _, pid := range children {
		assert.NotContains(t, string(content(t, "/proc", strconv.Itoa(pid), "cmdline")), "s3cret")
	}
	assert.Regexp(t, `^rtsp://xxxxx@127.0.0.1:\d+/live#\w+$`, w.stop(t)[0].Source)
}

func TestFramesOfRecordedCamerasStayOnTheGPU(t *testing.T) {
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		c := gpu.clip(t, "h264.mp4")
		var set camera.Set
		served := rtspCamera(t, rtsptest.Options{}, rtsptest.Stream{Media: rtsptest.Clip(t, c.Name), Speed: 4})
		require.NoError(t, set.Add(camera.Camera{Name: "door", URL: served.URL()}))
		require.NoError(t, set.Add(camera.Camera{Name: "file", URL: c.Path}))
		dir := t.TempDir()
		branches := stage.FanOut(set.Stream(), 2)
		var kept []*frame.Frame
		run := pipeline.Join(
			branches[0].To(camera.Record(filepath.Join(dir, "{source}-{index}.mp4"))),
			branches[1].Via(stage.Sample[*frame.Frame](1000)).To(stage.ToSlice(&kept)),
		).Start(t.Context())
		eventually(t, "both are decoded", func() bool { return run.Stats().Stages[0].Out > int64(len(c.Frames))+10 })
		run.Drain()
		require.NoError(t, run.Wait())
		copied := outcome{stats: run.Stats()}.count(devmem.CopiedBack)
		for _, source := range run.Stats().Stages[0].Sources {
			assert.Contains(t, source.Stages[0].Notes["decoder"], byNVDEC)
			copied += outcome{stats: pipeline.Stats{Stages: source.Stages}}.count(devmem.CopiedBack)
		}
		assert.Equal(t, len(kept), copied)
		assert.True(t, slices.ContainsFunc(list(t, dir), func(name string) bool { return strings.HasPrefix(name, "door-") }))
		for _, f := range kept {
			assert.Equal(t, c.Frames[0].Sum, clips.Describe(f).Sum)
			f.Release()
		}
	})
}
