//go:build !purego

package row

// medianVectors does all of a row or nothing. Counting is so much slower that the last step rather overlaps
// the one before it.
func medianVectors(dst []byte, w Window) bool {
	const step = 64
	n := whole(len(dst), step)
	if n == 0 {
		return false
	}
	run := func(from, n int) {
		switch w.Size {
		case 3:
			medianOf9AVX2(n, &dst[from], &w.Pix[from], w.Pitch, w.Channels)
		case 5:
			medianOf25AVX2(n, &dst[from], &w.Pix[from], w.Pitch, w.Channels)
		default:
			medianOfAny(dst[from:][:n], w.Pix[from:], w)
		}
	}
	if run(0, n); n < len(dst) {
		run(len(dst)-step, step)
	}
	return true
}

// medianOfAny lists the samples of a square, because one long loop over them mispredicts less than many
// short ones.
func medianOfAny(dst, pix []byte, w Window) {
	offsets := make([]uint32, 0, 31*31)
	for y := range w.Size {
		for x := range w.Size {
			offsets = append(offsets, uint32(y*w.Pitch+x*w.Channels))
		}
	}
	medianAVX2(len(dst), &dst[0], &pix[0], &offsets[0], len(offsets))
}

//go:noescape
func medianOf9AVX2(n int, dst, pix *byte, pitch, channels int)

//go:noescape
func medianOf25AVX2(n int, dst, pix *byte, pitch, channels int)

//go:noescape
func medianAVX2(n int, dst, pix *byte, offsets *uint32, samples int)
