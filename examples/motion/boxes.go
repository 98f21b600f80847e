package main

import (
	"image"
	"math"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/kernels"
)

const (
	mostBoxes = 64
	leastSide = 12 // in pixels of the mask; anything smaller is noise
)

// findBoxes returns a box for each patch of the mask, in the pixels of the frame that the mask was made from.
func findBoxes(mask *frame.Frame) (boxes []kernels.Outline) {
	mask = mask.Clone()
	defer mask.Release()
	for y := range mask.Height {
		for x, moved := range mask.Row(0, y) {
			if moved == 0 {
				continue
			}
			if r := erase(mask, image.Pt(x, y)); max(r.Dx(), r.Dy()) >= leastSide && len(boxes) < mostBoxes {
				left, top := original(mask, r.Min)
				right, bottom := original(mask, r.Max)
				boxes = append(boxes, kernels.Outline{X: left, Y: top, Width: right - left, Height: bottom - top})
			}
		}
	}
	return boxes
}

func original(mask *frame.Frame, p image.Point) (int32, int32) {
	x, y := mask.Origin.Point(float64(p.X), float64(p.Y))
	return int32(math.Round(x)), int32(math.Round(y))
}

// erase clears the patch that start is in, and returns its bounds.
func erase(mask *frame.Frame, start image.Point) (bounds image.Rectangle) {
	for todo := []image.Point{start}; len(todo) > 0; {
		p := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if p.In(image.Rect(0, 0, mask.Width, mask.Height)) && mask.Pix[p.Y*mask.Stride+p.X] != 0 {
			mask.Pix[p.Y*mask.Stride+p.X] = 0
			bounds = bounds.Union(image.Rect(p.X, p.Y, p.X+1, p.Y+1))
			todo = append(todo, image.Pt(p.X-1, p.Y), image.Pt(p.X+1, p.Y), image.Pt(p.X, p.Y-1), image.Pt(p.X, p.Y+1))
		}
	}
	return bounds
}
