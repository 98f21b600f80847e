package kernels

import (
	_ "embed"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

var (
	//go:embed sobel.ptx
	sobelPTX    string
	sobelModule = gpustage.PTX(sobelPTX)
)

// Sobel gives the strength of edges: min(255, |gx| + |gy|) of the 3×3 Sobel kernels on gray.
func Sobel() gpustage.Op {
	return newOp(gpustage.Op{Name: "sobel", Module: sobelModule}, grayOnly, func(in frame.Layout) (gpustage.Plan, error) {
		plan := rowOp{
			in: in, out: in.Packed(), reach: 1, scratch: 3 * (in.Width + 2), onGPUAfter: sobelAfter,
			row: func(dst []byte, src rows, y int, scratch []byte) {
				var lines [3][]byte
				for k := range lines {
					lines[k], scratch = widen(scratch, src.at(pixel.Reflect(y+k-1, in.Height)), 1, 1, pixel.Reflect)
				}
				row.Sobel(dst, lines[0], lines[1], lines[2])
			},
		}.plan(nil)
		launchSobel(&plan, in, smallBlur{})
		return plan, nil
	})
}

// smallBlur is the Blur of sobel.cu.
type smallBlur struct {
	radius  int32
	weights [7]int32
}

// sobelAfter lets the kernel do the work of the op before it too, if that is a blur that it can do.
func sobelAfter(plan *gpustage.Plan, before rowOp) {
	blur := smallBlur{radius: int32(len(before.blur) / 2)}
	if len(before.blur) == 0 || len(before.blur) > len(blur.weights) {
		return
	}
	for k, w := range before.blur {
		if w != before.blur[len(before.blur)-1-k] {
			return
		}
		blur.weights[k] = int32(w)
	}
	launchSobel(plan, before.in, blur)
}

func launchSobel(plan *gpustage.Plan, in frame.Layout, blur smallBlur) {
	dst, src := planeOf(in.Packed(), 0), planeOf(in, 0)
	shape := coverWith(cuda.Dim{X: 8, Y: 32}, divideUp(in.Width, 16), in.Height)
	plan.WriteOnce = in.Width%16 == 0
	plan.Launch = func(c *gpustage.Call) error {
		return c.Launch(sobelModule.Kernel("sobel"), shape, cuda.Value(planes(c, dst.in(c.Out.Ptr), src.in(c.In.Ptr)), blur))
	}
}
