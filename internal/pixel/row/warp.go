package row

// Positions between pixels have warpBits fractional bits.
const (
	warpBits = 11
	warpOne  = 1 << warpBits
)

// A Warp samples a picture along the rows of another, as warp.cu does.
type Warp struct {
	Matrix                          [9]float64 // from the result to the source, both counted from the centre of the first pixel
	Stride, Width, Height, Channels int        // of the source; 4 channels mean RGBA
	Fill                            [4]byte
	Nearest                         bool
}

// Row makes row y of the result.
func (w *Warp) Row(dst, src []byte, y int) {
	var starts [3]float64
	for i := range starts {
		// Here and below, converting a product keeps the compiler from fusing it with a sum, which would
		// change the bytes.
		starts[i] = float64(w.Matrix[3*i+1]*float64(y)) + w.Matrix[3*i+2]
	}
	w.pixels(dst, src, &starts, warpVectors(w, dst, src, &starts), len(dst)/w.Channels)
}

// pixels makes a part of a row, given the matrix's products with the row's first pixel.
func (w *Warp) pixels(dst, src []byte, starts *[3]float64, from, to int) {
	m, channels := &w.Matrix, w.Channels
	for column := from; column < to; column++ {
		x, out := float64(column), dst[column*channels:][:channels]
		scale := 1 / (float64(m[6]*x) + starts[2])
		left, fx := w.fix(float64((float64(m[0]*x)+starts[0])*scale), w.Width)
		top, fy := w.fix(float64((float64(m[3]*x)+starts[1])*scale), w.Height)
		if channels < 4 && uint(left) < uint(w.Width-1) && uint(top) < uint(w.Height-1) {
			at := top*w.Stride + left*channels
			between(out, src[at:], src[at+w.Stride:], fx, fy)
		} else {
			w.sample(out, src, left, top, fx, fy)
		}
	}
}

// fix returns the pixel before a position, and the way from there to the next. Whatever is far outside, or
// not a number, lands where it sees only the fill.
func (w *Warp) fix(at float64, size int) (before, fraction int) {
	switch limit := float64(size + 1); {
	case at > limit:
		at = limit
	case !(at > -2):
		at = -2
	}
	if w.Nearest {
		return int(at+2.5) - 2, 0
	}
	fixed := int64(float64(at*warpOne) + (2*warpOne + 0.5))
	return int(fixed>>warpBits) - 2, int(fixed & (warpOne - 1))
}

// between is sample for a position with two pixels of the source above it and two below, and no alpha.
func between(dst, above, below []byte, fx, fy int) {
	for c := range dst {
		top := int(above[c])*(warpOne-fx) + int(above[c+len(dst)])*fx
		bottom := int(below[c])*(warpOne-fx) + int(below[c+len(dst)])*fx
		dst[c] = byte((top*(warpOne-fy) + bottom*fy + warpOne*warpOne/2) >> (2 * warpBits))
	}
}

func (w *Warp) source(src []byte, x, y int) []byte {
	if uint(x) < uint(w.Width) && uint(y) < uint(w.Height) {
		return src[y*w.Stride+x*w.Channels:]
	}
	return w.Fill[:]
}

func (w *Warp) sample(dst, src []byte, x, y, fx, fy int) {
	p0, p1, p2, p3 := w.source(src, x, y), w.source(src, x+1, y), w.source(src, x, y+1), w.source(src, x+1, y+1)
	w0, w1, w2, w3 := int64((warpOne-fx)*(warpOne-fy)), int64(fx*(warpOne-fy)), int64((warpOne-fx)*fy), int64(fx*fy)
	sum := func(c int) int64 { return w0*int64(p0[c]) + w1*int64(p1[c]) + w2*int64(p2[c]) + w3*int64(p3[c]) }
	if len(dst) < 4 {
		for c := range dst {
			dst[c] = byte((sum(c) + warpOne*warpOne/2) >> (2 * warpBits))
		}
		return
	}
	w0, w1, w2, w3 = w0*int64(p0[3]), w1*int64(p1[3]), w2*int64(p2[3]), w3*int64(p3[3])
	unweigh((*[4]byte)(dst), float64(sum(0)), float64(sum(1)), float64(sum(2)), float64(w0+w1+w2+w3), warpOne*warpOne, p0)
}
