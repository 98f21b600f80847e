package kernels_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/testkit/pixeltest"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/kernels"
)

var (
	sharpen = [][]float64{{0, -1, 0}, {-1, 5, -1}, {0, -1, 0}}
	// The large weights leave no 16 bits for the small ones.
	fine     = [][]float64{{0.013, 1500, 0.31, 0, 0.2}}
	wide     = [][]float64{{0.01, 0.02, 0.03, 0.025, 0.015, 0.005, 0.011}}
	lopsided = [][]float64{{0.11, -0.7, 0, 0.3}, {0.9, 0.013, -0.2, 0.1}}
)

// filters are the ops that keep the size. Those that round nothing must be exact.
var filters = map[string]struct {
	op        gpustage.Op
	want      reference
	tolerance float64
	gray      bool
}{
	"gaussian":            {op: kernels.Gaussian(5, 1.2), want: gaussian(5, 1.2), tolerance: 1},
	"gaussian of sigma":   {op: kernels.Gaussian(0, 1.4), want: gaussian(9, 1.4), tolerance: 1},
	"gaussian of size":    {op: kernels.Gaussian(11, 0), want: gaussian(11, 2), tolerance: 1},
	"gaussian of 3":       {op: kernels.Gaussian(3, 0), want: separable(1, 2, 1), tolerance: 1},
	"gaussian by default": {op: kernels.Gaussian(0, 0), want: separable(1, 4, 6, 4, 1), tolerance: 1},
	"box 3":               {op: kernels.Box(3), want: box(3), tolerance: 1},
	"box 9":               {op: kernels.Box(9), want: box(9), tolerance: 1},
	"sobel":               {op: kernels.Sobel(), want: sobel, gray: true},
	"sharpen":             {op: kernels.Convolve(sharpen, 0), want: convolved(sharpen, 0)},
	"convolve 4x2":        {op: kernels.Convolve(lopsided, 40.2), want: convolved(lopsided, 40.2), tolerance: 1},
	"convolve finely":     {op: kernels.Convolve(fine, -3e3), want: convolved(fine, -3e3), tolerance: 1},
	"convolve 7x1":        {op: kernels.Convolve(wide, 0), want: convolved(wide, 0), tolerance: 1},
	"convolve zeros":      {op: kernels.Convolve([][]float64{{0}}, 9), want: convolved([][]float64{{0}}, 9)},
	"median 3":            {op: kernels.Median(3), want: ranked(3, 0.5)},
	"median 5":            {op: kernels.Median(5), want: ranked(5, 0.5)},
	"median 7":            {op: kernels.Median(7), want: ranked(7, 0.5)},
	"median 9":            {op: kernels.Median(9), want: ranked(9, 0.5)},
	"erode 3":             {op: kernels.Erode(3), want: ranked(3, 0)},
	"erode 9":             {op: kernels.Erode(9), want: ranked(9, 0)},
	"dilate 3":            {op: kernels.Dilate(3), want: ranked(3, 1)},
	"dilate 5":            {op: kernels.Dilate(5), want: ranked(5, 1)},
	"dilate 7":            {op: kernels.Dilate(7), want: ranked(7, 1)},
	"adjust":              {op: kernels.Adjust(0.1, 1.3, 2.2), want: adjusted(0.1, 1.3, 2.2), tolerance: 1},
	"adjust nothing":      {op: kernels.Adjust(0, 1, 1), want: pointwise(func(v float64) float64 { return v })},
	"threshold":           {op: kernels.Threshold(100), want: pointwise(func(v float64) float64 { return 255 * (v - 100) }), gray: true},
	"threshold inverted":  {op: kernels.Threshold(100, kernels.Inverted()), want: pointwise(func(v float64) float64 { return 255 * (101 - v) }), gray: true},
}

// wholePixels is the format in which most ops work on a frame.
func wholePixels(f frame.Format) frame.Format {
	if f <= frame.RGBA {
		return f
	}
	return frame.RGB
}

// smallFrames has tiny frames in every format, and ones wider than a vector in those that ops work in.
// The last is wide enough for twins to treat its opaque and its transparent part apart.
func smallFrames() []*frame.Frame {
	r := newRand()
	return slices.Concat(anyFrames(r, eightBit, [2]int{1, 1}, [2]int{3, 2}),
		anyFrames(r, func(f frame.Format) bool { return f <= frame.RGBA }, [2]int{1, 12}, [2]int{37, 11}),
		[]*frame.Frame{pixeltest.Cutout(r, 123, 7)})
}

func TestFiltersMatchTheirFloatingPointReference(t *testing.T) {
	frames := smallFrames()
	for name, c := range filters {
		t.Run(name, func(t *testing.T) {
			testenv.ReleasesBuffers(t)
			for i, got := range runOn(t, gpustage.CPU, frames, c.op) {
				format := wholePixels(frames[i].Format)
				if c.gray {
					format = frame.Gray
				}
				require.Equal(t, format, got.Format)
				requireClose(t, c.want(planeOf(as(format, frames[i]), 0)), planeOf(got, 0), c.tolerance, frames[i].Layout)
			}
		})
	}
}

func TestLongRowsAndWideWindowsMatchTheirReference(t *testing.T) {
	long := pixeltest.Noise(newRand(), layout(frame.RGB, 700, 3))
	for _, name := range []string{"median 3", "median 5", "erode 3", "erode 9"} {
		requireClose(t, filters[name].want(planeOf(long, 0)), planeOf(apply(t, long, filters[name].op), 0), 0, long.Layout)
	}
	f := pixeltest.Noise(newRand(), layout(frame.Gray, 5, 3))
	requireClose(t, ranked(31, 0.5)(planeOf(f, 0)), planeOf(apply(t, f, kernels.Median(31)), 0), 0, f.Layout)
	requireClose(t, box(255)(planeOf(f, 0)), planeOf(apply(t, f, kernels.Box(255)), 0), 1, f.Layout)
	requireClose(t, gaussian(253, 42)(planeOf(f, 0)), planeOf(apply(t, f, kernels.Gaussian(0, 42)), 0), 1, f.Layout)
}

func TestFusedOpsGiveWhatEachGivesAlone(t *testing.T) {
	r := newRand()
	ops := []gpustage.Op{
		kernels.Gray(), kernels.Gaussian(5, 1.2), kernels.Sobel(), kernels.Box(9), kernels.Median(3), kernels.Dilate(3),
		kernels.Convolve(lopsided, 0), kernels.Adjust(0, 1.5, 1),
	}
	for _, f := range anyFrames(r, eightBit, [2]int{2, 1}, [2]int{5, 4}, [2]int{35, 23}) {
		want, chosen := f, make([]gpustage.Op, []int{2, 3, 4, 20}[r.IntN(4)])
		for i := range chosen {
			chosen[i] = ops[r.IntN(len(ops))]
			want = apply(t, want, chosen[i])
		}
		requireSame(t, want, apply(t, f, chosen...), f.Layout)
	}
}

func TestResizeFusedWithGrayGivesWhatEachGivesAlone(t *testing.T) {
	for _, f := range anyFrames(newRand(), eightBit, [2]int{5, 4}, [2]int{201, 23}) {
		resize := kernels.Resize(67, 9)
		requireSame(t, apply(t, apply(t, f, resize), kernels.Gray()), apply(t, f, resize, kernels.Gray()), f.Layout)
	}
}

func smoothingOps() []gpustage.Op {
	ops := []gpustage.Op{kernels.Gaussian(7, 2.3), kernels.Gaussian(0, 20), kernels.Box(3), kernels.Box(255), kernels.Median(5), kernels.Erode(3), kernels.Dilate(3)}
	for f := kernels.Auto; f <= kernels.Lanczos; f++ {
		ops = append(ops, kernels.Resize(7, 3, f), kernels.Resize(61, 29, f))
	}
	return ops
}

func TestAConstantPictureStaysConstant(t *testing.T) {
	for _, one := range [][]byte{{255}, {1}, {254, 3, 77}, {200, 100, 7, 255}, {200, 100, 7, 1}, {200, 100, 7, 0}} {
		format := map[int]frame.Format{1: frame.Gray, 3: frame.RGB, 4: frame.RGBA}[len(one)]
		for _, op := range smoothingOps() {
			got := apply(t, literal(format, 40, 9, slices.Repeat(one, 40*9)...), op)
			for p := range slices.Chunk(got.Pix, len(one)) {
				if !slices.Equal(one, p) {
					t.Fatalf("%s turned %v into %v", op.Name, one, p)
				}
			}
		}
	}
}

func TestATinySigmaChangesNothing(t *testing.T) {
	f := pixeltest.Noise(newRand(), layout(frame.RGBA, 9, 9))
	for _, op := range []gpustage.Op{kernels.Gaussian(0, 0.01), kernels.Gaussian(5, 0.1), kernels.Gaussian(5, math.SmallestNonzeroFloat64)} {
		assert.Equal(t, f.Pix, apply(t, f, op).Pix)
	}
}

func TestTransparentPixelsDoNotBleed(t *testing.T) {
	r, visible := newRand(), []byte{90, 120, 150}
	f := pixeltest.Blank(layout(frame.RGBA, 40, 9))
	for at := 0; at < len(f.Pix); at += 4 {
		copy(f.Pix[at:], [][]byte{{255, 0, 255, 0}, append(visible, 255), append(visible, 30)}[r.IntN(3)])
	}
	for _, op := range append(smoothingOps(), kernels.Convolve(sharpen, 0), kernels.Rotate(20), kernels.Equalize()) {
		got, seen := apply(t, f, op), 0
		for p := range slices.Chunk(got.Pix, 4) {
			if p[3] > 0 {
				seen++
				require.Equal(t, visible, p[:3], op.Name)
			}
		}
		assert.Positive(t, seen, op.Name)
	}
}

func TestSharpenAddsWhatAGaussianTakesAway(t *testing.T) {
	frames := append(smallFrames(), anyFrames(newRand(), frame.Format.IsYUV, [2]int{35, 9})...)
	for _, c := range []struct{ sigma, amount, threshold float64 }{{1, 1, 0}, {0.5, 2.7, 10}, {3, 0.3, 60}} {
		for i, got := range runOn(t, gpustage.CPU, frames, kernels.Sharpen(c.sigma, c.amount, int(c.threshold))) {
			require.Equal(t, frames[i].Format.IsYUV(), got.Format.IsYUV())
			in := as(got.Format, frames[i])
			first := in
			if in.Format.IsYUV() {
				first = literal(frame.Gray, in.Width, in.Height, in.Pix[:in.Width*in.Height]...)
			}
			src, blurred := planeOf(first, 0), planeOf(apply(t, first, kernels.Gaussian(0, c.sigma)), 0)
			requireClose(t, src.with(func(x, y, channel int) float64 {
				detail := src.at(x, y, channel) - blurred.at(x, y, channel)
				if channel == 3 || math.Abs(detail) <= c.threshold {
					detail = 0
				}
				return src.at(x, y, channel) + c.amount*detail
			}), planeOf(got, 0), 1, in.Layout)
			for p := 1; p < in.Format.Planes(); p++ {
				requireClose(t, planeOf(in, p), planeOf(got, p), 0, in.Layout)
			}
		}
	}
}

// Twins take a quicker way for as long as their whole window is opaque.
func TestRankFiltersNoticeASingleTransparentPixel(t *testing.T) {
	f := as(frame.RGBA, pixeltest.Noise(newRand(), layout(frame.RGB, 150, 24)))
	f.Row(0, 9)[4*70+3], f.Row(0, 19)[4*149+3] = 0, 99
	for _, name := range []string{"median 3", "median 5", "erode 3", "dilate 7"} {
		requireClose(t, filters[name].want(planeOf(f, 0)), planeOf(apply(t, f, filters[name].op), 0), 0, f.Layout)
	}
	line := pixeltest.Noise(newRand(), layout(frame.Gray, 90, 1))
	for size := 11; size <= 31; size += 2 {
		requireClose(t, ranked(size, 0)(planeOf(line, 0)), planeOf(apply(t, line, kernels.Erode(size)), 0), 0, line.Layout)
	}
}

// Rows of a wide erosion share part of their work, and the picture is opaque for only some rows of such a group.
func TestWideErosionsMatchTheirReference(t *testing.T) {
	r := newRand()
	sparse := as(frame.RGBA, pixeltest.Noise(r, layout(frame.RGB, 35, 41)))
	sparse.Row(0, 1)[4*20+3], sparse.Row(0, 30)[4*34+3] = 0, 0
	frames := []*frame.Frame{sparse, pixeltest.Noise(r, layout(frame.Gray, 131, 23)), pixeltest.Noise(r, layout(frame.RGBA, 33, 9))}
	for _, f := range frames {
		for _, size := range []int{7, 15, 17} {
			requireClose(t, ranked(size, 0)(planeOf(f, 0)), planeOf(apply(t, f, kernels.Erode(size)), 0), 0, f.Layout)
		}
	}
}
