package pixel

import "github.com/penstock-go/penstock/internal/pixel/row"

// alphaBits is the number of fractional bits between the two passes over RGBA. It is the most that lets a
// colour times its alpha fit the 32 bits that the kernels store.
const alphaBits = 14

// weighByAlpha is row.Weigh for RGBA: the sums are of each colour times alpha, and of alpha.
func weighByAlpha(sums []int64, pix []byte, offsets []int, weights []int16, shift int) {
	clear(sums)
	for k, w := range weights {
		if w == 0 {
			continue
		}
		src := pix[offsets[k]:][:len(sums)]
		for x := 0; x+4 <= len(src); x += 4 {
			p, s := src[x:x+4:x+4], sums[x:x+4:x+4]
			a := int64(w) * int64(p[3])
			s[0] += a * int64(p[0])
			s[1] += a * int64(p[1])
			s[2] += a * int64(p[2])
			s[3] += a
		}
	}
	if shift > alphaBits {
		for x := range sums {
			sums[x] >>= shift - alphaBits
		}
	}
}

// resampleByAlpha is row.Resample for the sums of weighByAlpha, whose middle row is given too.
func resampleByAlpha(dst []byte, sums []int64, axis *Axis, middle []byte) {
	shift := alphaBits + axis.Shift
	for x, start := range axis.Start {
		var r, g, b, a int64
		for k, w := range axis.At(x)[:axis.Taps] {
			s := sums[4*(int(start)+k):][:4]
			r, g, b, a = r+int64(w)*s[0], g+int64(w)*s[1], b+int64(w)*s[2], a+int64(w)*s[3]
		}
		out, hidden := dst[4*x:][:4], middle[4*(int(start)+axis.Taps/2):][:4]
		out[0], out[1], out[2] = Unweigh(r, a, hidden[0]), Unweigh(g, a, hidden[1]), Unweigh(b, a, hidden[2])
		out[3] = row.Clamp((a + 1<<(shift-1)) >> shift)
	}
}

// Unweigh returns the colour whose sum, weighted by alpha, is given. Where nothing is visible it is hidden.
func Unweigh(colour, alpha int64, hidden byte) byte {
	if alpha <= 0 {
		return hidden
	}
	return row.Clamp((colour + alpha/2) / alpha)
}
