package kernels

import (
	"bytes"
	_ "embed"
	"math"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

var (
	//go:embed morph.ptx
	morphPTX    string
	morphModule = gpustage.PTX(morphPTX)
)

// Erode gives, for each channel, the least value of each size×size square, so bright areas shrink. The size
// is odd and at most 255.
func Erode(size int) gpustage.Op { return morph("erode", size, row.Least, 255) }

// Dilate gives, for each channel, the greatest value of each size×size square, so bright areas grow. The
// size is odd and at most 255.
func Dilate(size int) gpustage.Op { return morph("dilate", size, row.Greatest, 0) }

// A picker is [row.Least] or [row.Greatest].
type picker func(dst, first, pix []byte, offsets []int)

// morph returns the op that picks one value of each square. Every other value is picked before loser.
func morph(name string, size int, pick picker, loser byte) gpustage.Op {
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

// A morphTwin makes the rows of an erosion or a dilation. It picks down the columns, and then along the row.
type morphTwin struct {
	in             frame.Layout
	size, channels int
	group          int // how many rows of the result share one pick of the source rows that they all cover
	pitch          int // the bytes of a row with its margins
	pick           picker
	losers         []byte // They stand in for transparent pixels, and for those outside the picture.
	ring           rows   // RGBA that is not opaque is read through this ring of the latest rows, which have those losers.
}

func morphRows(in frame.Layout, size int, pick picker, loser byte) rowOp {
	channels := channelsOf(in)
	m := &morphTwin{in: in, size: size, channels: channels, group: 1, pick: pick}
	m.pitch = alignUp(size*channels) + alignUp((in.Width+size)*channels)
	m.losers = bytes.Repeat([]byte{loser}, m.pitch)
	if size > 5 {
		m.group = int(math.Round(math.Sqrt(float64(size)))) // This reads the fewest rows.
	}
	if channels == 4 {
		m.ring = rows{stride: alignUp(4 * in.Width), rowBytes: 4 * in.Width, kept: min(size, in.Height)}
	}
	scratch := descentBytes + 8*max(size, 9) + 64 + 3*m.pitch + m.ring.kept*m.ring.stride
	return rowOp{in: in, out: in.Packed(), reach: size / 2, scratch: scratch, row: m.row}
}

func (m *morphTwin) row(dst []byte, src rows, y int, scratch []byte) {
	state, scratch := carveDescent(scratch)
	offsets, scratch := pixel.Carve[int](scratch, max(m.size, 9))
	scratch = row.Aligned(scratch)
	radius, visible := m.size/2, &src
	plain := state.enter(&src, &m.in, y, radius)
	if !plain {
		ring := m.ring
		ring.pix = scratch[3*m.pitch:]
		visible = &ring
		for ; state.copied <= y+radius; state.copied++ {
			j := replicate(state.copied, m.in.Height)
			row.Visible(visible.at(j), src.at(j), m.losers)
		}
	}
	// The row starts at a cache line, after its left margin.
	margin := radius * m.channels
	line, spare, shared := scratch[alignUp(margin)-margin:m.pitch], scratch[m.pitch:2*m.pitch], scratch[2*m.pitch:][:len(dst)]
	if y == 0 || m.size > morphFactor*morphFactor { // Narrower windows leave the margins as they are.
		copy(line[:margin], m.losers)
		copy(line[margin+len(dst):][:margin], m.losers)
	}
	if m.size == 3 && m.channels == 4 && plain && m.in.Width >= 3 { // Other pictures are quicker in two passes.
		m.pickOfNine(dst, visible, y, offsets)
	} else {
		m.down(line[margin:][:len(dst)], shared, visible, y, offsets)
		m.across(dst, line, spare, offsets)
	}
	if !plain {
		row.KeepAlphaAndHidden(dst, src.at(y))
	}
}

// down picks from the columns around row y. Shared keeps its content from one row of a group to the next.
func (m *morphTwin) down(dst, shared []byte, src *rows, y int, offsets []int) {
	list := func(offsets []int, from, to int) []int {
		for j := max(from, 0); j <= min(to, m.in.Height-1); j++ {
			offsets = append(offsets, src.offset(j))
		}
		return offsets
	}
	top, bottom := y-m.size/2, y+m.size/2
	if m.group == 1 {
		top = max(top, 0)
		m.pick(dst, src.at(top), src.pix, list(offsets[:0], top+1, bottom))
		return
	}
	before := y % m.group
	sharedTop, sharedBottom := max(top-before+m.group-1, 0), bottom-before
	if before == 0 {
		m.pick(shared, src.at(sharedTop), src.pix, list(offsets[:0], sharedTop+1, sharedBottom))
	}
	above := list(offsets[:0], top, sharedTop-1)
	m.pick(dst, shared, src.pix, list(above, sharedBottom+1, bottom))
}

// Each pass along a row multiplies by morphFactor the run of pixels that one pixel stands for.
const morphFactor = 4

// across picks along a line that has margins. Its passes write to spare and to line in turn, and the last one to dst.
func (m *morphTwin) across(dst, line, spare []byte, offsets []int) {
	run := 1
	for ; morphFactor*run < m.size; run *= morphFactor {
		for k := range morphFactor - 1 {
			offsets[k] = (k + 1) * run * m.channels
		}
		m.pick(spare[:len(dst)+(m.size-morphFactor*run)*m.channels], line, line, offsets[:morphFactor-1])
		line, spare = spare, line
	}
	offsets = offsets[:0]
	for x := run; x < m.size; x += run {
		offsets = append(offsets, min(x, m.size-run)*m.channels)
	}
	m.pick(dst, line, line, offsets)
}

// pickOfNine makes a whole row of size 3 in one pass, which reads and writes memory at the same time.
func (m *morphTwin) pickOfNine(dst []byte, src *rows, y int, nine []int) {
	pix, step := src.pix, m.channels
	for k := range 3 {
		line := src.offset(replicate(y+k-1, m.in.Height))
		nine[3*k], nine[3*k+1], nine[3*k+2] = line, line+step, line+2*step
	}
	m.pick(dst[step:len(dst)-step], pix[nine[0]:], pix, nine[1:9])
	// What pick takes is the least sample once these bits are flipped.
	flip := ^m.losers[0]
	end := func(x, next int) {
		least := byte(255)
		for k := range 3 {
			least = min(least, pix[nine[3*k]+x]^flip, pix[nine[3*k]+next]^flip)
		}
		dst[x] = least ^ flip
	}
	for c := range step {
		end(c, c+step)
		end(len(dst)-1-c, len(dst)-1-c-step)
	}
}
