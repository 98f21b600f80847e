//go:build !purego

package row

import "math"

// A sweep is what the assembly needs for one row of a warp. Pairs are for x and y.
type sweep struct {
	steps, starts       [3]float64
	columns             [4]float64 // of the first four pixels
	one, four, least    float64
	most                [2]float64
	scale, bias         float64 // a position is int(at*scale + bias) << shift
	shift               int32
	inner, outer, bytes [2]int32 // the last pixel that has a next; the size; the step to the next
	last                int32    // the last offset at which 8 bytes of two rows can be read
	alphas              uint32
	fill                [16]byte
	above, below, pack  shuffle
}

// pairing[channels] puts each channel of two pixels side by side as words, for the two that start at byte 0
// and at byte 8.
var pairing = func() (s [5][2]shuffle) {
	for channels := byte(1); channels <= 4; channels++ {
		for i := range byte(16) {
			at := i%8/2 + i%2*channels + i/8*8
			s[channels][i/8][i%8*2], s[channels][i/8][i%8*2+1] = at, zero
		}
	}
	return s
}()

// warpVectors takes eight pixels at a time. The assembly hands back those that see both the picture and the
// fill, or alpha that varies.
func warpVectors(w *Warp, dst, src []byte, starts *[3]float64) int {
	// Each step stores up to 12 bytes too many, and positions and offsets have 32 bits.
	n, last := whole(max(len(dst)-12, 0)/w.Channels, 8), len(src)-w.Stride-8
	if n == 0 || min(w.Width, w.Height) < 2 || max(w.Width, w.Height) > 1<<19 || last < 0 || len(src) > math.MaxInt32 {
		return 0
	}
	s := w.sweep(starts, last)
	for x := 0; x < n; x += 8 {
		s.columns = [4]float64{float64(x), float64(x + 1), float64(x + 2), float64(x + 3)}
		if x += warpAVX2(n-x, &dst[x*w.Channels], &src[0], &s); x < n {
			w.pixels(dst, src, starts, x, x+8)
		}
	}
	return n
}

func (w *Warp) sweep(starts *[3]float64, last int) sweep {
	width, height := int32(w.Width), int32(w.Height)
	s := sweep{
		steps: [3]float64{w.Matrix[0], w.Matrix[3], w.Matrix[6]}, starts: *starts,
		one: 1, four: 4, least: -2, most: [2]float64{float64(width + 1), float64(height + 1)},
		scale: warpOne, bias: 2*warpOne + 0.5, last: int32(last),
		inner: [2]int32{width - 2, height - 2}, outer: [2]int32{width, height}, bytes: [2]int32{int32(w.Channels), int32(w.Stride)},
		above: pairing[w.Channels][0], below: pairing[w.Channels][1], pack: resampling[w.Channels][1],
	}
	if w.Nearest {
		s.scale, s.bias, s.shift = 1, 2.5, warpBits
	}
	if w.Channels == 4 {
		s.alphas = 0xFF000000
	}
	for i := range 4 {
		*(*[4]byte)(s.fill[4*i:]) = w.Fill
	}
	return s
}

//go:noescape
func warpAVX2(n int, dst, src *byte, s *sweep) int
