//go:build !purego

package row

import "unsafe"

// medianStep is the bytes that the assembly takes at a time, at most.
const medianStep = 64

// inStrips covers a row of at least medianStep bytes with strips of whole steps, each no longer than most. Counting is so
// much slower than assembly that the last strip rather overlaps the one before it.
func inStrips(length, most int, run func(from, n int)) {
	for from := 0; from < length; {
		from = min(from, length-medianStep)
		n := min(length-from, most) &^ (medianStep - 1)
		run(from, n)
		from += n
	}
}

// medianVectors does all of a row or nothing.
func medianVectors(dst []byte, w Window, scratch []byte) bool {
	if whole(len(dst), medianStep) == 0 {
		return false
	}
	switch len(w.Lines) {
	case 3:
		// A store that crosses two cache lines is slow, so all steps but the first and the last are aligned.
		run := func(from, n int) { medianOf9AVX2(n, &dst[from], &w.Pix[from], &w.Lines[0], w.Channels) }
		skip := 1 + int(^uintptr(unsafe.Pointer(&dst[0]))%32)
		run(0, 32)
		inSteps(len(dst)-skip, 32, func(from, n int) { run(skip+from, n) })
	case 5:
		medianOf25(dst, w, scratch)
	default:
		medianOfAny(dst, w.Pix, w.Lines, w.Channels)
	}
	return true
}

const (
	sortedStrip = 960 // the bytes of a row that medianOf25 takes at a time
	sortedPitch = sortedStrip + 64
)

// medianOf25 sorts each column once, and then each pair of neighbouring columns, since several squares share them. A
// square is two such pairs and one column. The scratch memory has a line for each of the 5 ranks of a column, and then one
// for each of the 10 ranks of a pair.
func medianOf25(dst []byte, w Window, scratch []byte) {
	sorted := Aligned(scratch)[:(5+10)*sortedPitch]
	inStrips(len(dst), sortedStrip, func(from, n int) {
		inSteps(n+4*w.Channels, 32, func(at, n int) { sortColumnsAVX2(n, &sorted[at], &w.Pix[from+at], &w.Lines[0]) })
		mergeColumnsAVX2(n+32, &sorted[0], w.Channels)
		medianOf25AVX2(n, &dst[from], &sorted[0], w.Channels)
	})
}

// medianOfAny lists the samples of a square, whose columns are step bytes apart. One long loop over them mispredicts
// less than many short ones.
func medianOfAny(dst, pix []byte, lines []int, step int) {
	offsets := make([]int, 0, 31*31)
	for _, line := range lines {
		for x := range lines {
			offsets = append(offsets, line+x*step)
		}
	}
	inStrips(len(dst), len(dst), func(from, n int) { medianAVX2(n, &dst[from], &pix[from], &offsets[0], len(offsets)) })
}

// visibleMedianVectors does all of a row or nothing.
func visibleMedianVectors(dst []byte, w Window, scratch []byte) bool {
	if whole(len(dst), medianStep) == 0 {
		return false
	}
	switch len(w.Lines) {
	case 3:
		inSteps(len(dst), 32, func(from, n int) { visibleMedianOf9AVX2(n, &dst[from], &w.Pix[from], &w.Lines[0]) })
	case 5:
		visibleMedianOf25(dst, w, scratch)
	default:
		visibleMedianOfAny(dst, w, scratch)
	}
	return true
}

// visibleMedianOf25 is like medianOf25, but its squares share no columns, because each puts its own centre in place of
// what is transparent. So the five columns of a strip lie one after the other in the sorted lines.
func visibleMedianOf25(dst []byte, w Window, scratch []byte) {
	const strip = sortedStrip / 5
	sorted := Aligned(scratch)[:(5+10)*sortedPitch]
	inStrips(len(dst), strip, func(from, n int) {
		centres := &w.Pix[w.Lines[2]+2*4+from]
		for x := range 5 {
			sortVisibleColumnsAVX2(n, &sorted[x*strip], &w.Pix[from+4*x], &w.Lines[0], centres)
		}
		mergeColumnsAVX2(n, &sorted[0], strip)
		mergeColumnsAVX2(n, &sorted[2*strip], strip)
		medianOf25AVX2(n, &dst[from], &sorted[0], strip)
	})
}

// visibleMedianOfAny copies each place of the squares to a line of its own, with the centre for what is transparent.
func visibleMedianOfAny(dst []byte, w Window, scratch []byte) {
	size := len(w.Lines)
	offsets := make([]int, size*size, 31*31)
	for i := range offsets {
		offsets[i] = i * visibleStrip
	}
	inStrips(len(dst), visibleStrip, func(from, n int) {
		centres := &w.Pix[w.Lines[size/2]+size/2*4+from]
		for y, line := range w.Lines {
			for x := range size {
				visibleAVX2(n, &scratch[offsets[y*size+x]], &w.Pix[line+4*x+from], centres)
			}
		}
		medianAVX2(n, &dst[from], &scratch[0], &offsets[0], len(offsets))
	})
}

//go:noescape
func visibleMedianOf9AVX2(n int, dst, pix *byte, lines *int)

//go:noescape
func sortVisibleColumnsAVX2(n int, sorted, pix *byte, lines *int, centres *byte)

//go:noescape
func medianOf9AVX2(n int, dst, pix *byte, lines *int, step int)

//go:noescape
func sortColumnsAVX2(n int, sorted, pix *byte, lines *int)

//go:noescape
func mergeColumnsAVX2(n int, sorted *byte, step int)

//go:noescape
func medianOf25AVX2(n int, dst, sorted *byte, step int)

//go:noescape
func medianAVX2(n int, dst, pix *byte, offsets *int, samples int)
