package kernels

import (
	"unsafe"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

// A window is the rectangle around each pixel that a twin reads. Its lines are copied with margins, so that
// the loops over them meet no border.
type window struct {
	columns, rows    int
	channels, height int   // of the picture
	pitch            int   // the bytes of a line
	starts           []int // of the lines
	fold             func(i, n int) int
}

// newWindow takes the function that says which pixel stands for one outside.
func newWindow(in frame.Layout, columns, rows int, fold func(i, n int) int) *window {
	channels := channelsOf(in)
	w := &window{columns, rows, channels, in.Height, (in.Width + columns/2*2) * channels, nil, fold}
	for k := range rows {
		w.starts = append(w.starts, k*w.pitch)
	}
	return w
}

// size returns the bytes of all lines.
func (w *window) size() int { return w.rows * w.pitch }

// gather copies the lines around row y, and returns them.
func (w *window) gather(lines []byte, src rows, y int) row.Window {
	margin := w.columns / 2
	for k, start := range w.starts {
		copy(lines[start+margin*w.channels:], src.at(w.fold(y+k-w.rows/2, w.height)))
		fillMargins(lines[start:], src.rowBytes/w.channels, w.channels, margin, w.fold)
	}
	return row.Window{Pix: lines, Lines: w.starts, Channels: w.channels}
}

// A descent is what a twin remembers while its window moves down a picture. It lives in the twin's scratch memory.
type descent struct {
	checked, opaqueFrom int // The rows from opaqueFrom up to checked are opaque.
	copied              int // The next row for the twin's ring, if it has one. This may lie outside the picture.
}

const descentBytes = int(unsafe.Sizeof(descent{}))

func carveDescent(scratch []byte) (*descent, []byte) {
	return &gpustage.As[descent](scratch[:descentBytes])[0], scratch[descentBytes:]
}

// enter moves the window to row y. It reports whether all channels can be treated alike there, because the picture has
// no alpha or the window's rows are opaque.
func (d *descent) enter(src *rows, in *frame.Layout, y, radius int) (plain bool) {
	if y == 0 {
		*d = descent{copied: -radius}
	}
	d.copied = max(d.copied, y-radius)
	for ; in.Format == frame.RGBA && d.checked <= min(y+radius, in.Height-1); d.checked++ {
		if !row.Opaque(src.at(d.checked)) {
			d.opaqueFrom = d.checked + 1
		}
	}
	return d.opaqueFrom <= max(y-radius, 0)
}

// visibility says which of the pixels that some windows cover are not fully transparent.
type visibility uint8

const (
	allVisible visibility = iota
	someVisible
	noneVisible
)

// spans cuts the n bytes of a row into parts of one visibility. Transparent pixels need slow code only where
// they meet others, which in most pictures is along an outline or nowhere.
func (w *window) spans(lines row.Window, n int, do func(from, to int, v visibility)) {
	const step = 128
	if v := w.visibility(lines, 0, n); v != someVisible {
		do(0, n, v)
		return
	}
	from, last := 0, w.visibility(lines, 0, min(step, n))
	for x := step; x < n; x += step {
		if v := w.visibility(lines, x, min(x+step, n)); v != last {
			do(from, x, last)
			from, last = x, v
		}
	}
	do(from, n, last)
}

func (w *window) visibility(lines row.Window, from, to int) visibility {
	if w.channels < 4 {
		return allVisible
	}
	pixels, hidden := (to-from)/4+w.columns-1, 0
	for k, start := range lines.Lines {
		hidden += row.CountAlpha(lines.Pix[start+from:][:4*pixels], 0)
		if hidden != 0 && hidden != (k+1)*pixels {
			return someVisible
		}
	}
	if hidden == 0 {
		return allVisible
	}
	return noneVisible
}

// keepAlpha puts the alpha of src, if it has any, into dst.
func keepAlpha(dst, src []byte, channels int) {
	if channels == 4 {
		row.KeepAlpha(dst, src)
	}
}

// fillMargins extends the pixels in the middle of line by margin pixels at each end. Fold says which pixel
// stands for one outside.
func fillMargins[T byte | int16](line []T, width, channels, margin int, fold func(x, width int) int) {
	for i := 1; i <= margin; i++ {
		for _, x := range [...]int{-i, width - 1 + i} {
			copy(line[(margin+x)*channels:][:channels], line[(margin+fold(x, width))*channels:])
		}
	}
}

// replicate folds an index into 0 to n-1 by repeating the edge.
func replicate(i, n int) int { return min(max(i, 0), n-1) }
