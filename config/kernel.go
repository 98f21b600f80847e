package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/config/internal/spec"
	"github.com/penstock-go/penstock/config/internal/tree"
	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/pipeline"
)

const kernelDoc = "Runs your own CUDA C, which NVRTC compiles when the run starts. It needs a GPU. " +
	"On frames the kernel is `extern \"C\" __global__ void f(const unsigned char *in, int in_stride, unsigned char *out, int out_stride, int width, int height)`, " +
	"with at least a thread for each pixel along x and y. " +
	"On samples it is `extern \"C\" __global__ void f(const float *in, float *out, int n)`, with `short` for int16 and at least n threads along x. " +
	"A `__device__` function with `PENSTOCK_FUNC(f)` works on both, and in handoff mode too."

type kernelSettings struct {
	Code   string            `doc:"The source text. Give this or path."`
	Path   string            `yaml:",short" doc:"A file with the source, relative to the pipeline file."`
	Entry  string            `doc:"The kernel's name, if the source has more than one."`
	Input  string            `choices:"gray,rgb,bgr,rgba,float32,int16" doc:"What the kernel reads. Frames are converted to it. Without it, rgb or the samples' type."`
	Output string            `choices:"gray,rgb,bgr,rgba,float32,int16" doc:"What it writes, in the same size. Without it, what it reads."`
	Define map[string]string `doc:"Macros for the compiler, such as {GAIN: 1.5f}."`
}

var sampleKinds = map[string]*kind{"float32": floats, "int16": shorts}

func (c *kernelSettings) takes() *kind { return cmp.Or(sampleKinds[cmp.Or(c.Input, c.Output)], frames) }

func kernelComponent() Component {
	on := func(in *kind, build func(kernelSettings, *site) (piece, error)) Component {
		return define(stageRole, "kernel", kernelDoc, in, nil, build)
	}
	return on(frames, frameKernel).or(on(floats, sampleKernel[float32])).or(on(shorts, sampleKernel[int16])).described("", "frames or samples")
}

// A program is a kernel's source, ready to be compiled.
type program struct {
	name     string
	module   *gpustage.Module
	isDevice bool // a function for gpustage.Func
}

var (
	comments   = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/`)
	entryPoint = regexp.MustCompile(`PENSTOCK_FUNC\s*\(\s*(\w+)|__global__\s+(?:(?:void|__launch_bounds__\s*\([^)]*\))\s+)+(\w+)\s*\(`)
)

func (c *kernelSettings) program(at *site) (program, error) {
	source := cuda.Source{Name: "kernel.cu", Code: c.Code}
	if (c.Code == "") == (c.Path == "") {
		return program{}, errors.New("give either code or path")
	}
	if c.Path != "" {
		if source.Name = c.Path; !filepath.IsAbs(c.Path) {
			source.Name = filepath.Join(filepath.Dir(at.start.File), c.Path)
		}
		data, err := readAtMost(source.Name, tree.MaxBytes+1)
		if err == nil {
			source.Code, err = tree.Decode(data)
		}
		if err != nil {
			return program{}, fmt.Errorf("path: %w", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Define)) {
		source.Flags = append(source.Flags, "-D"+name+"="+c.Define[name])
	}
	isDevice := map[string]bool{}
	for _, m := range entryPoint.FindAllStringSubmatch(comments.ReplaceAllString(source.Code, " "), -1) {
		isDevice[m[1]+m[2]] = m[1] != ""
	}
	name, found := c.Entry, slices.Sorted(maps.Keys(isDevice))
	switch {
	case name != "" && len(found) > 0 && !slices.Contains(found, name):
		return program{}, fmt.Errorf("entry %q is not in the source; %s", name, spec.Advise(name, found))
	case name != "":
	case len(found) == 0:
		return program{}, errors.New(`the source has no extern "C" __global__ function and no PENSTOCK_FUNC; if a macro makes one, name it with entry`)
	case len(found) > 1:
		return program{}, fmt.Errorf("the source has the kernels %s; choose one with entry", strings.Join(found, ", "))
	default:
		name = found[0]
	}
	return program{name, gpustage.Compile(source), isDevice[name]}, nil
}

func frameKernel(c kernelSettings, at *site) (piece, error) {
	var in, out frame.Format
	input := cmp.Or(c.Input, "rgb")
	if in.UnmarshalText([]byte(input)) != nil || out.UnmarshalText([]byte(cmp.Or(c.Output, input))) != nil {
		return piece{out: frames}, errors.New("it gets frames, so input and output must be gray, rgb, bgr or rgba")
	}
	p, err := c.program(at)
	if err != nil {
		return piece{out: frames}, err
	}
	op := gpustage.Op{Name: p.name, Module: p.module}
	plan := func(s gpustage.Shape) (gpustage.Plan, error) {
		if s.Format != in {
			return gpustage.Instead(kernels.Convert(in), op), nil
		}
		result := gpustage.Frames(frame.Layout{Format: out, Width: s.Width, Height: s.Height})
		grid := cuda.Cover(cuda.Dim{X: s.Width, Y: s.Height}, cuda.Dim{X: 32, Y: 8})
		return gpustage.Plan{Out: result, Launch: func(call *gpustage.Call) error {
			args := call.Args().Ptr(call.In.Ptr).Int32(int32(s.Stride)).Ptr(call.Out.Ptr).Int32(int32(result.Stride))
			return call.Launch(p.module.Kernel(p.name), grid, args.Int32(int32(s.Width)).Int32(int32(s.Height)))
		}}, nil
	}
	if op.Plan = plan; p.isDevice {
		op = gpustage.Func{Kernel: p.module.Kernel(p.name), Plan: plan}.Op()
	}
	built := onGPU[*frame.Frame, *frame.Frame](at, op)
	if built.out = frames; at.gpu.Mode == gpustage.Handoff {
		built.stage = convertedFirst(in, built.stage)
	}
	return built, nil
}

// convertedFirst converts in a stage before, because a resident kernel takes no other op in front of it. That
// is on the CPU, where a frame that has the format already just passes.
func convertedFirst(to frame.Format, st anyStage) anyStage {
	return pipeline.Chain(anyStage(gpustage.New(kernels.Convert(to), gpustage.Device(gpustage.CPU))), st)
}

func sampleKernel[A any](c kernelSettings, at *site) (piece, error) {
	out := at.in
	if c.Output != "" {
		out = sampleKinds[c.Output]
	}
	if out == nil || c.Input != "" && !sampleKinds[c.Input].is(at.in) {
		return piece{out: out}, fmt.Errorf("it gets %v, so input must be their type, and output float32 or int16", at.in)
	}
	p, err := c.program(at)
	if err != nil {
		return piece{out: out}, err
	}
	in := sampleKinds[reflect.TypeFor[A]().Name()]
	if out.is(floats) {
		return onSamples(at, in, out, eachSample[A, float32](p)), nil
	}
	return onSamples(at, in, out, eachSample[A, int16](p)), nil
}

func eachSample[A, B any](p program) gpustage.Part {
	kernel := p.module.Kernel(p.name)
	if !p.isDevice {
		return gpustage.Each[A, B]{Kernel: kernel}
	}
	return gpustage.Func{Kernel: kernel, Plan: func(gpustage.Shape) (gpustage.Plan, error) {
		return gpustage.Plan{Out: gpustage.Slices[B]()}, nil
	}}
}
