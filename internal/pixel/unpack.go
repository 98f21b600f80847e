package pixel

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

// unpack returns row y with chroma at full resolution. What is planar already is not copied.
func (c *Converter) unpack(src []byte, y int, w *workRows) samples {
	in, first := w.in, c.src.row(src, 0, y)
	switch f := c.src.Format; f {
	case frame.Gray:
		return samples{first, first, first}
	case frame.RGB:
		row.Split3(in[0], in[1], in[2], first)
	case frame.BGR:
		row.Split3(in[2], in[1], in[0], first)
	case frame.RGBA:
		overWhite(in, first, w)
	case frame.I444:
		if IsGray(c.dst.Format) {
			return samples{first, first, first}
		}
		return samples{first, c.src.row(src, 1, y), c.src.row(src, 2, y)}
	case frame.NV12, frame.I420:
		if IsGray(c.dst.Format) {
			return samples{first, first, first}
		}
		if y%2 == 0 { // an odd row finds its chroma left by the row above
			c.unpackChroma(src, y/2, w)
		}
		in[0] = first
	case frame.YUYV:
		row.Split2(w.luma, w.chroma, first)
		row.Split2(w.halves[0], w.halves[1], w.chroma)
		row.Double(in[1], w.halves[0])
		row.Double(in[2], w.halves[1])
		in[0] = w.luma[:len(in[0])]
	case frame.GrayFloat32:
		fromFloats(in[0], first)
		return samples{in[0], in[0], in[0]}
	case frame.RGBFloat32:
		for i := range in {
			fromFloats(in[i], c.src.row(src, i, y))
		}
	default:
		h := c.src.Height
		demosaic(in, c.src.row(src, 0, Reflect(y-1, h)), first, c.src.row(src, 0, Reflect(y+1, h)), f, y)
	}
	return in
}

func (c *Converter) unpackChroma(src []byte, y int, w *workRows) {
	u, v := w.halves[0], w.halves[1]
	if c.src.Format == frame.NV12 {
		row.Split2(u, v, c.src.row(src, 1, y))
	} else {
		u, v = c.src.row(src, 1, y), c.src.row(src, 2, y)
	}
	row.Double(w.in[1], u)
	row.Double(w.in[2], v)
}

func overWhite(dst samples, rgba []byte, w *workRows) {
	row.Split4(dst[0], dst[1], dst[2], w.alpha, rgba, w.spare)
	if bytes.Count(w.alpha, []byte{255}) == len(w.alpha) { // as in most rows of most pictures
		return
	}
	for _, channel := range dst {
		row.OverWhite(channel, w.alpha)
	}
}

func fromFloats(dst, src []byte) {
	for x := range dst {
		v := math.Float32frombits(binary.NativeEndian.Uint32(src[4*x:]))
		if v > 0 { // false for NaN too
			dst[x] = byte(float32(min(v, 1)*255) + 0.5)
		} else {
			dst[x] = 0
		}
	}
}

// Reflect folds an index into 0 to n-1 without repeating the edge: -1 becomes 1.
func Reflect(i, n int) int {
	if uint(i) < uint(n) {
		return i
	}
	if n == 1 {
		return 0
	}
	i = max(i, -i) % (2*n - 2)
	return min(i, 2*n-2-i)
}
