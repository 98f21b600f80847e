package row

// Clamp returns the byte nearest to v.
func Clamp[T int | int32 | int64](v T) byte { return byte(min(max(v, 0), 255)) }

// A Blend makes one sample from three: (Weights·samples + Bias) >> Shift, clamped. The weights fit 16
// bits. Kernels take it as it lies in memory.
type Blend struct {
	Weights     [3]int32
	Bias, Shift int32
}

// Passes reports whether the blend gives sample i unchanged.
func (b *Blend) Passes(i int) bool {
	same := Blend{Bias: 1 << (b.Shift - 1), Shift: b.Shift}
	same.Weights[i] = 1 << b.Shift
	return *b == same
}

// Mix blends three rows.
func Mix(dst, a, b, c []byte, blend *Blend) {
	a, b, c = a[:len(dst)], b[:len(dst)], c[:len(dst)]
	wa, wb, wc, bias, shift := blend.Weights[0], blend.Weights[1], blend.Weights[2], blend.Bias, blend.Shift&31
	for x := mixVectors(dst, a, b, c, blend); x < len(dst); x++ {
		dst[x] = Clamp((wa*int32(a[x]) + wb*int32(b[x]) + wc*int32(c[x]) + bias) >> shift)
	}
}

// Split3 separates three interleaved channels.
func Split3(a, b, c, src []byte) {
	b, c, src = b[:len(a)], c[:len(a)], src[:3*len(a)]
	for x := split3Vectors(a, b, c, src); x < len(a); x++ {
		p := src[3*x : 3*x+3 : 3*x+3]
		a[x], b[x], c[x] = p[0], p[1], p[2]
	}
}

// Merge3 interleaves three channels.
func Merge3(dst, a, b, c []byte) {
	n := len(dst) / 3
	a, b, c = a[:n], b[:n], c[:n]
	for x := merge3Vectors(dst, a, b, c); x < n; x++ {
		p := dst[3*x : 3*x+3 : 3*x+3]
		p[0], p[1], p[2] = a[x], b[x], c[x]
	}
}

// Split2 separates two interleaved channels.
func Split2(a, b, src []byte) {
	b, src = b[:len(a)], src[:2*len(a)]
	for x := split2Vectors(a, b, src); x < len(a); x++ {
		a[x], b[x] = src[2*x], src[2*x+1]
	}
}

// Merge2 interleaves two channels.
func Merge2(dst, a, b []byte) {
	n := len(dst) / 2
	a, b = a[:n], b[:n]
	for x := merge2Vectors(dst, a, b); x < n; x++ {
		dst[2*x], dst[2*x+1] = a[x], b[x]
	}
}

// Split4 separates four interleaved channels. Vectors do so in two rounds, with scratch as long as src.
func Split4(a, b, c, d, src, scratch []byte) {
	n := len(a)
	b, c, d, src = b[:n], c[:n], d[:n], src[:4*n]
	even, odd := scratch[:2*n], scratch[2*n:4*n]
	split2Vectors(even, odd, src)
	split2Vectors(a, c, even)
	for x := split2Vectors(b, d, odd); x < n; x++ {
		p := src[4*x : 4*x+4 : 4*x+4]
		a[x], b[x], c[x], d[x] = p[0], p[1], p[2], p[3]
	}
}

// Merge4 interleaves four channels. Vectors do so in two rounds, with scratch as long as dst.
func Merge4(dst, a, b, c, d, scratch []byte) {
	n := len(dst) / 4
	a, b, c, d = a[:n], b[:n], c[:n], d[:n]
	even, odd := scratch[:2*n], scratch[2*n:4*n]
	merge2Vectors(even, a, c)
	x := merge2Vectors(odd, b, d)
	merge2Vectors(dst, even[:2*x], odd)
	for ; x < n; x++ {
		p := dst[4*x : 4*x+4 : 4*x+4]
		p[0], p[1], p[2], p[3] = a[x], b[x], c[x], d[x]
	}
}

// Double repeats each sample, for as many as dst holds.
func Double(dst, src []byte) {
	Merge2(dst, src, src)
	if len(dst)%2 == 1 {
		dst[len(dst)-1] = src[len(dst)/2]
	}
}

// Halve takes the mean of each 2×2 block of two rows. The last sample of an odd row counts twice.
func Halve(dst, above, below []byte) {
	below = below[:len(above)]
	for x := halveVectors(dst[:len(above)/2], above, below); x < len(dst); x++ {
		l, r := 2*x, min(2*x+1, len(above)-1)
		dst[x] = byte((int(above[l]) + int(above[r]) + int(below[l]) + int(below[r]) + 2) >> 2)
	}
}

// Demosaic makes the three colours of the pixel below and right of each of above, whose rows are two longer
// than own. Own is the colour that shares the row with green, in the columns of the given parity. Each missing
// sample is the mean of its nearest two or four neighbours of that colour.
func Demosaic(own, green, other, above, here, below []byte, parity int) {
	n := len(own)
	green, other, above, here, below = green[:n], other[:n], above[:n+2], here[:n+2], below[:n+2]
	for x := demosaicVectors(own, green, other, above, here, below, parity); x < n; x++ {
		across, down := int(here[x])+int(here[x+2]), int(above[x+1])+int(below[x+1])
		if x%2 == parity {
			corners := int(above[x]) + int(above[x+2]) + int(below[x]) + int(below[x+2])
			own[x], green[x], other[x] = here[x+1], byte((across+down+2)>>2), byte((corners+2)>>2)
		} else {
			own[x], green[x], other[x] = byte((across+1)>>1), here[x+1], byte((down+1)>>1)
		}
	}
}

// Lookup replaces each sample by its entry in a table.
func Lookup(dst, src []byte, table *[256]byte) {
	src = src[:len(dst)]
	for ; len(dst) >= 8 && len(src) >= 8; dst, src = dst[8:], src[8:] {
		dst[0], dst[1], dst[2], dst[3] = table[src[0]], table[src[1]], table[src[2]], table[src[3]]
		dst[4], dst[5], dst[6], dst[7] = table[src[4]], table[src[5]], table[src[6]], table[src[7]]
	}
	for x, v := range src {
		dst[x] = table[v]
	}
}
