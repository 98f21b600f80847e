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
	//go:embed equalize.ptx
	equalizePTX    string
	equalizeModule = gpustage.PTX(equalizePTX)
)

// Equalize spreads the gray levels of each frame evenly from 0 to 255. In colour, each channel of a pixel
// gains what its gray gains, so hues stay.
func Equalize() gpustage.Op {
	return newOp(gpustage.Op{Name: "equalize", Module: equalizeModule}, interleaved, func(in frame.Layout) (gpustage.Plan, error) {
		e := &equalizer{in: in, blend: pixel.NewTransform(frame.Layout{Format: frame.Gray}, in)[0], channels: channelsOf(in)}
		if in.Format == frame.BGR {
			e.blend.Weights[0], e.blend.Weights[2] = e.blend.Weights[2], e.blend.Weights[0]
		}
		return gpustage.Plan{Out: gpustage.Frames(in.Packed()), Launch: e.launch, Go: e.twin}, nil
	})
}

type equalizer struct {
	in       frame.Layout
	blend    row.Blend // from a pixel to its gray
	channels int
}

func (e *equalizer) launch(c *gpustage.Call) error {
	counts, err := c.Scratch(256*4 + 256)
	if err != nil {
		return err
	}
	if err := c.Stream.Fill32(counts, 0, 256); err != nil {
		return err
	}
	dst, src, levels := planeOf(e.in.Packed(), 0).in(c.Out.Ptr), planeOf(e.in, 0).in(c.In.Ptr), counts.Add(256*4)
	args := cuda.Value(cuda.Value(c.Args().Ptr(counts), src), e.blend)
	if err := c.Launch(equalizeModule.Kernel("histogram"), cover(e.in.Width, divideUp(e.in.Height, 16)), args); err != nil {
		return err
	}
	if err := c.Launch(equalizeModule.Kernel("spread"), cover(1, 1), c.Args().Ptr(levels).Ptr(counts)); err != nil {
		return err
	}
	return c.Launch(equalizeModule.Kernel("relevel"), dst.pixels(), cuda.Value(planes(c, dst, src), e.blend).Ptr(levels))
}

func (e *equalizer) twin(w *gpustage.Work) error {
	dst, src, scratch := rowsOf(w.Out, e.in.Packed()), rowsOf(w.In, e.in), w.Scratch(3*e.in.Width)
	var counts [256]int64
	for y := range e.in.Height {
		line := src.at(y)
		for x, v := range e.grays(line, scratch) {
			if e.channels < 4 || line[4*x+3] > 0 {
				counts[v]++
			}
		}
	}
	levels := spread(&counts)
	for y := range e.in.Height {
		out, line := dst.at(y), src.at(y)
		for x, v := range e.grays(line, scratch) {
			gain := int(levels[v]) - int(v)
			for i := x * e.channels; i < (x+1)*e.channels; i++ {
				out[i] = row.Clamp(int(line[i]) + gain)
			}
		}
		keepAlpha(out, line, e.channels)
	}
	return nil
}

// grays returns the gray of each pixel, whatever its alpha.
func (e *equalizer) grays(line, scratch []byte) []byte {
	n := e.in.Width
	a, b, c := scratch[:n], scratch[n:2*n], scratch[2*n:3*n]
	switch e.channels {
	case 1:
		return line
	case 3:
		row.Split3(a, b, c, line)
	default:
		for x := range a {
			a[x], b[x], c[x] = line[4*x], line[4*x+1], line[4*x+2]
		}
	}
	row.Mix(a, a, b, c, &e.blend)
	return a
}

// spread returns the new level of each old one. The darkest in use becomes 0, and a lone level stays.
func spread(counts *[256]int64) (levels [256]byte) {
	var darkest, total, upTo int64
	for _, n := range counts {
		if darkest == 0 {
			darkest = n
		}
		total += n
	}
	for v, n := range counts {
		upTo += n
		levels[v] = byte(v)
		if rest := total - darkest; rest > 0 {
			levels[v] = row.Clamp(((upTo-darkest)*255 + rest/2) / rest)
		}
	}
	return levels
}
