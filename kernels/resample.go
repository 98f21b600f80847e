package kernels

import (
	_ "embed"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel"
)

var (
	//go:embed resample.ptx
	resamplePTX    string
	resampleModule = gpustage.PTX(resamplePTX)
)

// planResample is the plan of any op that is a weighted sum down each column and then along each row.
func planResample(out frame.Layout, resizer pixel.Resizer) gpustage.Plan {
	plan := gpustage.Plan{Out: gpustage.Frames(out)}
	for _, r := range resizer {
		plan.Tables = append(plan.Tables, gpustage.Bytes(r.X.Start), byTap(&r.X), gpustage.Bytes(r.Y.Start), byTap(&r.Y))
	}
	plan.Launch = func(c *gpustage.Call) error {
		for i := range resizer {
			if err := launchResample(c, &resizer[i], 4*i); err != nil {
				return err
			}
		}
		return nil
	}
	plan.Go = func(w *gpustage.Work) error {
		resizer.Run(w.Out, w.In, w.Scratch(resizer.Scratch()))
		return nil
	}
	return plan
}

// axis is the Axis of resample.cu.
type axis struct {
	start, weights cuda.Ptr
	count          int64
	taps, shift    int32
}

// byTap returns the weights in the order that the kernels read them.
func byTap(a *pixel.Axis) []byte {
	weights := make([]int16, a.Taps*len(a.Start))
	for i := range a.Start {
		for k, w := range a.At(i)[:a.Taps] {
			weights[k*len(a.Start)+i] = w
		}
	}
	return gpustage.Bytes(weights)
}

func axisOf(c *gpustage.Call, a *pixel.Axis, table int) axis {
	return axis{c.Table(table), c.Table(table + 1), int64(len(a.Start)), int32(a.Taps), int32(a.Shift)}
}

func launchResample(c *gpustage.Call, r *pixel.Resampler, table int) error {
	dst, src := gridOf(r.Dst, r.Channels).in(c.Out.Ptr), gridOf(r.Src, r.Channels).in(c.In.Ptr)
	across, down := axisOf(c, &r.X, table), axisOf(c, &r.Y, table+2)

	quads, quadBytes := divideUp(r.Src.RowBytes, 4), 8
	if r.Channels == 4 {
		quadBytes = 16
	}
	scratch, err := c.Scratch(quads * quadBytes * r.Dst.Rows)
	if err != nil {
		return err
	}
	sums := plane{pix: scratch, stride: int32(quads * quadBytes), height: dst.height}
	if err := c.Launch(resampleModule.Kernel("weigh"), cover(quads, r.Dst.Rows), cuda.Value(planes(c, sums, src), down)); err != nil {
		return err
	}
	args := cuda.Value(planes(c, dst, sums), across)
	kernel, shape := "resample", cover(int(dst.width), divideUp(r.Dst.Rows, 4))
	switch {
	case r.Channels == 4:
		kernel, shape, args = "resample_rgba", dst.pixels(), cuda.Value(cuda.Value(args, src), down)
	case r.X.Shift > 16:
		kernel = "resample_long"
	}
	return c.Launch(resampleModule.Kernel(kernel), shape, args)
}
