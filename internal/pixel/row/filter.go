package row

import "unsafe"

const (
	// SumBits is the number of fractional bits in the sums between a vertical and a horizontal pass. It
	// leaves room in 16 bits for the overshoot of a cubic or a Lanczos filter.
	SumBits = 6

	// Slack is how many elements Resample may read past the last that has a weight.
	Slack = 16
)

// Weigh is a vertical pass: it adds up the rows that start at the given offsets in pix. The weights, an
// even number, have shift fractional bits.
func Weigh(sums []int16, pix []byte, offsets []int, weights []int16, shift int) {
	checkRows(pix, offsets[:len(weights)], len(sums))
	shift = (shift - SumBits) & 31
	for x := weighVectors(sums, pix, offsets, weights, shift); x < len(sums); x += blockLen {
		var block [blockLen]int32
		for i, v := range addRows(block[:min(blockLen, len(sums)-x)], pix[x:], offsets, weights) {
			sums[x+i] = int16((v + 1<<(shift-1)) >> shift)
		}
	}
}

// Stencil is Weigh for a whole filter at once: it gives (sum + bias) >> shift, clamped. The sum must fit
// 32 bits.
func Stencil(dst, pix []byte, offsets []int, weights []int16, bias int32, shift int) {
	checkRows(pix, offsets[:len(weights)], len(dst))
	for x := stencilVectors(dst, pix, offsets, weights, bias, shift); x < len(dst); x += blockLen {
		var block [blockLen]int32
		for i, v := range addRows(block[:min(blockLen, len(dst)-x)], pix[x:], offsets, weights) {
			dst[x+i] = Clamp((v + bias) >> (shift & 31))
		}
	}
}

// Aligned returns memory from its first whole cache line on. Vectors are stored more quickly there.
func Aligned(memory []byte) []byte { return memory[-uintptr(unsafe.Pointer(&memory[0]))%64:] }

// checkRows makes the bounds checks that assembly does not.
func checkRows(pix []byte, offsets []int, n int) {
	for _, at := range offsets {
		_ = pix[at:][:n]
	}
}

// Working in blocks keeps the accumulators in the cache and bounds checks out of the inner loops.
const blockLen = 256

func addRows(acc []int32, pix []byte, offsets []int, weights []int16) []int32 {
	for k, w := range weights {
		if w != 0 {
			addScaled(acc, pix[offsets[k]:], int32(w))
		}
	}
	return acc
}

func addScaled[T byte | int16](acc []int32, src []T, weight int32) {
	for i, v := range src[:len(acc)] {
		acc[i] += weight * int32(v)
	}
}

// Slide is a horizontal pass with the same weights everywhere: dst[x] comes from sums[x], sums[x+step] and
// so on. The weights, an even number, have shift fractional bits, at most 16.
func Slide(dst []byte, sums []int16, step int, weights []int16, shift int) {
	sums = sums[:len(dst)+(len(weights)-1)*step]
	shift = (shift + SumBits) & 31
	for x := slideVectors(dst, sums, step, weights, shift); x < len(dst); x += blockLen {
		var block [blockLen]int32
		acc := block[:min(blockLen, len(dst)-x)]
		for k, w := range weights {
			if w != 0 {
				addScaled(acc, sums[x+k*step:], int32(w))
			}
		}
		for i, v := range acc {
			dst[x+i] = Clamp((v + 1<<(shift-1)) >> shift)
		}
	}
}

// Resample is a horizontal pass in which pixel x, of up to 3 channels, has its own even number of weights
// for the pixels from starts[x] on. Sums must have Slack elements after the last of those.
func Resample(dst []byte, sums []int16, channels int, starts []int32, weights []int16, shift int) {
	taps := len(weights) / len(starts)
	dst, shift = dst[:len(starts)*channels], (shift+SumBits)&63
	for x := resampleVectors(dst, sums, channels, starts, weights, shift); x < len(starts); x++ {
		for c := range channels {
			acc, at := int64(1)<<(shift-1), int(starts[x])*channels+c
			for _, w := range weights[x*taps:][:taps] {
				acc += int64(w) * int64(sums[at])
				at += channels
			}
			dst[x*channels+c] = Clamp(acc >> shift)
		}
	}
}

// Sobel writes min(255, |gx| + |gy|) for the 3×3 block whose left column is x. The rows are two longer
// than dst.
func Sobel(dst, above, here, below []byte) {
	above, here, below = above[:len(dst)+2], here[:len(dst)+2], below[:len(dst)+2]
	for x := sobelVectors(dst, above, here, below); x < len(dst); x++ {
		falling, rising := int(below[x+2])-int(above[x]), int(above[x+2])-int(below[x])
		gx := falling + rising + 2*(int(here[x+2])-int(here[x]))
		gy := falling - rising + 2*(int(below[x+1])-int(above[x+1]))
		dst[x] = byte(min(max(gx, -gx)+max(gy, -gy), 255))
	}
}

// Least writes the least sample of the row first and of the rows that start at the given offsets in pix. Dst lies apart
// from all those rows.
func Least(dst, first, pix []byte, offsets []int) { pick(dst, first, pix, offsets, 0) }

// Greatest is like [Least], and writes the greatest sample.
func Greatest(dst, first, pix []byte, offsets []int) { pick(dst, first, pix, offsets, 255) }

// pick takes the sample that is the least once the bits of flip are flipped.
func pick(dst, first, pix []byte, offsets []int, flip byte) {
	first = first[:len(dst)]
	checkRows(pix, offsets, len(dst))
	if pickVectors(dst, first, pix, offsets, flip) {
		return
	}
	copy(dst, first)
	for _, at := range offsets {
		for x, v := range pix[at:][:len(dst)] {
			dst[x] = min(dst[x]^flip, v^flip) ^ flip
		}
	}
}

// AmountBits is the number of fractional bits in the amount that [Unsharp] takes.
const AmountBits = 10

// Unsharp turns a blurred row of src into a sharpened one: where the two differ by more than threshold, it adds amount
// times their difference to src. The amount is less than 1<<15.
func Unsharp(blurred, src []byte, amount, threshold int) {
	src = src[:len(blurred)]
	for x := unsharpVectors(blurred, src, amount, threshold); x < len(src); x++ {
		detail := int(src[x]) - int(blurred[x])
		if max(detail, -detail) <= threshold {
			detail = 0
		}
		blurred[x] = Clamp(int(src[x]) + (detail*amount+1<<(AmountBits-1))>>AmountBits)
	}
}

// The fractional bits of a background and of the rate at which it follows. With fewer, a slow rate would stall.
const (
	LevelBits = 16
	RateBits  = 24
)

// Follow sets mask to 255 where src differs from the background by more than threshold, and to 0 elsewhere,
// and counts the first kind. Then it moves the background towards src by the share rate.
func Follow(mask, src []byte, background []int32, threshold, rate int32) int {
	src, background = src[:len(mask)], background[:len(mask)]
	limit := threshold << LevelBits
	x, count := followVectors(mask, src, background, limit, rate)
	for ; x < len(mask); x++ {
		change := int32(src[x])<<LevelBits - background[x]
		differs := (limit - max(change, -change)) >> 31
		background[x] += int32((int64(change)*int64(rate) + 1<<(RateBits-1)) >> RateBits)
		mask[x], count = byte(differs), count-int(differs)
	}
	return count
}
