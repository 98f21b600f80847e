package kernels

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"math"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel"
)

var (
	//go:embed warp.ptx
	warpPTX    string
	warpModule = gpustage.PTX(warpPTX)
)

// Warp applies an affine or perspective map, which takes points of the frame to points of the result. The
// result is width by height; a side of 0 is the frame's. The options are [Nearest] or [Linear], which is the
// default, and [Fill].
func Warp(m frame.Mapping, width, height int, opts ...Option) gpustage.Op {
	o, err := warpOptions(opts)
	back, singular := invert(m)
	err = cmp.Or(checkSide("width", width, true), checkSide("height", height, true), singular, err)
	return warp("warp", o, err, func(in frame.Layout) (int, int, frame.Mapping) {
		return cmp.Or(width, in.Width), cmp.Or(height, in.Height), back
	})
}

func warpOptions(opts []Option) (options, error) {
	o, err := gather(opts, "filter", "fill")
	if o.filter == Cubic || o.filter == Area {
		err = fmt.Errorf("filter must be nearest or linear, got %v", o.filter)
	}
	return o, err
}

func invert(m frame.Mapping) (frame.Mapping, error) {
	a := m.Matrix()
	at := func(row, column int) float64 { return a[row%3*3+column%3] }
	var inverse [9]float64
	for i := range inverse {
		row, column := i%3, i/3
		inverse[i] = at(row+1, column+1)*at(row+2, column+2) - at(row+1, column+2)*at(row+2, column+1)
	}
	t0, t1, t2 := a[0]*inverse[0], a[1]*inverse[3], a[2]*inverse[6]
	// Written so that NaN and infinities fail too. Terms that cancel leave only rounding errors.
	if !(math.Abs(t0+t1+t2) > 1e-14*(math.Abs(t0)+math.Abs(t1)+math.Abs(t2))) {
		return m, errors.New("the matrix must be finite and invertible")
	}
	for i := range inverse {
		inverse[i] /= t0 + t1 + t2
	}
	return frame.NewMapping(inverse), nil
}

// warp returns the op whose result has the size that where gives, with the map from it to the source.
func warp(name string, o options, err error, where func(frame.Layout) (width, height int, back frame.Mapping)) gpustage.Op {
	takes := func(in frame.Layout) frame.Format { return holding(interleaved(in), o.fill) }
	return newOp(gpustage.Op{Name: name, Module: warpModule, Err: err}, takes, func(in frame.Layout) (gpustage.Plan, error) {
		width, height, back := where(in)
		out, err := sized(in, width, height)
		if err != nil {
			return gpustage.Plan{}, err
		}
		w := &warper{
			dst: planeOf(out, 0), src: planeOf(in, 0), fill: fillOf(in, o.fill)[0], nearest: o.filter == Nearest,
			matrix: shift(0.5, 0.5).Then(back).Then(shift(-0.5, -0.5)).Matrix(),
		}
		return gpustage.Plan{Out: gpustage.Frames(out), Meta: mapsBack(back), Launch: w.launch, Go: w.twin}, nil
	})
}

// Positions between pixels have warpBits fractional bits.
const (
	warpBits = 11
	warpOne  = 1 << warpBits
)

type warper struct {
	dst, src plane
	matrix   [9]float64 // as the Matrix of warp.cu
	fill     colour
	nearest  bool
}

func (w *warper) launch(c *gpustage.Call) error {
	args := cuda.Value(cuda.Value(planes(c, w.dst.in(c.Out.Ptr), w.src.in(c.In.Ptr)), w.matrix), w.fill)
	return c.Launch(warpModule.Kernel("warp"), w.dst.pixels(), args.Int32(flag(w.nearest)))
}

// The conversions of products keep the compiler from fusing them with sums, which would change the bytes.
func (w *warper) twin(work *gpustage.Work) error {
	m, channels, out := &w.matrix, int(w.dst.channels), work.Out
	stride, lastX, lastY := int(w.src.stride), uint(w.src.width-1), uint(w.src.height-1)
	for row := range w.dst.height {
		y := float64(row)
		u0, v0, w0 := float64(m[1]*y)+m[2], float64(m[4]*y)+m[5], float64(m[7]*y)+m[8]
		for column := range w.dst.width {
			x := float64(column)
			scale := 1 / (float64(m[6]*x) + w0)
			u := w.fix(float64((float64(m[0]*x)+u0)*scale), w.src.width)
			v := w.fix(float64((float64(m[3]*x)+v0)*scale), w.src.height)
			if left, top := int(u>>warpBits)-2, int(v>>warpBits)-2; channels < 4 && uint(left) < lastX && uint(top) < lastY {
				at := top*stride + left*channels
				between(out[:channels], work.In[at:], work.In[at+stride:], int(u&(warpOne-1)), int(v&(warpOne-1)))
			} else {
				w.sample(out[:channels], work.In, u, v)
			}
			out = out[channels:]
		}
	}
	return nil
}

// between is sample for a position with two pixels of the source above it and two below, and no alpha.
func between(dst, above, below []byte, fx, fy int) {
	for c := range dst {
		top := int(above[c])*(warpOne-fx) + int(above[c+len(dst)])*fx
		bottom := int(below[c])*(warpOne-fx) + int(below[c+len(dst)])*fx
		dst[c] = byte((top*(warpOne-fy) + bottom*fy + warpOne*warpOne/2) >> (2 * warpBits))
	}
}

// fix is that of warp.cu.
func (w *warper) fix(at float64, size int32) int64 {
	switch limit := float64(size + 1); {
	case at > limit:
		at = limit
	case !(at > -2):
		at = -2
	}
	if w.nearest {
		return int64(at+2.5) << warpBits
	}
	return int64(float64(at*warpOne) + (2*warpOne + 0.5))
}

func (w *warper) source(in []byte, x, y int) []byte {
	if uint(x) < uint(w.src.width) && uint(y) < uint(w.src.height) {
		return in[y*int(w.src.stride)+x*int(w.src.channels):]
	}
	return w.fill[:]
}

func (w *warper) sample(dst, in []byte, u, v int64) {
	x, y, fx, fy := int(u>>warpBits)-2, int(v>>warpBits)-2, u&(warpOne-1), v&(warpOne-1)
	p0, p1, p2, p3 := w.source(in, x, y), w.source(in, x+1, y), w.source(in, x, y+1), w.source(in, x+1, y+1)
	w0, w1, w2, w3 := (warpOne-fx)*(warpOne-fy), fx*(warpOne-fy), (warpOne-fx)*fy, fx*fy
	const half = warpOne * warpOne / 2
	if len(dst) < 4 {
		for c := range dst {
			dst[c] = byte((w0*int64(p0[c]) + w1*int64(p1[c]) + w2*int64(p2[c]) + w3*int64(p3[c]) + half) >> (2 * warpBits))
		}
		return
	}
	w0, w1, w2, w3 = w0*int64(p0[3]), w1*int64(p1[3]), w2*int64(p2[3]), w3*int64(p3[3])
	alpha := w0 + w1 + w2 + w3
	for c := range 3 {
		dst[c] = pixel.Unweigh(w0*int64(p0[c])+w1*int64(p1[c])+w2*int64(p2[c])+w3*int64(p3[c]), alpha, p0[c])
	}
	dst[3] = byte((alpha + half) >> (2 * warpBits))
}
