package kernels

import (
	_ "embed"
	"strconv"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

var (
	//go:embed median.ptx
	medianPTX    string
	medianModule = gpustage.PTX(medianPTX)
)

// Median gives, for each channel, the middle value of each size×size square. The size is odd and at most 31.
func Median(size int) gpustage.Op {
	op := gpustage.Op{Name: "median", Module: medianModule, Err: checkWindow(size, maxStencil)}
	return newOp(op, interleaved, func(in frame.Layout) (gpustage.Plan, error) {
		if size == 1 {
			return gpustage.Instead(), nil
		}
		dst, src := planeOf(in.Packed(), 0), planeOf(in, 0)
		kernel, shape := medianKernel(dst, size)
		return medianRows(in, size).plan(func(c *gpustage.Call) error {
			args := planes(c, dst.in(c.Out.Ptr), src.in(c.In.Ptr)).Int32(int32(size))
			return c.Launch(kernel, shape, args)
		}), nil
	})
}

func medianKernel(dst plane, size int) (gpustage.Kernel, cuda.Shape) {
	if size > 7 {
		return medianModule.Kernel("median_any"), cover(dst.rowBytes(), int(dst.height))
	}
	name := "median" + strconv.Itoa(size)
	if dst.channels == 4 {
		name += "_rgba"
	}
	const columns, rows = 256, 32 // as in median_tile
	across := divideUp(dst.rowBytes(), columns-(size-1)*int(dst.channels))
	return medianModule.Kernel(name), coverWith(cuda.Dim{X: columns, Y: 1}, across*columns, divideUp(int(dst.height), rows+1-size))
}

const (
	mostSorted = 5                           // above this size, counting beats sorting
	mostHeld   = mostSorted*mostSorted/2 + 2 // the rows that sortMedians holds
	sortedRun  = 1024                        // and their length, which keeps them in the first cache
)

func medianRows(in frame.Layout, size int) rowOp {
	channels := channelsOf(in)
	return rowOp{
		in: in, out: in.Packed(), reach: size / 2, scratch: size*(in.Width+size)*channels + (mostHeld+1)*sortedRun,
		row: func(dst []byte, src rows, y int, scratch []byte) {
			var lines [maxStencil][]byte
			for k := range size {
				lines[k], scratch = widen(scratch, src.at(replicate(y+k-size/2, in.Height)), channels, size/2, replicate)
			}
			if size <= mostSorted && channels < 4 {
				for x := 0; x < len(dst); x += sortedRun {
					sortMedians(dst[x:min(x+sortedRun, len(dst))], lines[:size], x, channels, scratch)
				}
				return
			}
			for c := range min(channels, 3) {
				countMedians(dst, lines[:size], c, channels)
			}
			keepAlpha(dst, src.at(y), channels)
		},
	}
}

// sortMedians works on many windows at once. Of two more than half of a window's samples, neither the least
// nor the greatest is the median, so it drops those two and takes in the next sample until one is left.
func sortMedians(dst []byte, lines [][]byte, x, channels int, scratch []byte) {
	size, n := len(lines), len(dst)
	sample := func(i int) []byte { return lines[i/size][x+i%size*channels:][:n] }
	var all [mostHeld][]byte
	held, spare := all[:size*size/2+2], scratch[:n]
	for i := range held {
		held[i] = scratch[(i+1)*n:][:n]
		copy(held[i], sample(i))
	}
	order := func(low, high int) {
		row.Min(spare, held[low], held[high])
		row.Max(held[high], held[high], held[low])
		held[low], spare = spare, held[low]
	}
	for next := len(held); ; next++ {
		last := len(held) - 1
		for i := 1; i <= last; i++ {
			order(0, i)
		}
		for i := 1; i < last; i++ {
			order(i, last)
		}
		if next == size*size {
			copy(dst, held[1])
			return
		}
		held = held[:last]
		copy(held[0], sample(next))
	}
}

// A histogram counts the samples of a window that slides, and follows their median.
type histogram struct {
	counts        [256]int32
	median, below int32 // below counts the samples less than median
}

func (h *histogram) add(v byte, n int32) {
	h.counts[v] += n
	h.below += n & ((int32(v) - h.median) >> 31)
}

// settle finds the sample that has rank others before it.
func (h *histogram) settle(rank int32) byte {
	for h.below > rank {
		h.median--
		h.below -= h.counts[h.median]
	}
	for h.below+h.counts[h.median] <= rank {
		h.below += h.counts[h.median]
		h.median++
	}
	return byte(h.median)
}

// countMedians makes channel c of a row. Transparent pixels count as the centre.
func countMedians(dst []byte, lines [][]byte, c, channels int) {
	var h histogram
	size, transparent := len(lines), int32(0)
	column := func(x int, n int32) {
		for _, line := range lines {
			if channels == 4 && line[4*x+3] == 0 {
				transparent += n
			} else {
				h.add(line[x*channels+c], n)
			}
		}
	}
	for x := range size - 1 {
		column(x, 1)
	}
	for x := range len(dst) / channels {
		column(x+size-1, 1)
		middle := lines[size/2][(x+size/2)*channels+c]
		h.add(middle, transparent)
		dst[x*channels+c] = h.settle(int32(size * size / 2))
		h.add(middle, -transparent)
		column(x, -1)
	}
}
