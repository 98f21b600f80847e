//go:build !purego

package row

import "golang.org/x/sys/cpu"

// useVectors is a variable so that tests can compare the two versions.
var useVectors = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// whole returns how much of a row the assembly takes, in steps of width.
func whole(n, width int) int {
	if !useVectors {
		return 0
	}
	return n &^ (width - 1)
}

// inSteps has assembly do all of a row that is at least one of its steps long. The last step overlaps the one
// before it, so the result must not be one of the sources.
func inSteps(length, step int, run func(from, n int)) {
	if run(0, length&^(step-1)); length&(step-1) != 0 {
		run(length-step, step)
	}
}

// shuffle lists, for each byte of a result, the byte that goes there. The top bit gives a zero.
type shuffle [16]byte

const zero = 0x80

// splitting[i][j] picks from the j-th 16 bytes of 16 pixels those of channel i; merging[j][i] undoes it.
var splitting, merging = func() (split, merge [3][3]shuffle) {
	for n := range 3 * 3 * 16 {
		split[n/48][n/16%3][n%16], merge[n/48][n/16%3][n%16] = zero, zero
	}
	for at := range byte(48) {
		split[at%3][at/16][at/3], merge[at/16][at%3][at%16] = at%16, at/3
	}
	return split, merge
}()

// resampling[channels] holds two shuffles: one puts each channel of two 16-bit pixels side by side, and one
// closes the gaps between four results that were padded to four channels.
var resampling = func() (s [5][2]shuffle) {
	for channels := byte(1); channels <= 4; channels++ {
		for at := range byte(16) {
			s[channels][0][at] = 2*(at/4+at/2%2*channels) + at%2
			s[channels][1][at] = at/channels*4 + at%channels
		}
	}
	return s
}()

func mixVectors(dst, a, b, c []byte, blend *Blend) int {
	n := whole(len(dst), 32)
	if n > 0 {
		mixAVX2(n, &dst[0], &a[0], &b[0], &c[0], blend)
	}
	return n
}

func split3Vectors(a, b, c, src []byte) int {
	n := whole(len(a), 32)
	if n > 0 {
		split3AVX2(n, &a[0], &b[0], &c[0], &src[0], &splitting)
	}
	return n
}

func merge3Vectors(dst, a, b, c []byte) int {
	n := whole(len(a), 32)
	if n > 0 {
		merge3AVX2(n, &a[0], &b[0], &c[0], &dst[0], &merging)
	}
	return n
}

func weighVectors(sums []int16, pix []byte, offsets []int, weights []int16, shift int) int {
	n := whole(len(sums), 32)
	if n > 0 {
		weighAVX2(n, &sums[0], &pix[0], &offsets[0], &weights[0], len(weights)/2, shift)
	}
	return n
}

func stencilVectors(dst, pix []byte, offsets []int, weights []int16, bias int32, shift int) int {
	n := whole(len(dst), 32)
	if n > 0 {
		stencilAVX2(n, &dst[0], &pix[0], &offsets[0], &weights[0], len(weights)/2, shift, int(bias))
	}
	return n
}

func slideVectors(dst []byte, sums []int16, step int, weights []int16, shift int) int {
	n := whole(len(dst), 32)
	if n > 0 {
		slideAVX2(n, &dst[0], &sums[0], step, &weights[0], len(weights)/2, shift)
	}
	return n
}

func resampleVectors(dst []byte, sums []int16, channels int, starts []int32, weights []int16, shift int) int {
	if n := whole(len(starts), 8); n > 0 && channels == 1 && len(weights) == 4*len(starts) && shift <= 16+SumBits {
		_ = sums[starts[n-1]+3]
		resampleFourAVX2(n, &dst[0], &sums[0], &starts[0], &weights[0], shift)
		return n
	}
	// Each step stores 16 bytes, whatever the channels, and adds up in 32 bits.
	n, taps := whole(max(len(dst)-16, 0)/channels, 4), len(weights)/len(starts)
	if n == 0 || shift > 16+SumBits {
		return 0
	}
	_ = sums[(int(starts[n-1])+taps)*channels+8]
	resampleAVX2(n, &dst[0], &sums[0], channels, &starts[0], &weights[0], taps/2, shift, &resampling[channels])
	return n
}

func sobelVectors(dst, above, here, below []byte) int {
	n := whole(len(dst), 16)
	if n > 0 {
		sobelAVX2(n, &dst[0], &above[0], &here[0], &below[0])
	}
	return n
}

func pickVectors(dst, first, pix []byte, offsets []int, flip byte) bool {
	if whole(len(dst), 128) == 0 || len(offsets) == 0 {
		return false
	}
	inSteps(len(dst), 128, func(from, n int) {
		if flip == 0 {
			leastAVX2(n, &dst[from], &first[from], &pix[from], &offsets[0], len(offsets))
		} else {
			greatestAVX2(n, &dst[from], &first[from], &pix[from], &offsets[0], len(offsets))
		}
	})
	return true
}

func unsharpVectors(blurred, src []byte, amount, threshold int) int {
	n := whole(len(blurred), 32)
	if n > 0 {
		unsharpAVX2(n, &blurred[0], &src[0], amount, threshold)
	}
	return n
}

func coverVectors(dst, ink, alpha []byte) int { return threeRows(coverAVX2, len(dst), dst, ink, alpha) }

func demosaicVectors(own, green, other, above, here, below []byte, parity int) int {
	n := whole(len(own), 32)
	if n > 0 {
		demosaicAVX2(n, &own[0], &green[0], &other[0], &above[0], &here[0], &below[0], 0xFF<<(8*parity))
	}
	return n
}

func followVectors(mask, src []byte, background []int32, limit, rate int32) (n, count int) {
	if n = whole(len(mask), 8); n > 0 {
		count = followAVX2(n, &mask[0], &src[0], &background[0], limit, rate)
	}
	return n, count
}

// threeRows runs assembly that takes n steps of 32 over three rows.
func threeRows(asm func(n int, a, b, c *byte), n int, a, b, c []byte) int {
	if n = whole(n, 32); n > 0 {
		asm(n, &a[0], &b[0], &c[0])
	}
	return n
}

func split2Vectors(a, b, src []byte) int { return threeRows(split2AVX2, len(a), a, b, src) }
func merge2Vectors(dst, a, b []byte) int { return threeRows(merge2AVX2, len(a), dst, a, b) }
func halveVectors(dst, a, b []byte) int  { return threeRows(halveAVX2, len(dst), dst, a, b) }

//go:noescape
func mixAVX2(n int, dst, a, b, c *byte, blend *Blend)

//go:noescape
func split3AVX2(n int, a, b, c, packed *byte, shuffles *[3][3]shuffle)

//go:noescape
func merge3AVX2(n int, a, b, c, packed *byte, shuffles *[3][3]shuffle)

//go:noescape
func weighAVX2(n int, sums *int16, pix *byte, offsets *int, weights *int16, pairs, shift int)

//go:noescape
func stencilAVX2(n int, dst, pix *byte, offsets *int, weights *int16, pairs, shift, bias int)

//go:noescape
func slideAVX2(n int, dst *byte, sums *int16, step int, weights *int16, pairs, shift int)

//go:noescape
func resampleFourAVX2(n int, dst *byte, sums *int16, starts *int32, weights *int16, shift int)

//go:noescape
func resampleAVX2(n int, dst *byte, sums *int16, channels int, starts *int32, weights *int16, pairs, shift int, shuffles *[2]shuffle)

//go:noescape
func sobelAVX2(n int, dst, above, here, below *byte)

//go:noescape
func demosaicAVX2(n int, own, green, other, above, here, below *byte, columns int)

//go:noescape
func followAVX2(n int, mask, src *byte, background *int32, limit, rate int32) int

func split2AVX2(n int, a, b, src *byte)
func merge2AVX2(n int, dst, a, b *byte)
func halveAVX2(n int, dst, a, b *byte)
func coverAVX2(n int, dst, ink, alpha *byte)

//go:noescape
func leastAVX2(n int, dst, first, pix *byte, offsets *int, rows int)

//go:noescape
func greatestAVX2(n int, dst, first, pix *byte, offsets *int, rows int)

//go:noescape
func unsharpAVX2(n int, blurred, src *byte, amount, threshold int)
