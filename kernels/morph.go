package kernels

import (
	"bytes"
	_ "embed"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

var (
	//go:embed morph.ptx
	morphPTX    string
	morphModule = gpustage.PTX(morphPTX)
)

// Erode gives, for each channel, the least value of each size×size square, so bright areas shrink. The size
// is odd and at most 255.
func Erode(size int) gpustage.Op { return morph("erode", size, row.Min, 255) }

// Dilate gives, for each channel, the greatest value of each size×size square, so bright areas grow. The
// size is odd and at most 255.
func Dilate(size int) gpustage.Op { return morph("dilate", size, row.Max, 0) }

// morph returns the op that picks one value of each square. Every other value is picked before loser.
func morph(name string, size int, pick func(dst, a, b []byte), loser byte) gpustage.Op {
	op := gpustage.Op{Name: name, Module: morphModule, Err: checkWindow(size, maxWindow)}
	return newOp(op, interleaved, func(in frame.Layout) (gpustage.Plan, error) {
		if size == 1 {
			return gpustage.Instead(), nil
		}
		dst, src := planeOf(in.Packed(), 0), planeOf(in, 0)
		pass := func(c *gpustage.Call, to, from plane, vertical bool) error {
			args := cuda.Value(planes(c, to, from), src.in(c.In.Ptr)).Int32(int32(size / 2)).Int32(int32(^loser)).Int32(flag(vertical))
			return c.Launch(morphModule.Kernel("morph"), dst.pixels(), args)
		}
		return morphRows(in, size, pick, loser).plan(func(c *gpustage.Call) error {
			scratch, err := c.Scratch(c.Out.Len)
			if err != nil {
				return err
			}
			if err := pass(c, dst.in(scratch), src.in(c.In.Ptr), true); err != nil {
				return err
			}
			return pass(c, dst.in(c.Out.Ptr), dst.in(scratch), false)
		}), nil
	})
}

func morphRows(in frame.Layout, size int, pick func(dst, a, b []byte), loser byte) rowOp {
	channels, radius := channelsOf(in), size/2
	var losers []byte // which stand in for transparent pixels
	if channels == 4 {
		losers = bytes.Repeat([]byte{loser}, 4*in.Width)
	}
	return rowOp{
		in: in, out: in.Packed(), reach: radius, scratch: (2*in.Width + size) * channels,
		row: func(dst []byte, src rows, y int, scratch []byte) {
			visible, line := scratch[:len(dst)], scratch[len(dst):]
			middle, top := line[radius*channels:][:len(dst)], max(y-radius, 0)
			for j := top; j <= min(y+radius, in.Height-1); j++ {
				next := src.at(j)
				if channels == 4 {
					row.Visible(visible, next, losers)
					next = visible
				}
				if j == top {
					copy(middle, next)
				} else {
					pick(middle, middle, next)
				}
			}
			fillMargins(line, in.Width, channels, radius, replicate)
			// Each step doubles the run of pixels that one of line stands for.
			run := 1
			for ; 2*run < size; run *= 2 {
				pick(line[:(in.Width+size-2*run)*channels], line, line[run*channels:])
			}
			pick(dst, line, line[(size-run)*channels:])
			if channels == 4 {
				row.KeepAlpha(dst, src.at(y))
				row.Visible(dst, dst, src.at(y))
			}
		},
	}
}
