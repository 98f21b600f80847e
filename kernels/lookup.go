package kernels

import (
	"cmp"
	_ "embed"
	"fmt"
	"math"
	"slices"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
)

var (
	//go:embed lookup.ptx
	lookupPTX    string
	lookupModule = gpustage.PTX(lookupPTX)
)

// Threshold gives a gray mask that is 255 where gray is above level, and 0 elsewhere. The option [Inverted]
// swaps the two.
func Threshold(level int, opts ...Option) gpustage.Op {
	o, err := gather(opts, "inverted")
	return lookup("threshold", cmp.Or(within("level", level, 0, 255), err), grayOnly, func(v int) byte {
		return byte(255 * flag(v > level != o.inverted))
	})
}

// Adjust changes each colour sample v, on a scale of 0 to 1, to (v-0.5)*contrast + 0.5 + brightness, clamps
// that, and raises it to the power 1/gamma. Adjust(0, 1, 1) changes nothing, and more of each is brighter or
// stronger.
func Adjust(brightness, contrast, gamma float64) gpustage.Op {
	err := cmp.Or(within("brightness", brightness, -1, 1), within("contrast", contrast, 0, 255), within("gamma", gamma, 0.01, 100))
	return lookup("adjust", err, interleaved, func(v int) byte {
		linear := (float64(v)/255-0.5)*contrast + 0.5 + brightness
		return byte(math.Round(255 * math.Pow(min(max(linear, 0), 1), 1/gamma)))
	})
}

// lookup returns the op that replaces each sample but alpha.
func lookup(name string, err error, takes func(frame.Layout) frame.Format, replace func(v int) byte) gpustage.Op {
	return newOp(gpustage.Op{Name: name, Module: lookupModule, Err: err}, takes, func(in frame.Layout) (gpustage.Plan, error) {
		var table [256]byte
		for v := range table {
			table[v] = replace(v)
		}
		dst, src, channels := planeOf(in.Packed(), 0), planeOf(in, 0), channelsOf(in)
		plan := rowOp{in: in, out: in.Packed(), row: func(dst []byte, src rows, y int, _ []byte) {
			for x, v := range src.at(y)[:len(dst)] {
				dst[x] = table[v]
			}
			keepAlpha(dst, src.at(y), channels)
		}}.plan(func(c *gpustage.Call) error {
			args := planes(c, dst.in(c.Out.Ptr), src.in(c.In.Ptr)).Ptr(c.Table(0))
			return c.Launch(lookupModule.Kernel("lookup"), cover(divideUp(dst.rowBytes(), 4), in.Height), args)
		})
		plan.Tables = [][]byte{table[:]}
		return plan, nil
	})
}

// Normalize gives (v/255 - mean) / deviation in planes of float32, which is what models take. Mean and
// deviation each hold a value for R, G and B, or one for all, or none for 0 and 1. Gray gives one plane,
// unless there are three values. The frames of a batch lie back to back on the device, as N×C×H×W.
func Normalize(mean, deviation []float64) gpustage.Op {
	tables, err := normalTables(mean, deviation)
	oneValue := len(mean) < 3 && len(deviation) < 3
	takes := func(in frame.Layout) frame.Format {
		if in.Format == frame.Gray && oneValue {
			return frame.Gray
		}
		return frame.RGB
	}
	return newOp(gpustage.Op{Name: "normalize", Module: lookupModule, Err: err}, takes, func(in frame.Layout) (gpustage.Plan, error) {
		out, src := converted(in, frame.RGBFloat32, options{}), planeOf(in, 0)
		if in.Format == frame.Gray {
			out.Format = frame.GrayFloat32
		}
		return gpustage.Plan{
			Out: gpustage.Frames(out), Tables: [][]byte{gpustage.Bytes(tables[:])},
			Launch: func(c *gpustage.Call) error {
				args := cuda.Value(c.Args().Ptr(c.Out.Ptr), src.in(c.In.Ptr)).Ptr(c.Table(0))
				return c.Launch(lookupModule.Kernel("normalize"), src.pixels(), args)
			},
			Go: func(w *gpustage.Work) error {
				normalize(gpustage.As[float32](w.Out), rowsOf(w.In, in), tables[:src.channels])
				return nil
			},
		}, nil
	})
}

func normalTables(mean, deviation []float64) (*[3][256]float32, error) {
	mean, meanErr := perChannel("mean", mean, 0, -1e5)
	deviation, deviationErr := perChannel("deviation", deviation, 1, 1e-4)
	if err := cmp.Or(meanErr, deviationErr); err != nil {
		return nil, err
	}
	var tables [3][256]float32
	for c := range tables {
		for v := range tables[c] {
			tables[c][v] = float32((float64(v)/255 - mean[c]) / deviation[c])
		}
	}
	return &tables, nil
}

func perChannel(name string, values []float64, usual, least float64) ([]float64, error) {
	if len(values) == 0 {
		values = []float64{usual}
	}
	if len(values) != 1 && len(values) != 3 {
		return nil, fmt.Errorf("%s must have 1 or 3 values, got %d", name, len(values))
	}
	for _, v := range values {
		if err := within(name, v, least, 1e5); err != nil {
			return nil, err
		}
	}
	return slices.Repeat(values, 3/len(values)), nil
}

func normalize(dst []float32, src rows, tables [][256]float32) {
	channels := len(tables)
	width := src.rowBytes / channels
	for y := range src.kept {
		for c := range tables {
			table, line, out := &tables[c], src.at(y)[c:], dst[(c*src.kept+y)*width:][:width]
			for x := range out {
				out[x] = table[line[x*channels]]
			}
		}
	}
}
