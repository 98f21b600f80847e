package kernels

import (
	_ "embed"
	"strconv"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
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
	if size > 7 {
		return medianModule.Kernel("median_any"), cover(dst.rowBytes(), int(dst.height))
	}
	name := "median" + strconv.Itoa(size)
	if dst.channels == 4 {
		name += "_rgba"
	}
	const loaded = 32 // the rows in a Bits
	return medianModule.Kernel(name), dst.strips(size/2, loaded+1-size)
}

func medianRows(in frame.Layout, size int) rowOp {
	w := newWindow(in, size, size, replicate)
	return rowOp{
		in: in, out: in.Packed(), reach: size / 2, scratch: w.size(),
		row: func(dst []byte, src rows, y int, lines []byte) {
			w.gather(lines, src, y)
			w.spans(lines, len(dst), func(from, to int, v visibility) {
				squares := row.Window{Pix: lines[from:], Pitch: w.pitch, Size: size, Channels: w.channels}
				switch v {
				case allVisible:
					row.Median(dst[from:to], squares)
				case someVisible:
					row.VisibleMedian(dst[from:to], squares)
				case noneVisible:
					copy(dst[from:to], src.at(y)[from:])
				}
			})
			keepAlpha(dst, src.at(y), w.channels)
		},
	}
}
