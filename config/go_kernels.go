package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/config/internal/tree"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/kernelc/front"
	"github.com/penstock-go/penstock/internal/kernelc/ir"
	"github.com/penstock-go/penstock/internal/kernelc/op"
)

const (
	pixelDoc = "Computes each pixel with your own Go code, on the GPU or the CPU. `at(dx, dy)` is a neighbour as a float32 from 0 to 255, " +
		"or three of them for rgb. `x`, `y`, `width` and `height` are ints. The code returns one float32 for gray, or three for rgb, which are rounded and clamped."
	eachSampleDoc = "Computes each sample with your own Go code, on the GPU or the CPU. `x` is the sample as a float32, and the code returns a float32. " +
		"It runs in handoff mode too."
	measureDoc = "Computes a float32 for each pixel or sample with code like that of `pixel` or `each_sample`, and makes one value or a histogram of them. " +
		"A frame goes on unchanged, with the value as its `score`. For samples, and for a histogram, the result is a block of float32 samples."
)

func goKernels() []Component {
	eachSample := func(in *kind) Component {
		return define(stageRole, "each_sample", eachSampleDoc, in, nil, buildEachSample)
	}
	measure := func(in *kind) Component { return define(stageRole, "measure", measureDoc, in, nil, buildMeasure) }
	return []Component{
		define(stageRole, "pixel", pixelDoc, frames, frames, buildPixel),
		eachSample(floats).or(eachSample(shorts)).described("", "samples"),
		measure(frames).or(measure(floats)).or(measure(shorts)).described("", "frames or float32 samples"),
	}
}

// goCode is the settings that all kernels in Go have.
type goCode struct {
	Code   string               `yaml:",required,short" doc:"The body of a Go function, of at most 16 KiB. It can use package math."`
	Params map[string]float32   `doc:"Numbers that the code reads by name, as float32."`
	Tables map[string][]float32 `doc:"Lists of numbers that the code indexes by name, as arrays of float32."`
}

type pixelSettings struct {
	goCode
	Input  string `default:"rgb" choices:"gray,rgb" doc:"What the code reads. Frames are converted to it."`
	Output string `choices:"gray,rgb" doc:"What it returns. Without it, what it reads."`
}

type eachSampleSettings struct {
	goCode
	Input  string `choices:"float32,int16" doc:"The type of the samples. Without it, that of the samples that come."`
	Output string `choices:"float32,int16" doc:"The type of the results. int16 is rounded and clamped, and not scaled. Without it, that of the input."`
}

type measureSettings struct {
	goCode
	Input  string `choices:"gray,rgb,float32,int16" doc:"What the code reads. Frames are converted to it. Without it, rgb or the samples' type."`
	Reduce string `default:"mean" choices:"mean,sum,min,max,histogram" doc:"What becomes of the values of one item."`
	Bins   int    `default:"256" min:"1" max:"65536" doc:"Of a histogram. Each value is rounded and clamped to a bin from 0 to bins - 1."`
}

func (c *eachSampleSettings) takes() *kind { return cmp.Or(sampleKinds[c.Input], floats) }

func (c *measureSettings) takes() *kind { return cmp.Or(sampleKinds[c.Input], frames) }

var channelsOf = map[string]int{"gray": 1, "rgb": 3}

func buildPixel(c pixelSettings, at *site) (piece, error) {
	p, err := c.compile(at, front.Snippet{Channels: channelsOf[c.Input], Results: channelsOf[cmp.Or(c.Output, c.Input)]})
	if err != nil {
		return piece{}, err
	}
	return onGPU[*frame.Frame, *frame.Frame](at, at.listed(op.Interpreted(p, gpustage.Shape{}, gpustage.Shape{}).Map())), nil
}

// sampleType returns how a kernel sees samples of a kind.
func sampleType(k *kind) (ir.Kind, gpustage.Shape) {
	if k.is(shorts) {
		return ir.Int16, gpustage.Slices[int16]()
	}
	return ir.Float32, gpustage.Slices[float32]()
}

func buildEachSample(c eachSampleSettings, at *site) (piece, error) {
	in := cmp.Or(at.in, c.takes())
	out := cmp.Or(sampleKinds[c.Output], in)
	if c.Input != "" && !sampleKinds[c.Input].is(in) {
		return piece{out: out}, fmt.Errorf("input is %s, but it gets %v", c.Input, in)
	}
	inKind, inShape := sampleType(in)
	outKind, outShape := sampleType(out)
	p, err := c.compile(at, front.Snippet{Results: 1, In: inKind, Out: outKind})
	if err != nil {
		return piece{out: out}, err
	}
	return onSamples(at, in, out, at.listed(op.Interpreted(p, inShape, outShape).Map())), nil
}

func onSamples(at *site, in, out *kind, op gpustage.Part) (p piece) {
	switch {
	case in.is(floats) && out.is(floats):
		p = onGPU[buffers.Slice[float32], buffers.Slice[float32]](at, op)
	case in.is(floats):
		p = onGPU[buffers.Slice[float32], buffers.Slice[int16]](at, op)
	case out.is(floats):
		p = onGPU[buffers.Slice[int16], buffers.Slice[float32]](at, op)
	default:
		p = onGPU[buffers.Slice[int16], buffers.Slice[int16]](at, op)
	}
	p.out = out
	return p
}

func buildMeasure(c measureSettings, at *site) (piece, error) {
	in, out := cmp.Or(at.in, sampleKinds[c.Input], frames), floats
	snippet := front.Snippet{Results: 1}
	var shape gpustage.Shape
	if in.is(frames) {
		snippet.Channels = channelsOf[cmp.Or(c.Input, "rgb")]
	} else {
		snippet.In, shape = sampleType(in)
	}
	if c.Reduce == "histogram" {
		snippet.Bins = c.Bins
	} else if at.warnOfIdle("without reduce: histogram", "bins"); in.is(frames) {
		out = frames
	}
	if c.Input != "" && !cmp.Or(sampleKinds[c.Input], frames).is(in) {
		return piece{out: out}, fmt.Errorf("input is %s, but it gets %v", c.Input, in)
	}
	p, err := c.compile(at, snippet)
	if err != nil {
		return piece{out: out}, err
	}
	var built op.Op
	switch k := op.Interpreted(p, shape, gpustage.Shape{}); {
	case out.is(frames):
		return piece{stage: onGPU[*frame.Frame, *frame.Frame](at, at.listed(k.Score(op.Reduction(c.Reduce)))).stage, out: out}, nil
	case snippet.Bins > 0:
		built = k.Histogram(c.Bins).AsFloat32(ir.Int64)
	default:
		built = k.Reduce(op.Reduction(c.Reduce)).AsFloat32(ir.Float64)
	}
	if in.is(frames) {
		return piece{stage: onGPU[*frame.Frame, buffers.Slice[float32]](at, at.listed(built)).stage, out: out}, nil
	}
	return onSamples(at, in, out, at.listed(built)), nil
}

// compile completes the snippet with the settings. It reports what is wrong at its place in the file.
func (c goCode) compile(at *site, s front.Snippet) (*ir.Program, error) {
	names, valid := c.checkNames(at)
	if !valid {
		return nil, errReported
	}
	code := at.entry.value("code")
	s.Name, s.Code, s.Params, s.Tables = at.entry.name, c.Code, c.Params, c.Tables
	s.Describe = func(offset int) string {
		place := code.Locate(offset)
		return strings.TrimSuffix(Finding{File: place.File, Line: place.Line, Column: place.Column}.String(), ": ")
	}
	p, unused, err := s.Compile()
	if problem, ok := errors.AsType[*front.Error](err); ok {
		at.report.Add(code.Locate(problem.Pos.Offset), "%s: %s", at.entry.name, problem.Message)
		return nil, errReported
	}
	for _, name := range unused {
		at.warnings.Add(names[name], "%s: %s has no effect, because the code does not use it", at.entry.name, name)
	}
	return p, err
}

// checkNames returns where each parameter and table is named.
func (c goCode) checkNames(at *site) (names map[string]tree.Position, valid bool) {
	names, before := map[string]tree.Position{}, len(*at.report)
	for _, key := range []string{"params", "tables"} {
		for _, e := range cmp.Or(at.entry.value(key), new(tree.Node)).Entries {
			err := front.CheckName(e.Key.Text)
			if _, taken := names[e.Key.Text]; taken {
				err = fmt.Errorf("%s is both a parameter and a table; rename one", e.Key.Text)
			}
			if names[e.Key.Text] = e.Key.Position; err != nil {
				at.report.Add(e.Key.Position, "%s: %v", at.entry.name, err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Tables)) {
		if len(c.Tables[name]) == 0 {
			at.report.Add(names[name], "%s: the table %s is empty", at.entry.name, name)
		}
	}
	return names, len(*at.report) == before
}

// listed keeps an op's PTX for [File.PTX], and returns the op.
func (at *site) listed(o op.Op) gpustage.Op {
	place := Finding{at.entry.at.File, at.entry.at.Line, at.entry.at.Column, cmp.Or(at.entry.Name, at.entry.name)}
	at.ptx = append(at.ptx, "// "+strings.Join(strings.Fields(place.String()), " ")+"\n"+o.PTX)
	return o.Op
}

// PTX returns a module of PTX for each stage whose code is written in Go, such as pixel. Each starts with a comment that
// says where the stage stands. Stages that will run in one pass are shown apart.
func (f *File) PTX() []string {
	b := f.builder(new(tree.Report)) // The file has passed its check.
	b.plan()
	return b.ptx
}
