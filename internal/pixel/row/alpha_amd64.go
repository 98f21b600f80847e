//go:build !purego

package row

import "math/bits"

func countAlphaVectors(rgba []byte, alpha byte) (n, count int) {
	if n = whole(len(rgba), 32); n > 0 {
		count = countAlphaAVX2(n, &rgba[0], int(alpha))
	}
	return n, count
}

// opaqueVectors returns the bits that all the alphas have.
func opaqueVectors(rgba []byte) (n int, all byte) {
	if n = whole(len(rgba), 128); n > 0 && !opaqueAVX2(n, &rgba[0]) {
		return len(rgba), 0
	}
	return n, 255
}

//go:noescape
func opaqueAVX2(n int, rgba *byte) bool

func visibleVectors(dst, a, b []byte) int  { return threeRows(visibleAVX2, len(dst), dst, a, b) }
func keepAlphaVectors(dst, src []byte) int { return threeRows(keepAlphaAVX2, len(dst), dst, dst, src) }
func overWhiteVectors(dst, a []byte) int   { return threeRows(overWhiteAVX2, len(dst), dst, dst, a) }

func keepAlphaAndHiddenVectors(dst, src []byte) int {
	return threeRows(keepAlphaAndHiddenAVX2, len(dst), dst, dst, src)
}

// spreadAlpha puts the alpha of two 16-bit pixels in place of their colours.
var spreadAlpha = shuffle{6, zero, 6, zero, 6, zero, zero, zero, 14, zero, 14, zero, 14, zero, zero, zero}

func weighByAlphaVectors(sums []float64, pix []byte, offsets []int, weights []int16, shift int) int {
	n := whole(len(sums), 32)
	if n == 0 || shift > 0 { // finer weights overflow 32 bits
		return 0
	}
	weighByAlphaAVX2(n, &sums[0], &pix[0], &offsets[0], &weights[0], len(weights), biasOf(weights), &spreadAlpha)
	return n
}

// biasOf returns what a sum by alpha starts from. The multiplication takes signed words, so 1<<15 is taken off each
// product, and comes back here.
func biasOf(weights []int16) (bias int) {
	for _, w := range weights {
		bias += int(w) << 15
	}
	return bias
}

// NewAlphaBlur returns the blur with an odd number of weights, or nil if it cannot run here. The weights have shift
// fractional bits.
func NewAlphaBlur(weights []int16, shift int) *AlphaBlur {
	if !useVectors || shift != alphaBits || len(weights) < 3 {
		return nil
	}
	b, all := &AlphaBlur{}, int16(0)
	for _, w := range weights {
		b.across = append(b.across, float32(w)/(1<<(2*alphaBits-16)))
		all |= w
	}
	// With weights of four bits, such as 1 4 6 4 1, all sums fit the 24 bits of a float. A quotient is then a half
	// exactly, or further from one than its rounding can move it.
	significant := shift - bits.TrailingZeros16(uint16(all))
	if significant > 4 {
		// Nothing is negative, so each rounding adds at most 2⁻²⁴. Both sums of a quotient are rounded once for each
		// weight and once before that. The rest covers the division and the test itself.
		b.tolerance = float32(2*(len(weights)+1)+4) / (1 << 24)
	}
	// Without alpha, weights may have eight bits. Past that, each adds up to half a last bit, and making an integer one more.
	if significant > 8 {
		b.slack = len(weights)/2 + 2
	}
	return b
}

func (b *AlphaBlur) vectors(dst, doubts []byte, src *BlurRows, sums []float32, hidden []byte) {
	pix, offsets, down, taps := src.Pix, &src.Offsets[0], &src.Weights[0], len(b.across)
	if src.Opaque {
		_ = src.Weights[taps-1]
		inSteps(len(sums), 32, func(from, n int) { weighOpaqueAVX2(n, &sums[from], &pix[from], offsets, down, taps-1) })
		slideOpaqueAVX2(len(dst), &dst[0], &sums[0], &b.across[0], taps, &doubts[0], b.slack)
		return
	}
	ring, bias := src.Ring, biasOf(src.Weights)
	checkRows(ring, src.Slots[:len(src.Weights)], 2*len(sums))
	inSteps(len(sums), 32, func(from, n int) {
		for k := src.InRing; k < src.Rows; k++ {
			premultiplyAVX2(n, &ring[src.Slots[k]+2*from], &pix[src.Offsets[k]+from], &spreadAlpha)
		}
		weighPremultipliedAVX2(n, &sums[from], &ring[2*from], &src.Slots[0], down, len(src.Weights), bias)
	})
	slideByAlphaAVX2(len(dst), &dst[0], &sums[0], &hidden[0], &b.across[0], taps, &doubts[0], &[2]float32{1 - b.tolerance, 1 + b.tolerance})
}

//go:noescape
func weighOpaqueAVX2(n int, sums *float32, pix *byte, offsets *int, weights *int16, last int)

//go:noescape
func slideOpaqueAVX2(n int, dst *byte, sums, weights *float32, taps int, doubts *byte, slack int)

//go:noescape
func premultiplyAVX2(n int, words, pix *byte, spread *shuffle)

//go:noescape
func weighPremultipliedAVX2(n int, sums *float32, words *byte, offsets *int, weights *int16, taps, bias int)

//go:noescape
func slideByAlphaAVX2(n int, dst *byte, sums *float32, hidden *byte, weights *float32, taps int, doubts *byte, bounds *[2]float32)

func resampleByAlphaVectors(dst []byte, sums []float64, starts []int32, weights []float64, one float64, hidden []byte) int {
	n, taps := whole(len(starts), 4), len(weights)/len(starts)
	if n > 0 {
		last := 4 * int(starts[n-1])
		_, _ = sums[last+4*taps-1], hidden[last+3]
		resampleByAlphaAVX2(n, &dst[0], &sums[0], &starts[0], &weights[0], taps, &hidden[0], &[3]float64{one, 0.5, 255})
	}
	return n
}

//go:noescape
func countAlphaAVX2(n int, rgba *byte, alpha int) int

//go:noescape
func weighByAlphaAVX2(n int, sums *float64, pix *byte, offsets *int, weights *int16, taps, bias int, spread *shuffle)

//go:noescape
func resampleByAlphaAVX2(n int, dst *byte, sums *float64, starts *int32, weights *float64, taps int, hidden *byte, constants *[3]float64)

func visibleAVX2(n int, dst, rgba, instead *byte)
func keepAlphaAVX2(n int, dst, colour, alpha *byte)
func keepAlphaAndHiddenAVX2(n int, dst, colour, rgba *byte)
func overWhiteAVX2(n int, dst, colour, alpha *byte)
