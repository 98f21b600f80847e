package kernels

import (
	_ "embed"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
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
		e := &equalizer{in: in, blend: grayBlend(in), channels: channelsOf(in)}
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

// gain adds to a sample the new gray of its pixel, less the old.
var gain = row.Blend{Weights: [3]int32{1, 1, -1}}

func (e *equalizer) twin(w *gpustage.Work) error {
	n := e.in.Width
	dst, src, scratch := rowsOf(w.Out, e.in.Packed()), rowsOf(w.In, e.in), w.Scratch(9*n)
	var s planarRow
	for i := range s.channels {
		s.channels[i] = scratch[i*n:][:n]
	}
	s.gray, s.spare = scratch[4*n:][:n], scratch[5*n:]
	levels := spread(e.count(src, &s))
	for y := range e.in.Height {
		out, gray, level := dst.at(y), e.grays(src.at(y), &s), s.spare[:n]
		if e.channels == 1 {
			row.Lookup(out, gray, &levels)
			continue
		}
		row.Lookup(level, gray, &levels)
		for _, colour := range s.channels[:3] {
			row.Mix(colour, colour, level, gray, &gain)
		}
		if c := &s.channels; e.channels == 3 {
			row.Merge3(out, c[0], c[1], c[2])
		} else {
			row.Merge4(out, c[0], c[1], c[2], c[3], s.spare)
		}
	}
	return nil
}

// planarRow is the memory in which a row of colour is taken apart.
type planarRow struct {
	channels    [4][]byte
	gray, spare []byte
}

// count returns how many visible pixels have each gray.
func (e *equalizer) count(src rows, s *planarRow) (total [256]int64) {
	// Neighbours are often equal, and would wait for each other at one counter.
	var counts [4][256]int64
	for y := range e.in.Height {
		gray := e.grays(src.at(y), s)
		if e.channels == 4 && row.CountAlpha(src.at(y), 0) > 0 {
			for x, v := range gray {
				counts[x&3][v] += int64(flag(s.channels[3][x] > 0))
			}
			continue
		}
		for ; len(gray) >= 4; gray = gray[4:] {
			counts[0][gray[0]]++
			counts[1][gray[1]]++
			counts[2][gray[2]]++
			counts[3][gray[3]]++
		}
		for _, v := range gray {
			counts[0][v]++
		}
	}
	for v := range total {
		total[v] = counts[0][v] + counts[1][v] + counts[2][v] + counts[3][v]
	}
	return total
}

// grays returns the gray of each pixel, whatever its alpha. It leaves the channels of colour in s.
func (e *equalizer) grays(line []byte, s *planarRow) []byte {
	c := &s.channels
	switch e.channels {
	case 1:
		return line
	case 3:
		row.Split3(c[0], c[1], c[2], line)
	default:
		row.Split4(c[0], c[1], c[2], c[3], line, s.spare)
	}
	row.Mix(s.gray, c[0], c[1], c[2], &e.blend)
	return s.gray
}

// spread returns the new level of each old one. The darkest in use becomes 0, and a lone level stays.
func spread(counts [256]int64) (levels [256]byte) {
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
