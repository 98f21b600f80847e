package row

import "encoding/binary"

// CountAlpha counts the RGBA pixels that have the given alpha.
func CountAlpha(rgba []byte, alpha byte) int {
	x, count := countAlphaVectors(rgba, alpha)
	for x += 3; x < len(rgba); x += 4 {
		if rgba[x] == alpha {
			count++
		}
	}
	return count
}

// Opaque reports whether all RGBA pixels have an alpha of 255.
func Opaque(rgba []byte) bool {
	x, all := opaqueVectors(rgba)
	for x += 3; x < len(rgba); x += 4 {
		all &= rgba[x]
	}
	return all == 255
}

// Visible copies RGBA pixels, taking those that are fully transparent from instead. Dst may be rgba.
func Visible(dst, rgba, instead []byte) {
	rgba, instead = rgba[:len(dst)], instead[:len(dst)]
	for x := visibleVectors(dst, rgba, instead); x < len(dst); x += 4 {
		p := binary.LittleEndian.Uint32(rgba[x:])
		if p>>24 == 0 {
			p = binary.LittleEndian.Uint32(instead[x:])
		}
		binary.LittleEndian.PutUint32(dst[x:], p)
	}
}

// KeepAlpha gives the RGBA pixels of dst the alpha of those of src.
func KeepAlpha(dst, src []byte) {
	src = src[:len(dst)]
	for x := keepAlphaVectors(dst, src) + 3; x < len(dst); x += 4 {
		dst[x] = src[x]
	}
}

// KeepAlphaAndHidden is like [KeepAlpha], and also copies the colours of the pixels of src that are fully transparent.
func KeepAlphaAndHidden(dst, src []byte) {
	src = src[:len(dst)]
	for x := keepAlphaAndHiddenVectors(dst, src); x < len(dst); x += 4 {
		if dst[x+3] = src[x+3]; src[x+3] == 0 {
			copy(dst[x:x+3], src[x:])
		}
	}
}

// OverWhite puts the samples of one colour over white.
func OverWhite(colour, alpha []byte) {
	alpha = alpha[:len(colour)]
	for x := overWhiteVectors(colour, alpha); x < len(colour); x++ {
		a := uint32(alpha[x])
		colour[x] = byte((uint32(colour[x])*a + 255*(255-a) + 127) / 255)
	}
}

// Cover puts each sample of ink over that of dst, as strongly as its own byte of alpha says.
func Cover(dst, ink, alpha []byte) {
	ink, alpha = ink[:len(dst)], alpha[:len(dst)]
	for x := coverVectors(dst, ink, alpha); x < len(dst); x++ {
		a := uint32(alpha[x])
		dst[x] = byte((uint32(ink[x])*a + uint32(dst[x])*(255-a) + 127) / 255)
	}
}

// CoverRGBA is [Cover] for pixels that have an alpha of their own. The ink's fourth samples are 255.
func CoverRGBA(dst, ink, alpha []byte) {
	if Opaque(dst) {
		Cover(dst, ink, alpha)
		return
	}
	for x := 0; x < len(dst); x += 4 {
		if alpha[x] == 0 {
			continue
		}
		// These are the shares of the ink and of what shows through it, out of 255².
		above, below := uint32(alpha[x])*255, uint32(dst[x+3])*uint32(255-alpha[x])
		both := above + below
		for c := x; c < x+3; c++ {
			dst[c] = byte((uint32(ink[c])*above + uint32(dst[c])*below + both/2) / both)
		}
		dst[x+3] = byte((both + 127) / 255)
	}
}

// alphaBits is the number of fractional bits between the two passes over RGBA. It is the most that lets a
// colour times its alpha fit the 32 bits that the kernels store.
const alphaBits = 14

// WeighByAlpha is Weigh for RGBA: the sums are of each colour times alpha, and of alpha.
//
// They are whole numbers, and those of the next pass stay below 2⁵³, so floats hold them exactly. Vector
// code can divide floats, but not integers.
func WeighByAlpha(sums []float64, pix []byte, offsets []int, weights []int16, shift int) {
	checkRows(pix, offsets[:len(weights)], len(sums))
	shift = (shift - alphaBits) & 63
	for x := weighByAlphaVectors(sums, pix, offsets, weights, shift); x < len(sums); x += 4 {
		var r, g, b, a int64
		for k, w := range weights {
			p := (*[4]byte)(pix[offsets[k]+x:])
			share := int64(w) * int64(p[3])
			r, g, b, a = r+share*int64(p[0]), g+share*int64(p[1]), b+share*int64(p[2]), a+share
		}
		*(*[4]float64)(sums[x:]) = [4]float64{float64(r >> shift), float64(g >> shift), float64(b >> shift), float64(a >> shift)}
	}
}

// ResampleByAlpha is Resample for the sums of WeighByAlpha, with any number of whole weights for each pixel.
// Where nothing is visible, pixel x takes the colour of pixel starts[x] of hidden.
func ResampleByAlpha(dst []byte, sums []float64, starts []int32, weights []float64, shift int, hidden []byte) {
	taps, one := len(weights)/len(starts), float64(int64(1)<<(alphaBits+shift))
	dst = dst[:4*len(starts)]
	for x := resampleByAlphaVectors(dst, sums, starts, weights, one, hidden); x < len(starts); x++ {
		var r, g, b, a float64
		start := 4 * int(starts[x])
		for k, w := range weights[x*taps:][:taps] {
			s := (*[4]float64)(sums[start+4*k:])
			r, g, b, a = r+w*s[0], g+w*s[1], b+w*s[2], a+w*s[3]
		}
		unweigh((*[4]byte)(dst[4*x:]), r, g, b, a, one, hidden[start:])
	}
}

// unweigh makes a pixel from sums that are weighted by alpha, and whose weights add up to one. Where nothing
// is visible its colour is hidden's.
func unweigh(dst *[4]byte, r, g, b, a, one float64, hidden []byte) {
	if a > 0 {
		*dst = [4]byte{nearest(r / a), nearest(g / a), nearest(b / a), nearest(a / one)}
	} else {
		*dst = [4]byte{hidden[0], hidden[1], hidden[2], 0}
	}
}

func nearest(v float64) byte { return Clamp(int64(v + 0.5)) }
