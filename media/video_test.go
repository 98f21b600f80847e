package media_test

import (
	"bytes"
	"context"
	"net"
	"net/http"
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
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/internal/testkit/clips"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestNVDECGivesTheFramesAndTimesOfFFmpeg(t *testing.T) {
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		for _, name := range fewerIfShort(clips.Names(t), 10) {
			t.Run(name, func(t *testing.T) {
				c := gpu.clip(t, name)
				if (c.NeedsFFmpeg || c.SoftwareOnly) && !hasFFmpeg() {
					assert.ErrorContains(t, describe(t, media.Open(c.Path)).err, "apt install ffmpeg")
					return
				}
				d := describe(t, media.Open(c.Path))
				require.NoError(t, d.err)
				assertFrames(t, c.Frames, d.frames)
				assert.NotContains(t, d.notes(), "damaged")
				assert.Equal(t, c.BitDepth > 8, strings.Contains(d.notes(), "bits, and its frames have 8"))
				if !c.SoftwareOnly {
					assert.Contains(t, d.notes(), byNVDEC)
				} else if gpu.library != nil {
					assert.Contains(t, d.notes(), "decoded by ffmpeg: this GPU does not decode H.264 in 10 bits")
					assert.NotContains(t, d.notes(), "NVDEC")
				}
			})
		}
	})
}

func TestFFmpegReducesTenBitsAsTheGPUDoes(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	for _, name := range []string{"hevc-10bit.mp4", "h264-10bit.mp4"} {
		c := clips.Get(t, name)
		d := describe(t, media.Open(c.Path, media.CPUCodecs()))
		require.NoError(t, d.err)
		assertFrames(t, c.Frames, d.frames, name)
		assert.Contains(t, d.notes(), "samples have 10 bits", name)
	}
}

func TestDeepVideoKeepsItsKindOfPixels(t *testing.T) {
	t.Parallel()
	source := put(t, t.TempDir(), "a.png", pngOf(t, quarters(34, 16, red, green, blue, sand)))
	for pixels, want := range map[string]frame.Format{
		"yuv420p12le": frame.I420, "yuv422p10le": frame.YUYV, "yuv444p10le": frame.I444, "gbrp12le": frame.RGB, "gray16le": frame.Gray,
	} {
		f := openOne(t, ffmpeg(t, "a.mkv", "-i "+source+" -c:v ffv1 -pix_fmt "+pixels))
		require.Equal(t, want, f.Format, pixels)
		if want == frame.Gray {
			assertCorners(t, f, 3, shade(82), shade(124), shade(68), shade(209))
		} else {
			assertCorners(t, f, 3, red, green, blue, sand)
		}
	}
}

func TestWithAGPUAnMP4NeedsNoFFmpeg(t *testing.T) {
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		c, tooDeep := gpu.clip(t, "h264-audio.mp4"), gpu.clip(t, "h264-10bit.mp4")
		t.Setenv("PATH", t.TempDir())
		o := gather(t, media.Open(c.Path))
		require.NoError(t, o.err)
		require.Len(t, o.frames, len(c.Frames))
		assert.Equal(t, c.Rate, o.frames[0].Rate)
		assert.Equal(t, c.Path, o.frames[0].Source)
		assert.EqualValues(t, len(c.Frames), o.stats.Stages[0].Total)
		assert.Contains(t, o.notes(), "audio is not carried over")
		assert.ErrorIs(t, gather(t, media.Open(c.Path, media.MaxPixels(192*160-1))).err, media.ErrTooLarge)
		if gpu.library != nil {
			err := gather(t, media.Open(tooDeep.Path)).err
			assert.ErrorContains(t, err, "this GPU does not decode H.264 in 10 bits")
			assert.ErrorContains(t, err, "apt install ffmpeg")
		}
	})
}

func TestSettingsAndMissingPartsLeaveVideoToFFmpeg(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	expect := func(t *testing.T, c clips.Clip, in pipeline.Stream[*frame.Frame], why string) {
		d := describe(t, in)
		require.NoError(t, d.err)
		assertFrames(t, c.Frames, d.frames)
		assert.Contains(t, d.notes(), "the video is decoded by ffmpeg: "+why)
		assert.NotContains(t, d.notes(), "NVDEC")
	}
	c := clips.Get(t, "h264.mp4")
	t.Run("settings", func(t *testing.T) {
		gpu := fakeNVDEC(t)
		expect(t, c, media.Open(c.Path, media.CPUCodecs()), "codecs are set to run on the CPU")
		expect(t, c, media.Open(c.Path).Via(copier(gpustage.Codecs(gpustage.CPU))), "codecs are set to run on the CPU")
		expect(t, c, media.Open(c.Path).Via(copier(onCPU)), "the device is set to cpu")
		assert.Empty(t, gpu.library.Calls())
	})
	t.Run("no GPU", func(t *testing.T) {
		fakecuda.Install(t, fakecuda.Devices(0))
		expect(t, c, media.Open(c.Path), "there is no usable GPU")
	})
	t.Run("no video library", func(t *testing.T) {
		fakecuda.Install(t)
		expect(t, c, media.Open(c.Path), "the driver's libnvcuvid.so.1 is not installed")
	})
}

func TestStartAndEndOnTheGPUGiveThatPartOfAFullDecode(t *testing.T) {
	names := []string{"h264-open.mp4", "h264-open.ts", "h264-edits.mp4", "hevc-open.mp4", "hevc-open.ts", "hevc-fragmented.mp4", "vp9.mp4"}
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		for _, name := range fewerIfShort(names, 4) {
			c := gpu.clip(t, name)
			for _, ms := range []time.Duration{370, 480, 930} {
				start, end := ms*time.Millisecond, (ms+500)*time.Millisecond
				d := describe(t, media.Open(c.Path, media.Start(start), media.End(end)))
				require.NoError(t, d.err, "%s from %v", name, start)
				assertFrames(t, between(c.Frames, start, end), d.frames, name, start)
				assert.Contains(t, d.notes(), byNVDEC, "%s from %v", name, start)
				assert.NotContains(t, d.notes(), "damaged", "%s from %v", name, start)
			}
			assert.ErrorContains(t, describe(t, media.Open(c.Path, media.Start(time.Minute))).err, "no frames between start and end")
		}
	})
}

func TestDecodedFramesStayOnTheGPUUntilTheyAreRead(t *testing.T) {
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		c := gpu.clip(t, "hevc.mp4")
		var got []clips.Frame
		o := execute(t, media.Open(c.Path).Via(copier()).Via(stage.Skip[*frame.Frame](len(c.Frames)-3)).
			To(stage.ForEach(func(_ context.Context, f *frame.Frame) error {
				got = append(got, clips.Describe(f))
				return nil
			})))
		require.NoError(t, o.err)
		assertFrames(t, c.Frames[len(c.Frames)-3:], got)
		assert.Zero(t, o.count(devmem.CopiedIn))
		assert.Equal(t, 3, o.count(devmem.CopiedBack))
	})
}

func TestAFullPoolSendsDecodedFramesThroughTheHost(t *testing.T) {
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		c := gpu.clip(t, "h264-resized.mp4")
		defer devmem.SetBudget(devmem.SetBudget(100_000)) // Two frames of the first size fit, and none of the second.
		d := describe(t, media.Open(c.Path))
		require.NoError(t, d.err)
		assertFrames(t, c.Frames, d.frames)
		assert.Contains(t, d.notes(), devmem.FullNote)
		assert.Equal(t, len(c.Frames), d.count(devmem.CopiedBack))
	})
}

func TestSeveralGPUsShareTheStreams(t *testing.T) {
	gpu := fakeNVDEC(t, fakecuda.Devices(3))
	c := gpu.clip(t, "h264.mp4")
	gpu.library.SetDuration(5 * time.Millisecond) // No stream may end before the last has begun.
	readers := slices.Repeat([]string{c.Path}, 4)
	var streams []pipeline.Stream[*frame.Frame]
	for _, path := range readers {
		streams = append(streams, media.Open(path))
	}
	o := gather(t, stage.Merge(streams...).Via(copier(gpustage.Device("cuda:1,2"))))
	require.NoError(t, o.err)
	require.Len(t, o.frames, len(readers)*len(c.Frames))
	for _, f := range o.frames {
		require.Equal(t, c.Frames[f.Index], clips.Describe(f))
	}
	assert.Equal(t, map[int]int{1: 2 * len(c.Frames), 2: 2 * len(c.Frames)}, gpu.library.Counts().Pictures)
	assert.Zero(t, o.count(devmem.CopiedIn), "each frame is worked on where it was decoded")
}

func TestPipesAndServedFilesAreDecodedOnTheGPU(t *testing.T) {
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		for _, name := range fewerIfShort([]string{"h264.ts", "h264-baseline.mp4", "hevc-fragmented.mp4"}, 3) {
			c := gpu.clip(t, name)
			data := content(t, c.Path)
			pipeToStdin(t, data)
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
			})
			for _, input := range []string{"-", url} {
				d := describe(t, media.Open(input))
				require.NoError(t, d.err, "%s from %s", name, input)
				assertFrames(t, c.Frames, d.frames, name, input)
				assert.Contains(t, d.notes(), byNVDEC)
			}
		}
	})
}

func TestFFmpegGetsTheWholeOfAPipeThatTheGPURefuses(t *testing.T) {
	fakeNVDEC(t)
	path := ffmpeg(t, "a.ts", testVideo+"-c:v mpeg2video")
	want := describe(t, media.Open(path, media.CPUCodecs()))
	pipeToStdin(t, content(t, path))
	d := describe(t, media.Open("-"))
	require.NoError(t, d.err)
	require.NotEmpty(t, d.frames)
	assertFrames(t, want.frames, d.frames)
	assert.Contains(t, d.notes(), "decoded by ffmpeg")
}

// pipeToStdin makes standard input a pipe that gives data, until the test ends.
func pipeToStdin(t *testing.T, data []byte) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	written := make(chan struct{})
	go func() {
		defer close(written)
		defer w.Close()
		_, _ = w.Write(data) // The reader need not take it all.
	}()
	stdin := os.Stdin
	os.Stdin = r
	t.Cleanup(func() {
		os.Stdin = stdin
		_ = r.Close()
		<-written
	})
}

func TestALiveStreamIsDecodedOnTheGPUAcrossConnections(t *testing.T) {
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		c := gpu.clip(t, "h264.ts")
		data := content(t, c.Path)
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			for part := range slices.Chunk(data, 4096) {
				_, _ = w.Write(part)
				_ = http.NewResponseController(w).Flush()
			}
		})
		w := new(watcher)
		w.Run = media.Open(url).To(stage.ToSlice(&w.frames)).Start(t.Context())
		eventually(t, "it has connected again", func() bool { return w.source().Counters["reconnects"] >= 2 })
		assert.Contains(t, w.source().Notes["decoder"], byNVDEC)
		frames := w.stop(t)
		require.NotEmpty(t, frames)
		assert.IsIncreasing(t, each(frames, millis))
		for _, f := range frames {
			sum := clips.Describe(f).Sum
			assert.True(t, slices.ContainsFunc(c.Frames, func(f clips.Frame) bool { return f.Sum == sum }))
			assert.NotZero(t, f.Captured)
			f.Release()
		}
		if gpu.library != nil {
			assert.Equal(t, 1, gpu.library.Calls()["cuvidCreateDecoder"], "the decoder is kept")
		}
	})
}

func TestFFmpegCopiesThePacketsOfWhatOnlyItCanFetch(t *testing.T) {
	gpu := fakeNVDEC(t)
	testenv.Program(t, "ffmpeg")
	t.Run("a served mp4 whose index is at its end", func(t *testing.T) {
		c := gpu.clip(t, "h264.mp4")
		url := serve(t, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, c.Path) })
		for _, start := range []time.Duration{0, 600 * time.Millisecond} {
			d := describe(t, media.Open(url, media.Start(start), media.End(time.Second)))
			require.NoError(t, d.err)
			assertFrames(t, between(c.Frames, start, time.Second), d.frames, start)
			assert.Contains(t, d.notes(), byNVDEC)
		}
	})
	t.Run("a live stream", func(t *testing.T) {
		c := gpu.clip(t, "h264.ts")
		data := content(t, c.Path)
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = conn.Write(data)
				_ = conn.Close()
			}
		}()
		d := describe(t, media.Open("tcp://"+listener.Addr().String()).Via(stage.Take[*frame.Frame](1)))
		require.NoError(t, d.err)
		require.Len(t, d.frames, 1)
		assert.Equal(t, c.Frames[0].Sum, d.frames[0].Sum)
		assert.Contains(t, d.notes(), byNVDEC)
	})
}

func TestRealtimePlaysAVideoAtItsOwnPace(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	const start, end = 400 * time.Millisecond, 800 * time.Millisecond
	play := func(t *testing.T, c clips.Clip, options ...media.Option) outcome {
		want := between(c.Frames, start, end)
		begun := time.Now()
		o := gather(t, media.Open(c.Path, append(options, media.Realtime(), media.Start(start), media.End(end))...))
		require.NoError(t, o.err)
		assert.GreaterOrEqual(t, time.Since(begun), want[len(want)-1].Time-start)
		assert.Len(t, want, len(o.frames)+int(o.stats.Stages[0].Dropped)) // A busy machine may drop some.
		for _, f := range o.frames {
			assert.Contains(t, want, clips.Describe(f))
			assert.WithinRange(t, f.Captured, begun, time.Now())
		}
		return o
	}
	withNVDEC(t, func(t *testing.T, gpu videoGPU) {
		assert.Contains(t, play(t, gpu.clip(t, "h264.mp4")).notes(), byNVDEC)
	})
	t.Run("ffmpeg", func(t *testing.T) { play(t, clips.Get(t, "h264.mp4"), media.CPUCodecs()) })
}

func TestRealtimeIsRefusedForStills(t *testing.T) {
	t.Parallel()
	folder := folderOf(t, "a.png", "b.png")
	for _, input := range []string{folder, filepath.Join(folder, "a.png")} {
		assert.ErrorContains(t, gather(t, media.Open(input, media.Realtime())).err, "realtime applies only to a video", input)
	}
}

func TestCPUCodecsKeepsJPEGOffTheGPUToo(t *testing.T) {
	fakeGPU(t)
	path := put(t, t.TempDir(), "a.jpg", plainJPEG(1))
	assert.Equal(t, 1, gather(t, media.Open(path).Via(copier())).count("decoded on the GPU"))
	o := gather(t, media.Open(path, media.CPUCodecs()).Via(copier()))
	assert.Zero(t, o.count("decoded on the GPU"))
	assert.Contains(t, o.notes(), "JPEG is decoded on the CPU: codecs is set to cpu")
}
