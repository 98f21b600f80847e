package pixel

import (
	"fmt"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

// Convert writes the picture of src into dst, in the format, matrix, range and stride that dst has. Alpha
// goes over white where dst has none. Meta is left alone. It panics if the two differ in size.
func Convert(dst, src *frame.Frame) {
	if dst.Width != src.Width || dst.Height != src.Height {
		panic(fmt.Sprintf("penstock: cannot convert %v to %v", src.Layout, dst.Layout))
	}
	c := NewConverter(dst.Layout, src.Layout)
	scratch := buffers.New(c.Scratch())
	defer scratch.Release()
	c.Run(dst.Pix, src.Pix, scratch.Bytes())
}

// SameSamples reports whether two layouts hold the same bytes for a pixel.
func SameSamples(a, b frame.Layout) bool {
	return a.Format == b.Format && (!a.Format.IsYUV() || a.Matrix == b.Matrix && a.Range == b.Range)
}

// A Converter converts pictures between two layouts of one size. Each row is unpacked into three rows of
// samples, which are transformed and packed again.
type Converter struct {
	Transform Transform
	dst, src  layout
}

// NewConverter returns the converter from src to dst.
func NewConverter(dst, src frame.Layout) Converter {
	return Converter{NewTransform(dst, src), locate(dst), locate(src)}
}

// samples is one row of a picture, a slice for each of its three channels.
type samples [3][]byte

// workRows is the scratch memory of a converter.
type workRows struct {
	in, out      samples
	above        [2][]byte // the chroma of the row above
	halves       [2][]byte // subsampled chroma
	luma, chroma []byte    // the even and the odd bytes of YUYV, whose rows have an even width
	alpha, spare []byte    // for RGBA
}

// Scratch returns the bytes of scratch memory that Run and GrayRow need.
func (c *Converter) Scratch() int { return 17 * (c.src.Width + 1) }

func (c *Converter) carve(scratch []byte) workRows {
	w := c.src.Width
	at := func(i int) []byte { return scratch[i*(w+1):][:w] }
	return workRows{
		in: samples{at(0), at(1), at(2)}, out: samples{at(3), at(4), at(5)},
		above: [2][]byte{at(6), at(7)}, halves: [2][]byte{at(8)[:(w+1)/2], at(9)[:(w+1)/2]},
		luma: at(10)[:w+w%2], chroma: at(11)[:w+w%2],
		alpha: at(12), spare: at(13)[:4*w],
	}
}

// Run converts a picture.
func (c *Converter) Run(dst, src, scratch []byte) {
	if SameSamples(c.dst.Layout, c.src.Layout) {
		for p := range c.src.Format.Planes() {
			for y := range c.src.planes[p].Rows {
				copy(c.dst.row(dst, p, y), c.src.row(src, p, y))
			}
		}
		return
	}
	w := c.carve(scratch)
	if c.dst.Format == frame.RGBA { // the source has no alpha
		for x := range w.alpha {
			w.alpha[x] = 255
		}
	}
	order, reorders := orderOf(c.dst.Format, c.src.Format)
	for y := range c.src.Height {
		if line := c.src.row(src, 0, y); reorders && (order.Src == 3 || row.CountAlpha(line, 255) == c.src.Width) {
			row.Reorder(c.dst.row(dst, 0, y), line, order)
			continue
		}
		c.pack(dst, y, c.transform(c.unpack(src, y, &w), &w), &w)
	}
}

// orderOf reports whether two formats have the same colours in another order, alpha aside.
func orderOf(dst, src frame.Format) (row.Order, bool) {
	bytes := [...]int{frame.RGB: 3, frame.BGR: 3, frame.RGBA: 4}
	if int(max(dst, src)) >= len(bytes) {
		return row.Order{}, false
	}
	o := row.Order{From: [3]byte{0, 1, 2}, Dst: bytes[dst], Src: bytes[src]}
	if dst == frame.BGR || src == frame.BGR {
		o.From = [3]byte{2, 1, 0}
	}
	return o, o.Dst > 0 && o.Src > 0
}

// ByRows reports whether GrayRow can do the work: the result is gray, and each of its rows comes from one
// row of the first plane.
func (c *Converter) ByRows() bool {
	return c.dst.Format == frame.Gray && !IsBayer(c.src.Format) && c.src.Format != frame.RGBFloat32
}

// GrayRow converts one row.
func (c *Converter) GrayRow(dst, src, scratch []byte) {
	w := c.carve(scratch)
	in := c.unpack(src, 0, &w)
	row.Mix(dst, in[0], in[1], in[2], &c.Transform[0])
}

func (c *Converter) transform(in samples, w *workRows) samples {
	out := in
	for i := range c.Transform {
		if b := &c.Transform[i]; !b.Passes(i) && (i == 0 || !IsGray(c.dst.Format)) {
			out[i] = w.out[i]
			row.Mix(out[i], in[0], in[1], in[2], b)
		}
	}
	return out
}

// layout is a frame.Layout with its planes worked out.
type layout struct {
	frame.Layout
	planes [3]frame.Plane
}

func locate(l frame.Layout) layout {
	located := layout{Layout: l}
	for i := range l.Format.Planes() {
		located.planes[i] = l.Plane(i)
	}
	return located
}

func (l *layout) row(pix []byte, plane, y int) []byte {
	p := &l.planes[plane]
	return pix[p.Offset+y*p.Stride:][:p.RowBytes]
}
