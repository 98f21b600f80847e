package kernels_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/testkit/gputest"
	"github.com/penstock-go/penstock/internal/testkit/pixeltest"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func edges() []gpustage.Op {
	return []gpustage.Op{kernels.Gray(), kernels.Gaussian(5, 1.2), kernels.Sobel()}
}

type benchmark struct {
	name string
	ops  []gpustage.Op
}

func benchmarks() []benchmark {
	one := func(name string, op gpustage.Op) benchmark { return benchmark{name, []gpustage.Op{op}} }
	return []benchmark{
		{"edges", edges()},
		one("gray", kernels.Gray()),
		one("to-bgr", kernels.Convert(frame.BGR)),
		one("to-i420", kernels.Convert(frame.I420)),
		one("gaussian5", kernels.Gaussian(5, 1.2)),
		one("gaussian15", kernels.Gaussian(15, 0)),
		one("box5", kernels.Box(5)),
		one("box15", kernels.Box(15)),
		one("sobel", kernels.Sobel()),
		one("convolve3", kernels.Convolve(sharpen, 0)),
		one("convolve5", kernels.Convolve(slices.Repeat([][]float64{{0.1, 0.2, -0.4, 0.2, 0.1}}, 5), 0)),
		one("median3", kernels.Median(3)),
		one("median5", kernels.Median(5)),
		one("median7", kernels.Median(7)),
		one("median9", kernels.Median(9)),
		one("median15", kernels.Median(15)),
		one("sharpen", kernels.Sharpen(1, 1, 0)),
		one("overlay", kernels.Overlay(logo(400, 200), 0.5, kernels.Placement{})),
		one("resize-lanczos-360", kernels.Resize(640, 360, kernels.Lanczos)),
		one("gaussian63", kernels.Gaussian(63, 0)),
		one("erode3", kernels.Erode(3)),
		one("erode15", kernels.Erode(15)),
		one("erode63", kernels.Erode(63)),
		one("dilate9", kernels.Dilate(9)),
		one("resize-360", kernels.Resize(640, 360)),
		one("resize-cubic-720", kernels.Resize(1280, 720, kernels.Cubic)),
		one("resize-1440", kernels.Resize(2560, 1440)),
		one("letterbox-640", kernels.Resize(640, 640, kernels.Letterbox)),
		one("crop", kernels.Crop(100, 100, 1280, 720)),
		one("pad", kernels.Pad(16, 16, 16, 16)),
		one("flip", kernels.Flip(kernels.Horizontal)),
		one("rotate90", kernels.Rotate(90)),
		one("rotate10", kernels.Rotate(10)),
		one("warp", kernels.Warp(frame.NewMapping([9]float64{1.1, 0.1, -50, 0.02, 1.1, -20, 2e-5, 4e-5, 1}), 0, 0)),
		one("threshold", kernels.Threshold(128)),
		one("adjust", kernels.Adjust(0.1, 1.2, 2)),
		one("equalize", kernels.Equalize()),
		one("normalize", kernels.Normalize(nil, nil)),
		one("motion", kernels.Motion(25, 0.05)),
	}
}

func pooled1080p(b *testing.B, format frame.Format) *frame.Frame {
	f := pixeltest.Noise(newRand(), layout(format, 1920, 1080)).Clone()
	b.Cleanup(f.Release)
	return f
}

// eachBenchmark runs each op on a 1080p frame in the formats that people mostly have.
func eachBenchmark(b *testing.B, run func(*testing.B, *frame.Frame, []gpustage.Op)) {
	for _, format := range []frame.Format{frame.RGB, frame.Gray, frame.NV12, frame.RGBA} {
		f := pooled1080p(b, format)
		for _, c := range benchmarks() {
			b.Run(format.String()+"/"+c.name, func(b *testing.B) { run(b, f, c.ops) })
		}
	}
	b.Run("bayer/demosaic", func(b *testing.B) { run(b, pooled1080p(b, frame.BayerRGGB), []gpustage.Op{kernels.Demosaic(0)}) })
}

func pump[T any](t testing.TB, n int, item T, st pipeline.Stage[T, T]) {
	items := stage.FromSeq(func(yield func(T) bool) {
		for i := 0; i < n && yield(item); {
			i++
		}
	})
	require.NoError(t, pipeline.Via(items, st).To(stage.Discard[T]()).Run(context.Background()))
}

// A stopwatch times work on a stream by the device's own clock.
type stopwatch struct {
	from, to *cuda.Event
	laps     []time.Duration
}

func newStopwatch(b *testing.B, ctx *cuda.Context) *stopwatch {
	from, errFrom := ctx.NewEvent(cuda.Timing)
	to, errTo := ctx.NewEvent(cuda.Timing)
	require.NoError(b, errors.Join(errFrom, errTo))
	b.Cleanup(func() { require.NoError(b, errors.Join(from.Close(), to.Close())) })
	return &stopwatch{from: from, to: to}
}

func (w *stopwatch) start(s *cuda.Stream) error { return s.Record(w.from) }

func (w *stopwatch) stop(s *cuda.Stream) error {
	if err := errors.Join(s.Record(w.to), w.to.Synchronize()); err != nil {
		return err
	}
	lap, err := w.to.Since(w.from)
	w.laps = append(w.laps, lap)
	return err
}

func (w *stopwatch) medianMicroseconds() float64 {
	slices.Sort(w.laps)
	return w.laps[len(w.laps)/2].Seconds() * 1e6
}

// marker is an op that leaves the frame as it is.
func marker(do func(*cuda.Stream) error) gpustage.Op {
	return gpustage.Op{Name: "marker", Plan: func(in gpustage.Shape) (gpustage.Plan, error) {
		return gpustage.Plan{Out: in, InPlace: true, Launch: func(c *gpustage.Call) error { return do(c.Stream) }}, nil
	}}
}

func timeCopyIn(b *testing.B, ctx *cuda.Context, size int) float64 {
	host, errHost := ctx.AllocHost(size)
	device, errDevice := ctx.Alloc(size)
	stream, errStream := ctx.NewStream()
	require.NoError(b, errors.Join(errHost, errDevice, errStream))
	w := newStopwatch(b, ctx)
	for range 21 {
		require.NoError(b, ctx.Do(func() error { return errors.Join(w.start(stream), stream.CopyIn(device, host), w.stop(stream)) }))
	}
	require.NoError(b, errors.Join(stream.Close(), ctx.Free(device), ctx.FreeHost(host)))
	return w.medianMicroseconds()
}

// BenchmarkGPU gives the device time of each op, conversions included, and its ratio to the time of the
// frame's copy in. Below 1, the link stays the limit.
func BenchmarkGPU(b *testing.B) {
	ctx, copyIn := gputest.Open(b), map[int]float64{}
	measure := func(b *testing.B, size int, run func(start, stop gpustage.Op)) {
		if copyIn[size] == 0 {
			copyIn[size] = timeCopyIn(b, ctx, size)
		}
		w := newStopwatch(b, ctx)
		run(marker(w.start), marker(w.stop))
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(w.medianMicroseconds(), "device-µs")
		b.ReportMetric(w.medianMicroseconds()/copyIn[size], "of-copy-in")
	}
	eachBenchmark(b, func(b *testing.B, f *frame.Frame, ops []gpustage.Op) {
		measure(b, f.Size(), func(start, stop gpustage.Op) {
			pump(b, b.N, f, gpustage.New(parts(gpustage.CUDA, slices.Concat([]gpustage.Op{start}, ops, []gpustage.Op{stop})...)...))
		})
	})
	b.Run("rgb/draw-50-boxes", func(b *testing.B) {
		d := detection{Frame: pooled1080p(b, frame.RGB)}
		for i := range int32(50) {
			d.Boxes = append(d.Boxes, kernels.Outline{X: 30 * i, Y: 15 * i, Width: 200, Height: 300})
		}
		measure(b, d.Frame.Size(), func(start, stop gpustage.Op) { pump(b, b.N, d, drawStage(gpustage.CUDA, 2, start, stop)) })
	})
}
