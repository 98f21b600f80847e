package kernels

import (
	_ "embed"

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
		out := in.Packed()
		dst, src, shape := planeOf(out, 0), planeOf(in, 0), cover(in.Width, divideUp(in.Height, 4))
		twin := rowOp{in: in, out: out, reach: 1, scratch: 3 * (in.Width + 2), row: func(dst []byte, src rows, y int, scratch []byte) {
			var lines [3][]byte
			for k := range lines {
				lines[k], scratch = widen(scratch, src.at(pixel.Reflect(y+k-1, in.Height)), 1, 1, pixel.Reflect)
			}
			row.Sobel(dst, lines[0], lines[1], lines[2])
		}}
		return twin.plan(func(c *gpustage.Call) error {
			return c.Launch(sobelModule.Kernel("sobel"), shape, planes(c, dst.in(c.Out.Ptr), src.in(c.In.Ptr)))
		}), nil
	})
}
