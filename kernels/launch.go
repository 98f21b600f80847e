package kernels

import (
	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel"
)

// plane is the Plane of plane.cuh. In a plan, pix is an offset within the frame.
type plane struct {
	pix                             cuda.Ptr
	stride, width, height, channels int32
}

// planeOf describes plane i of a layout.
func planeOf(l frame.Layout, i int) plane {
	channels := 2 // in YUYV, each pixel has Y and one of U and V
	if l.Format != frame.YUYV {
		channels, _ = pixel.Grid(l.Format, i)
	}
	return gridOf(l.Plane(i), channels)
}

func gridOf(p frame.Plane, channels int) plane {
	return plane{cuda.Ptr(p.Offset), int32(p.Stride), int32(p.RowBytes / channels), int32(p.Rows), int32(channels)}
}

// in returns the plane as it lies in the frame at base.
func (p plane) in(base cuda.Ptr) plane {
	p.pix += base
	return p
}

func (p plane) rowBytes() int { return int(p.width) * int(p.channels) }

// pixels returns the launch with a thread for each pixel.
func (p plane) pixels() cuda.Shape { return cover(int(p.width), int(p.height)) }

// strips returns the launch whose blocks each make that many rows, with a thread for each of 256 samples
// across. Neighbouring blocks overlap by the pixels that a window of this radius reaches.
func (p plane) strips(radius, rows int) cuda.Shape {
	const threads = 256
	across := divideUp(p.rowBytes(), threads-2*radius*int(p.channels))
	return coverWith(cuda.Dim{X: threads, Y: 1}, across*threads, divideUp(int(p.height), rows))
}

// planes starts the arguments of a launch with what most kernels take first: a result and a source.
func planes(c *gpustage.Call, dst, src plane) *cuda.Args {
	return cuda.Value(cuda.Value(c.Args(), dst), src)
}

// cover returns the launch whose threads cover a rectangle, as thread_x and thread_y of plane.cuh find them.
func cover(width, height int) cuda.Shape { return coverWith(cuda.Dim{X: 64, Y: 4}, width, height) }

func coverWith(block cuda.Dim, width, height int) cuda.Shape {
	const mostY = 65535
	s := cuda.Cover(cuda.Dim{X: width, Y: height}, block)
	s.Grid.Y, s.Grid.Z = min(s.Grid.Y, mostY), divideUp(s.Grid.Y, mostY)
	return s
}

func divideUp(n, by int) int { return (n + by - 1) / by }

func flag(b bool) int32 {
	if b {
		return 1
	}
	return 0
}
