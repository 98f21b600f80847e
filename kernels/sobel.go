package kernels

import (
	_ "embed"
	"math"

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
		w := newWindow(in, 3, 3, pixel.Reflect)
		plan := rowOp{
			in: in, out: in.Packed(), reach: 1, scratch: w.size(), onGPUAfter: sobelAfter,
			row: func(dst []byte, src rows, y int, lines []byte) {
				w.gather(lines, src, y)
				row.Sobel(dst, lines, lines[w.pitch:], lines[2*w.pitch:])
			},
		}.plan(nil)
		newSobel(in).complete(&plan)
		return plan, nil
	})
}

// smallBlur is the Blur of sobel.cu.
type smallBlur struct {
	radius  int32
	weights [7]int32
}

// set reports whether the kernel can do a blur of these weights.
func (b *smallBlur) set(weights []int16) bool {
	if len(weights) == 0 || len(weights) > len(b.weights) {
		return false
	}
	for k, w := range weights {
		if w != weights[len(weights)-1-k] {
			return false
		}
	}
	b.radius = int32(len(weights) / 2)
	for k, w := range weights {
		b.weights[k] = int32(w)
	}
	return true
}

// task is the Task of sobel.cu.
type task struct{ first, end, blocks int32 }

func newTask(first, end, mostBlocks int) task {
	return task{int32(first), int32(end), int32(min(end-first, mostBlocks))}
}

const tileWidth, tileHeight = 128, 32

// A sobel is what the kernel does: gray if there is one, a blur of any radius from 0, and Sobel.
type sobel struct {
	dst, src     plane
	across, down int // tiles
	blur         smallBlur
	gray         *graying
}

func newSobel(in frame.Layout) *sobel {
	return &sobel{
		dst: planeOf(in.Packed(), 0), src: planeOf(in, 0),
		across: divideUp(in.Width, tileWidth), down: divideUp(in.Height, tileHeight),
	}
}

// sobelAfter lets the kernel do the work of the ops before it too, if it can do them all.
func sobelAfter(plan *gpustage.Plan, before chain) {
	in, gray := before[0].in, before[0].gray
	if gray != nil {
		in, before = before[0].out, before[1:]
	}
	s := newSobel(in)
	s.gray = gray
	if len(before) == 0 || len(before) == 1 && s.blur.set(before[0].blur) {
		s.complete(plan)
	}
}

func (s *sobel) complete(plan *gpustage.Plan) {
	plan.Launch, plan.ReadOnce, plan.WriteOnce = s.launch, s.gray != nil, s.dst.width%16 == 0
}

func (s *sobel) launch(c *gpustage.Call) error {
	if s.gray == nil {
		return s.finish(c, c.In.Ptr, 0)
	}
	between, err := c.Scratch(int(s.gray.pixels))
	if err != nil {
		return err
	}
	gray := s.gray.between(between, c.In.Ptr)
	if c.In.Mapped && c.Out.Mapped && s.down >= 4 && gray.pixels >= leastOverlapped {
		return s.overlap(c, gray)
	}
	if err := gray.launch(c, gray.pieces()); err != nil {
		return err
	}
	return s.finish(c, between, 0)
}

// finish makes the tiles from a row of them on.
func (s *sobel) finish(c *gpustage.Call, src cuda.Ptr, first int) error {
	return s.run(c, src, newTask(first*s.across, s.down*s.across, math.MaxInt), graying{}, task{})
}

func (s *sobel) run(c *gpustage.Call, src cuda.Ptr, tiles task, gray graying, pieces task) error {
	shape := cuda.Shape{Grid: cuda.Dim{X: int(tiles.blocks + pieces.blocks)}, Block: cuda.Dim{X: tileWidth / 16, Y: tileHeight}}
	args := cuda.Value(cuda.Value(planes(c, s.dst.in(c.Out.Ptr), s.src.in(src)), s.blur), tiles)
	return c.Launch(sobelModule.Kernel("sobel"), shape, cuda.Value(cuda.Value(args, gray), pieces))
}

const (
	leastOverlapped = 1 << 20 // with fewer pixels, one more launch costs more than it hides
	// Few blocks work each way while both ways are in use. With all at once, nothing is gained.
	tileBlocks, pieceBlocks = 48, 24
)

// overlap sends the top of the result over the link while the bottom of the source is still coming in.
func (s *sobel) overlap(c *gpustage.Call, gray graying) error {
	top := s.down * 7 / 10 // rows of tiles, whose result is about as large as the rest of an RGB source
	needed := divideUp((top*tileHeight+1+int(s.blur.radius))*int(s.dst.width), grayPiece)
	if err := gray.launch(c, needed); err != nil {
		return err
	}
	if err := s.run(c, gray.dst, newTask(0, top*s.across, tileBlocks), gray, newTask(needed, gray.pieces(), pieceBlocks)); err != nil {
		return err
	}
	return s.finish(c, gray.dst, top)
}
