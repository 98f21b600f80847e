package kernels

import (
	_ "embed"
	"strconv"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

var (
	//go:embed median.ptx
	medianPTX    string
	medianModule = gpustage.PTX(medianPTX)
)

// Median gives, for each channel, the middle value of each size×size square. The size is odd and at most 31.
func Median(size int) gpustage.Op {
	op := gpustage.Op{Name: "median", Module: medianModule, Err: checkWindow(size, maxStencil)}
	return newOp(op, interleaved, func(in frame.Layout) (gpustage.Plan, error) {
		if size == 1 {
			return gpustage.Instead(), nil
		}
		dst, src := planeOf(in.Packed(), 0), planeOf(in, 0)
		kernel, shape := medianKernel(dst, size)
		return medianRows(in, size).plan(func(c *gpustage.Call) error {
			args := planes(c, dst.in(c.Out.Ptr), src.in(c.In.Ptr)).Int32(int32(size))
			return c.Launch(kernel, shape, args)
		}), nil
	})
}

func medianKernel(dst plane, size int) (gpustage.Kernel, cuda.Shape) {
	if size > 15 {
		return medianModule.Kernel("median_any"), cover(dst.rowBytes(), int(dst.height))
	}
	name := "median" + strconv.Itoa(size)
	if dst.channels == 4 && size <= 7 {
		name += "_rgba"
	}
	const loaded = 32 // the rows in a Bits
	return medianModule.Kernel(name), dst.strips(size/2, loaded+1-size)
}

// medianRows reads the squares straight from the picture, except at the ends of a row. For those it keeps the two ends
// of the latest rows side by side in a ring, as a narrow picture with margins.
func medianRows(in frame.Layout, size int) rowOp {
	radius, channels, narrow := size/2, channelsOf(in), in
	narrow.Width = min(in.Width, max(4*radius, 64/channels+2)&^1) // Vector code needs 64 bytes.
	if in.Width < 2*narrow.Width {
		narrow.Width = in.Width
	}
	w := newWindow(narrow, size, size, replicate)
	margin, narrowBytes, half := radius*channels, narrow.Width*channels, narrow.Width/2*channels
	return rowOp{
		in: in, out: in.Packed(), reach: radius, scratch: descentBytes + 8*size + w.size() + narrowBytes + row.MedianScratch(size),
		row: func(dst []byte, src rows, y int, scratch []byte) {
			state, scratch := carveDescent(scratch)
			starts, scratch := pixel.Carve[int](scratch, size)
			plain := state.enter(&src, &in, y, radius)
			for k := range starts {
				starts[k] = src.offset(replicate(y+k-radius, in.Height))
			}
			squares := row.Window{Pix: src.pix, Lines: starts, Channels: channels}
			if plain && size == 3 && in.Width >= 3 {
				row.MedianOfRows(dst, squares)
				return
			}
			ring, ends, scratch := scratch[:w.size()], scratch[w.size():][:narrowBytes], scratch[w.size()+narrowBytes:]
			if narrow.Width < in.Width {
				w.medians(dst[margin:len(dst)-margin], squares, plain, scratch)
			}
			for ; state.copied <= y+radius; state.copied++ {
				line, next := ring[w.starts[(state.copied+radius)%size]:], src.at(replicate(state.copied, in.Height))
				copy(line[margin:], next[:half])
				copy(line[margin+half:], next[len(next)-narrowBytes+half:])
				fillMargins(line, narrow.Width, channels, radius, replicate)
			}
			for k := range starts {
				starts[k] = w.starts[(y+k)%size]
			}
			w.medians(ends, row.Window{Pix: ring, Lines: starts, Channels: channels}, plain, scratch)
			if narrow.Width == in.Width {
				copy(dst, ends)
				return
			}
			copy(dst, ends[:margin])
			copy(dst[len(dst)-margin:], ends[narrowBytes-margin:])
		},
	}
}

// medians makes a part of a row. Plain says that the squares have no alpha, or are opaque.
func (w *window) medians(dst []byte, squares row.Window, plain bool, scratch []byte) {
	if plain {
		row.Median(dst, squares, scratch)
		return
	}
	centres := squares.Pix[squares.Lines[w.rows/2]+w.columns/2*4:]
	if w.rows == 3 { // Looking for transparent pixels would take longer than it saves.
		row.VisibleMedian(dst, squares, scratch)
		row.KeepAlpha(dst, centres)
		return
	}
	w.spans(squares, len(dst), func(from, to int, v visibility) {
		part := squares
		part.Pix = squares.Pix[from:]
		switch v {
		case allVisible:
			row.Median(dst[from:to], part, scratch)
		case someVisible:
			row.VisibleMedian(dst[from:to], part, scratch)
		case noneVisible:
			copy(dst[from:to], centres[from:])
		}
	})
	row.KeepAlpha(dst, centres)
}
