package row

// A Window is the squares of Size×Size pixels around the pixels of a row. The first starts at Pix[0], and
// their lines lie Pitch bytes apart.
type Window struct {
	Pix                   []byte
	Pitch, Size, Channels int
}

// Median writes the middle value of each square, for each channel.
func Median(dst []byte, w Window) {
	_ = w.Pix[(w.Size-1)*(w.Pitch+w.Channels)+len(dst)-1]
	switch {
	case medianVectors(dst, w):
	case w.Size == 3:
		medianOf9(dst, w)
	default:
		for c := range w.Channels {
			countMedians(dst, w, c, false)
		}
	}
}

// VisibleMedian is Median for the colours of RGBA, where transparent pixels count as the centre.
func VisibleMedian(dst []byte, w Window) {
	for c := range 3 {
		countMedians(dst, w, c, true)
	}
}

// medianOf9 sorts each column. The median is then the middle one of the greatest low, the middle one of
// the middles, and the least high.
func medianOf9(dst []byte, w Window) {
	above, here, below := w.Pix, w.Pix[w.Pitch:], w.Pix[2*w.Pitch:]
	for c := range w.Channels {
		var low0, low1, mid0, mid1, high0, high1 int
		for x := c; x < len(dst)+2*w.Channels; x += w.Channels {
			p, q, r := int(above[x]), int(here[x]), int(below[x])
			low, mid, high := min(p, q, r), middle(p, q, r), max(p, q, r)
			if at := x - 2*w.Channels; at >= 0 {
				dst[at] = byte(middle(max(low0, low1, low), middle(mid0, mid1, mid), min(high0, high1, high)))
			}
			low0, low1, mid0, mid1, high0, high1 = low1, low, mid1, mid, high1, high
		}
	}
}

func middle(a, b, c int) int { return max(min(a, b), min(max(a, b), c)) }

// A histogram counts the samples of a square that slides, and follows their median.
type histogram struct {
	counts        [256]int32
	median, below int32 // below counts the samples less than median
}

func (h *histogram) add(v byte, n int32) {
	h.counts[v] += n
	h.below += n & ((int32(v) - h.median) >> 31)
}

// settle finds the sample that has rank others before it.
func (h *histogram) settle(rank int32) byte {
	for h.below > rank {
		h.median--
		h.below -= h.counts[h.median]
	}
	for h.below+h.counts[h.median] <= rank {
		h.below += h.counts[h.median]
		h.median++
	}
	return byte(h.median)
}

// countMedians makes channel c of a row.
func countMedians(dst []byte, w Window, c int, byAlpha bool) {
	var (
		h           histogram
		transparent int32
	)
	column := func(x int, n int32) {
		for range w.Size {
			if byAlpha && w.Pix[x+3] == 0 {
				transparent += n
			} else {
				h.add(w.Pix[x+c], n)
			}
			x += w.Pitch
		}
	}
	for x := range w.Size - 1 {
		column(x*w.Channels, 1)
	}
	for x := 0; x < len(dst); x += w.Channels {
		column(x+(w.Size-1)*w.Channels, 1)
		centre := w.Pix[w.Size/2*(w.Pitch+w.Channels)+x+c]
		h.add(centre, transparent)
		dst[x+c] = h.settle(int32(w.Size * w.Size / 2))
		h.add(centre, -transparent)
		column(x, -1)
	}
}
