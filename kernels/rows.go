package kernels

import (
	"slices"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
)

// rows is a picture of one plane, or the ring in which its latest rows are kept.
type rows struct {
	pix                    []byte
	stride, rowBytes, kept int
}

func rowsOf(pix []byte, l frame.Layout) rows {
	p := l.Plane(0)
	return rows{pix, p.Stride, p.RowBytes, p.Rows}
}

func (r *rows) offset(y int) int {
	if y >= r.kept { // Only a ring needs the division, which is slow.
		y %= r.kept
	}
	return y * r.stride
}

func (r *rows) at(y int) []byte { return r.pix[r.offset(y):][:r.rowBytes] }

// A rowOp is a twin that makes each row of its result from the rows around it.
type rowOp struct {
	in, out frame.Layout
	reach   int // how many rows above and below it reads
	// Row is called for each y in turn, from 0. It has this many bytes of scratch memory to itself, which are aligned
	// to 8 and start with any content.
	scratch int
	row     func(dst []byte, src rows, y int, scratch []byte)

	blur []int16  // its weights, if it is a blur
	gray *graying // its kernel's arguments, if it is gray
	// onGPUAfter, if set, may give the plan of before and this op a Launch that does them all.
	onGPUAfter func(plan *gpustage.Plan, before chain)
}

// A chain runs row ops in step. Each keeps only the rows that the next still needs, so a picture passes
// through memory once and the rest stays in the cache.
type chain []rowOp

// plan returns a plan of the chain that fuses with other such plans on the CPU, and with some on a GPU.
func (c chain) plan(launch func(*gpustage.Call) error) gpustage.Plan {
	return gpustage.Plan{
		Out: gpustage.Frames(c[len(c)-1].out), Launch: launch, Go: c.run, Tag: c,
		Fuse: func(next gpustage.Plan) (gpustage.Plan, bool) {
			more, ok := next.Tag.(chain)
			if !ok || len(c)+len(more) > maxChain {
				return gpustage.Plan{}, false
			}
			all := slices.Concat(c, more)
			both, last := all.plan(nil), len(all)-1
			if all[last].onGPUAfter != nil {
				all[last].onGPUAfter(&both, all[:last])
			}
			return both, true
		},
	}
}

func (op rowOp) plan(launch func(*gpustage.Call) error) gpustage.Plan { return chain{op}.plan(launch) }

// maxChain lets the progress of a chain live on the stack.
const maxChain = 16

// progress is one picture's way through a chain. Op i reads pictures[i] and writes pictures[i+1].
type progress struct {
	pictures [maxChain + 1]rows
	made     [maxChain]int
	scratch  [maxChain][]byte
}

func (c chain) run(w *gpustage.Work) error {
	var p progress
	last, size := len(c)-1, 0
	for i, op := range c {
		size += alignUp(op.scratch)
		if i > 0 {
			rowBytes := op.in.Plane(0).RowBytes
			p.pictures[i] = rows{nil, alignUp(rowBytes), rowBytes, min(2*op.reach+1, op.in.Height)}
			size += p.pictures[i].stride * p.pictures[i].kept
		}
	}
	memory := w.Scratch(size + 1)
	for i, op := range c {
		p.scratch[i], memory = memory[:op.scratch], memory[alignUp(op.scratch):]
	}
	for i := 1; i <= last; i++ {
		ring := &p.pictures[i]
		ring.pix, memory = memory[:ring.stride*ring.kept], memory[ring.stride*ring.kept:]
	}
	p.pictures[0], p.pictures[last+1] = rowsOf(w.In, c[0].in), rowsOf(w.Out, c[last].out)
	c.advance(&p, last, c[last].out.Height)
	return nil
}

// advance has op i make its rows up to end.
func (c chain) advance(p *progress, i, end int) {
	op := &c[i]
	for y := p.made[i]; y < end; y++ {
		if i > 0 {
			c.advance(p, i-1, min(y+op.reach+1, op.in.Height))
		}
		op.row(p.pictures[i+1].at(y), p.pictures[i], y, p.scratch[i])
	}
	p.made[i] = end
}

// alignUp rounds up to whole cache lines.
func alignUp(n int) int { return divideUp(n, 64) * 64 }
