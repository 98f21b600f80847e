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
		if w.Size == 3 {
			medianOfNineAVX2(n, &dst[from], &w.Pix[from], w.Pitch, w.Channels)
		} else {
			medianAVX2(n, &dst[from], &w.Pix[from], w.Pitch, w.Channels, w.Size, w.Size*w.Size/2, 255/w.Size)
		}
	}
	if run(0, n); n < len(dst) {
		run(len(dst)-step, step)
	}
	return true
}

//go:noescape
func medianOfNineAVX2(n int, dst, pix *byte, pitch, channels int)

//go:noescape
func medianAVX2(n int, dst, pix *byte, pitch, channels, size, rank, lines int)
