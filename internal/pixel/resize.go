package pixel

import (
	"image"
	"unsafe"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

// Resize stretches the picture of src over dst, by area where it shrinks and linearly where it grows, and
// converts it as [Convert] does. It works out its weights on every call; a [Resizer] keeps them.
func Resize(dst, src *frame.Frame) {
	if dst.Width == src.Width && dst.Height == src.Height {
		Convert(dst, src)
		return
	}
	if l := Planar(src.Layout); l.Format != src.Format {
		planar := frame.New(l)
		defer planar.Release()
		Convert(planar, src)
		src = planar
	}
	l := src.Layout
	l.Width, l.Height, l.Stride = dst.Width, dst.Height, 0
	sized := frame.New(l)
	defer sized.Release()
	r := NewResizer(sized.Layout, src.Layout, image.Rect(0, 0, src.Width, src.Height), Auto)
	scratch := buffers.New(r.Scratch())
	defer scratch.Release()
	r.Run(sized.Pix, src.Pix, scratch.Bytes())
	Convert(dst, sized)
}

// Planar returns the packed layout nearest to l whose planes are plain grids of 8-bit pixels.
func Planar(l frame.Layout) frame.Layout {
	switch {
	case l.Format == frame.YUYV:
		l.Format = frame.I444
	case l.Format == frame.GrayFloat32:
		l.Format = frame.Gray
	case l.Format == frame.RGBFloat32, IsBayer(l.Format):
		l.Format = frame.RGB
	}
	return l.Packed()
}

// Grid describes plane i of a format other than YUYV: the bytes of one element, and the pixels that an
// element spans each way.
func Grid(f frame.Format, i int) (bytes, sub int) {
	l := frame.Layout{Format: f, Width: 2, Height: 2}
	p := l.Plane(i)
	return p.RowBytes / p.Rows, 2 / p.Rows
}

// A Resampler makes one plane from another by a vertical and then a horizontal pass of weighted sums.
type Resampler struct {
	Dst, Src frame.Plane
	Channels int // 4 means RGBA, whose colours are weighted by alpha
	X, Y     Axis

	blur *row.AlphaBlur // if not nil, it does the work of X away from the borders
}

// A Resizer resizes pictures, plane by plane.
type Resizer []Resampler

// NewResizer returns the resizer from a part of src to all of dst. Both have one format, which [Planar]
// leaves as it is.
func NewResizer(dst, src frame.Layout, part image.Rectangle, filter Filter) Resizer {
	r := make(Resizer, src.Format.Planes())
	for i := range r {
		channels, sub := Grid(src.Format, i)
		r[i] = Resampler{
			Dst: dst.Plane(i), Src: src.Plane(i), Channels: channels,
			X: ResizeAxis(dst.Width, Span{part.Min.X, part.Dx()}, sub, filter),
			Y: ResizeAxis(dst.Height, Span{part.Min.Y, part.Dy()}, sub, filter),
		}
	}
	return r
}

// Scratch returns the bytes of scratch memory, aligned to 8, that Run needs.
func (r Resizer) Scratch() (n int) {
	for i := range r {
		n = max(n, r[i].scratch())
	}
	return n
}

// Run resizes a picture.
func (r Resizer) Run(dst, src, scratch []byte) {
	for i := range r {
		r[i].run(dst, src, scratch)
	}
}

func (r *Resampler) scratch() int {
	if r.Channels == 4 {
		n := 8 * (r.Y.Pitch() + r.Src.RowBytes + len(r.X.Start)*r.X.Taps)
		if r.blur != nil {
			n += blurScratch + r.ringScratch()
		}
		return n
	}
	return 8*r.Y.Pitch() + 2*(r.Src.RowBytes+row.Slack)
}

func (r *Resampler) run(dst, src, scratch []byte) {
	offsets, scratch := Carve[int](scratch, r.Y.Pitch())
	if r.blur != nil {
		r.runBlur(dst, src, offsets, scratch)
		return
	}
	if r.Channels == 4 {
		r.runByAlpha(dst, src, offsets, scratch)
		return
	}
	sums, _ := Carve[int16](scratch, r.Src.RowBytes+row.Slack)
	for y := range r.Y.Start {
		row.Weigh(sums[:r.Src.RowBytes], src, r.sources(offsets, y), r.Y.At(y), r.Y.Shift)
		row.Resample(r.result(dst, y), sums, r.Channels, r.X.Start, r.X.Weights, r.X.Shift)
	}
}

func (r *Resampler) runByAlpha(dst, src []byte, offsets []int, scratch []byte) {
	sums, across := r.carveByAlpha(scratch)
	for y := range r.Y.Start {
		r.pixelsByAlpha(r.result(dst, y), src, r.sources(offsets, y), y, 0, len(r.X.Start), sums, across)
	}
}

// carveByAlpha returns room for the sums of a row of RGBA, and the weights of X as floats.
func (r *Resampler) carveByAlpha(scratch []byte) (sums, across []float64) {
	sums, scratch = Carve[float64](scratch, r.Src.RowBytes)
	across, _ = Carve[float64](scratch, len(r.X.Start)*r.X.Taps)
	for x := range r.X.Start {
		for k, w := range r.X.At(x)[:r.X.Taps] {
			across[x*r.X.Taps+k] = float64(w)
		}
	}
	return sums, across
}

// pixelsByAlpha makes some pixels of row y, which is line. Its source rows start at the offsets.
func (r *Resampler) pixelsByAlpha(line, src []byte, offsets []int, y, from, to int, sums, across []float64) {
	first, end := 4*int(r.X.Start[from]), 4*(int(r.X.Start[to-1])+r.X.Taps)
	// Vector code takes eight pixels at a time, and is quicker even if some of them are not needed.
	n := min((end-first+31)&^31, len(sums))
	first = min(first, len(sums)-n)
	row.WeighByAlpha(sums[first:][:n], src[first:], offsets, r.Y.At(y), r.Y.Shift)
	// What is not visible takes the colour in the middle of its source pixels.
	middle := src[offsets[r.Y.Taps/2]+r.X.Taps/2*4:]
	row.ResampleByAlpha(line[4*from:], sums, r.X.Start[from:to], across[from*r.X.Taps:to*r.X.Taps], r.X.Shift, middle)
}

// sources fills offsets with where the rows start that make row y.
func (r *Resampler) sources(offsets []int, y int) []int {
	for k := range offsets {
		offsets[k] = r.Src.Offset + (int(r.Y.Start[y])+min(k, r.Y.Taps-1))*r.Src.Stride
	}
	return offsets
}

func (r *Resampler) result(dst []byte, y int) []byte {
	return dst[r.Dst.Offset+y*r.Dst.Stride:][:r.Dst.RowBytes]
}

// Carve takes n elements from the front of scratch memory, which must be aligned for them.
func Carve[T int | int16 | int32 | int64 | float32 | float64](scratch []byte, n int) (taken []T, rest []byte) {
	rest = scratch[n*int(unsafe.Sizeof(T(0))):]
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(scratch))), n), rest
}
