package kernels

import (
	"cmp"
	_ "embed"
	"fmt"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel"
)

var (
	//go:embed convert.ptx
	convertPTX    string
	convertModule = gpustage.PTX(convertPTX)
)

// Convert gives frames in another format. Alpha goes over white where the result has none.
//
// For a YUV format it takes the options [Matrix] and [Range]. Without them, YUV keeps its own, and all else
// becomes limited range, in BT.709 from 720 lines up and in BT.601 below.
func Convert(to frame.Format, opts ...Option) gpustage.Op {
	o, err := gather(opts, "matrix", "range")
	if !to.IsYUV() && (o.matrix != nil || o.span != nil) {
		err = fmt.Errorf("matrix and range are only for YUV formats, not %v", to)
	}
	op := gpustage.Op{Name: "convert", Module: convertModule, Err: cmp.Or(checkName(to), err)}
	return newOp(op, anyFormat, func(in frame.Layout) (gpustage.Plan, error) {
		out := converted(in, to, o)
		if pixel.SameSamples(out, in) {
			return gpustage.Instead(), nil
		}
		return planConvert(out, in), nil
	})
}

func converted(in frame.Layout, to frame.Format, o options) frame.Layout {
	out := frame.Layout{Format: to, Width: in.Width, Height: in.Height}.Packed()
	switch {
	case !to.IsYUV():
		return out
	case in.Format.IsYUV():
		out.Matrix, out.Range = in.Matrix, in.Range
	case in.Height >= 720:
		out.Matrix = frame.BT709
	}
	out.Matrix, out.Range = *cmp.Or(o.matrix, &out.Matrix), *cmp.Or(o.span, &out.Range)
	return out
}

// Gray gives (9798 R + 19235 G + 3735 B + 16384) >> 15, over white if there is alpha. Of YUV it gives Y in
// full range.
func Gray() gpustage.Op {
	op := Convert(frame.Gray)
	op.Name = "gray"
	return op
}

// Demosaic gives RGB from a sensor's mosaic, by bilinear interpolation. Pattern is one of the Bayer formats,
// for a mosaic that comes as a gray frame, or 0 for the frame's own.
func Demosaic(pattern frame.Format) gpustage.Op {
	op := gpustage.Op{Name: "demosaic", Module: convertModule}
	if pattern != 0 && !pixel.IsBayer(pattern) {
		op.Err = fmt.Errorf("pattern must be bayer_rggb, bayer_bggr, bayer_grbg or bayer_gbrg, got %v", pattern)
	}
	return newOp(op, anyFormat, func(in frame.Layout) (gpustage.Plan, error) {
		switch {
		case in.Format == frame.Gray && pattern == 0:
			return gpustage.Plan{}, fmt.Errorf("a gray frame does not say its pattern; give one, such as %v", frame.BayerRGGB)
		case in.Format != frame.Gray && !pixel.IsBayer(in.Format):
			return gpustage.Plan{}, fmt.Errorf("takes a mosaic in a Bayer or gray frame, got %v", in.Format)
		}
		in.Format = cmp.Or(pattern, in.Format)
		return planConvert(converted(in, frame.RGB, options{}), in), nil
	})
}

func planConvert(out, in frame.Layout) gpustage.Plan {
	converter := pixel.NewConverter(out, in)
	dst, src, shape := pictureOf(out), pictureOf(in), cover(divideUp(in.Width, 2), divideUp(in.Height, 2))
	launch := func(c *gpustage.Call) error {
		args := cuda.Value(cuda.Value(c.Args(), dst.in(c.Out.Ptr)), src.in(c.In.Ptr))
		return c.Launch(convertModule.Kernel("convert"), shape, cuda.Value(args, converter.Transform))
	}
	if converter.ByRows() {
		return planGray(out, in, &converter, launch)
	}
	return gpustage.Plan{Out: gpustage.Frames(out), Launch: launch, Go: func(w *gpustage.Work) error {
		converter.Run(w.Out, w.In, w.Scratch(converter.Scratch()))
		return nil
	}}
}

// planGray gives the commonest first op a twin that fuses, and a kernel that can read host memory.
func planGray(out, in frame.Layout, converter *pixel.Converter, general func(*gpustage.Call) error) gpustage.Plan {
	plan := rowOp{in: in, out: out, scratch: converter.Scratch(), row: func(dst []byte, src rows, y int, scratch []byte) {
		converter.GrayRow(dst, src.at(y), scratch)
	}}.plan(general)

	src, blend, pixels := planeOf(in, 0), converter.Transform[0], in.Width*in.Height
	if src.rowBytes() != int(src.stride) || src.channels != 1 && src.channels != 3 {
		return plan
	}
	if in.Format == frame.BGR {
		blend.Weights[0], blend.Weights[2] = blend.Weights[2], blend.Weights[0]
	}
	shape := cuda.Shape{Grid: cuda.Dim{X: divideUp(pixels, 4096)}, Block: cuda.Dim{X: 256}}
	plan.ReadOnce, plan.WriteOnce = true, true
	plan.Launch = func(c *gpustage.Call) error {
		args := c.Args().Ptr(c.Out.Ptr).Ptr(c.In.Ptr).Int64(int64(pixels)).Int32(src.channels)
		return c.Launch(convertModule.Kernel("gray"), shape, cuda.Value(args, blend))
	}
	return plan
}

// picture is the Picture of convert.cu.
type picture struct {
	planes    [3]plane
	format, _ int32
}

func pictureOf(l frame.Layout) picture {
	p := picture{format: int32(l.Format)}
	for i := range l.Format.Planes() {
		p.planes[i] = planeOf(l, i)
	}
	p.planes[0].width = int32(l.Width) // a row of YUYV is padded to an even width
	return p
}

func (p picture) in(base cuda.Ptr) picture {
	for i := range p.planes {
		p.planes[i].pix += base
	}
	return p
}
