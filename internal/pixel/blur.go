package pixel

import (
	"bytes"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

// A blur of RGBA is defined by sums of 44 bits, which are slow. So it is first made in float32, and only the few
// pixels whose rounding that leaves in doubt are made again exactly.

const (
	mostQuickTaps = 63  // beyond it, too many pixels are in doubt
	stripPixels   = 512 // of a row at a time, so that their sums stay in the cache
	blurScratch   = 16*(stripPixels+mostQuickTaps+1) + stripPixels/8 + 64
)

// NewBlur returns the resizer that applies an odd number of weights both ways, with borders that reflect. The
// layouts have one size and one plane. No weight is negative, and they add up to 1<<shift.
func NewBlur(dst, src frame.Layout, weights []int16, shift int) Resizer {
	channels, _ := Grid(src.Format, 0)
	r := Resampler{
		Dst: dst.Plane(0), Src: src.Plane(0), Channels: channels,
		X: FilterAxis(src.Width, weights, shift), Y: FilterAxis(src.Height, weights, shift),
	}
	if channels == 4 && len(weights) <= mostQuickTaps && src.Width >= len(weights)+row.BlurStep {
		r.blur = row.NewAlphaBlur(weights, shift)
	}
	return Resizer{r}
}

// ringPitch is the bytes of a row in the ring of [row.BlurRows]. It is an odd number of cache lines, so that the rows
// do not compete for the same places in the cache.
func (r *Resampler) ringPitch() int { return (2*r.Src.RowBytes+63)&^63 | 64 }

// ringScratch is the scratch memory that the ring and its slots take.
func (r *Resampler) ringScratch() int { return 8*r.Y.Pitch() + 64 + r.Y.Taps*r.ringPitch() }

func (r *Resampler) runBlur(dst, src []byte, offsets []int, scratch []byte) {
	slots, ring := Carve[int](scratch[:r.ringScratch()], r.Y.Pitch())
	ring, scratch = row.Aligned(ring), scratch[r.ringScratch():]
	sums, across := r.carveByAlpha(scratch[blurScratch:])
	rough, doubts := Carve[float32](row.Aligned(scratch), 4*(stripPixels+mostQuickTaps+1))
	radius, width := r.X.Taps/2, len(r.X.Start)
	checked, opaqueFrom := 0, 0 // The source rows from opaqueFrom up to checked are opaque.
	ringEnd := 0                // The ring has the rows just above this one.
	for y, top := range r.Y.Start {
		for ; checked < int(top)+r.Y.Taps; checked++ {
			if !row.Opaque(src[r.Src.Offset+checked*r.Src.Stride:][:r.Src.RowBytes]) {
				opaqueFrom = checked + 1
			}
		}
		line, starts := r.result(dst, y), r.sources(offsets, y)
		rows := row.BlurRows{Offsets: starts, Weights: r.Y.At(y), Middle: starts[r.Y.Taps/2], Opaque: opaqueFrom <= int(top) && r.Y.Taps == r.X.Taps}
		if !rows.Opaque {
			for k := range slots {
				slots[k] = (int(top) + min(k, r.Y.Taps-1)) % r.Y.Taps * r.ringPitch()
			}
			rows.Slots, rows.Rows, rows.InRing = slots, r.Y.Taps, max(ringEnd-int(top), 0)
			ringEnd = int(top) + r.Y.Taps
		}
		exactly := func(from, to int) { r.pixelsByAlpha(line, src, starts, y, from, to, sums, across) }
		for x, end := radius, width-radius; x < end; {
			// A strip is whole steps, so the last one overlaps the one before it.
			x = min(x, end-row.BlurStep)
			n := min(stripPixels, end-x) &^ (row.BlurStep - 1)
			rows.Pix, rows.Ring = src[4*(x-radius):], ring[8*(x-radius):]
			r.blur.Row(line[4*x:][:4*n], doubts, &rows, rough)
			redo(doubts[:n/8], func(from, to int) { exactly(x+from, x+to) })
			x += n
		}
		border := (radius + 3) &^ 3 // Vector code takes four pixels at a time.
		exactly(0, border)
		exactly(width-border, width)
	}
}

// redo calls exactly for each run of groups of eight pixels that are in doubt.
func redo(doubts []byte, exactly func(from, to int)) {
	for end := 0; ; {
		next := bytes.IndexByte(doubts[end:], 1)
		if next < 0 {
			return
		}
		from := end + next
		for end = from; end < len(doubts) && doubts[end] == 1; {
			end++
		}
		exactly(8*from, 8*end)
	}
}
