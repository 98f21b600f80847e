package pixel

import (
	"encoding/binary"
	"math"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

// pack stores row y. Rows must come in order.
func (c *Converter) pack(dst []byte, y int, s samples, w *workRows) {
	first := c.dst.row(dst, 0, y)
	switch f := c.dst.Format; f {
	case frame.Gray, frame.I444:
		for i := range f.Planes() {
			copy(c.dst.row(dst, i, y), s[i])
		}
	case frame.RGB:
		row.Merge3(first, s[0], s[1], s[2])
	case frame.BGR:
		row.Merge3(first, s[2], s[1], s[0])
	case frame.RGBA:
		row.Merge4(first, s[0], s[1], s[2], w.alpha, w.spare)
	case frame.NV12, frame.I420:
		copy(first, s[0])
		c.packChroma(dst, y, s, w)
	case frame.YUYV:
		row.Halve(w.halves[0], s[1], s[1])
		row.Halve(w.halves[1], s[2], s[2])
		row.Merge2(w.chroma, w.halves[0], w.halves[1])
		copy(w.luma, s[0])
		w.luma[len(w.luma)-1] = s[0][len(s[0])-1]
		row.Merge2(first, w.luma, w.chroma)
	case frame.GrayFloat32, frame.RGBFloat32:
		for i := range f.Planes() {
			toFloats(c.dst.row(dst, i, y), s[i])
		}
	default:
		mosaic(first, s, f, y)
	}
}

// packChroma stores the mean of each 2×2 block once its second row has come.
func (c *Converter) packChroma(dst []byte, y int, s samples, w *workRows) {
	if y%2 == 0 {
		copy(w.above[0], s[1])
		copy(w.above[1], s[2])
		if y < c.dst.Height-1 {
			return
		}
	}
	u, v := w.halves[0], w.halves[1]
	if c.dst.Format == frame.I420 {
		u, v = c.dst.row(dst, 1, y/2), c.dst.row(dst, 2, y/2)
	}
	row.Halve(u, w.above[0], s[1])
	row.Halve(v, w.above[1], s[2])
	if c.dst.Format == frame.NV12 {
		row.Merge2(c.dst.row(dst, 1, y/2), u, v)
	}
}

func toFloats(dst, src []byte) {
	for x, v := range src {
		binary.NativeEndian.PutUint32(dst[4*x:], math.Float32bits(float32(v)/255))
	}
}
