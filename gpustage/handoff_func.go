package gpustage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/handoff"
)

// A Func is an op written as one __device__ function against penstock.cuh, which [Compile] provides. It
// runs in either [Transport] with the same results, and is the only kind of op that runs in [Handoff].
//
//	__device__ void increment(penstock::Item<int, int> item) {
//	    for (int i : item.share(item.in_len)) item.out[i] = item.in[i] + 1;
//	}
//	PENSTOCK_FUNC(increment)
//
// It is a [Part]. Go types whose sizes differ from the function's are an error.
type Func struct {
	// Kernel names the function, as given to PENSTOCK_FUNC.
	Kernel Kernel

	// Go is the function's twin for the CPU. It may be nil.
	Go func(*Work) error

	// Plan is needed only if the result differs from the input in shape or length, as in a source. Of its
	// answer, Out, Len, Counted, State, Meta and Go are used.
	Plan func(in Shape) (Plan, error)

	// State is what item.state points to.
	State AnyState

	// Params is what item.params points to: a value of at most 256 bytes without pointers.
	Params AnyParam

	// Blocks limits the blocks that work on one item. Without it, an item of up to 16 KiB gets one, and a
	// larger one up to 32. Use 1 for a function that needs __syncthreads() across the whole item.
	Blocks int
}

func (f Func) apply(c *config) { f.Op().apply(c) }

// Op returns the function as an op.
func (f Func) Op() Op {
	fn := &deviceFunc{Func: f, once: f.Kernel.module.Kernel(f.Kernel.name + handoff.OnceSuffix)}
	op := Op{Name: f.Kernel.name, Module: f.Kernel.module, State: f.State, Plan: fn.plan, fn: fn}
	if f.Params != nil {
		op.Params, op.Err, fn.paramBytes = []AnyParam{f.Params}, checkElem(f.Params.elem()), int(f.Params.elem().Size())
	}
	switch {
	case op.Err != nil:
	case f.Kernel.module == nil:
		op.Err = errors.New("a Func needs a Kernel; make it with Module.Kernel")
	case f.Blocks < 0:
		op.Err = fmt.Errorf("blocks must not be negative, got %d", f.Blocks)
	case f.Kernel.module.source == nil:
		_, op.Err = fn.sizesIn(f.Kernel.module.ptx)
	}
	return op
}

type deviceFunc struct {
	Func
	once       Kernel
	paramBytes int
	sizes      atomic.Pointer[handoff.Sizes]
}

// sizesIn reads the sizes of the function's types from its module's PTX, the first time.
func (f *deviceFunc) sizesIn(ptx string) (*handoff.Sizes, error) {
	if known := f.sizes.Load(); known != nil {
		return known, nil
	}
	sizes, err := handoff.SizesOf(ptx, f.Kernel.name)
	if err != nil {
		return nil, err
	}
	f.sizes.Store(&sizes)
	return &sizes, nil
}

func (f *deviceFunc) plan(in Shape) (Plan, error) {
	p := Plan{Out: in}
	if f.Plan != nil {
		var err error
		if p, err = f.Plan(in); err != nil || p.replaced {
			return p, err
		}
	}
	if p.Go == nil {
		p.Go = f.Go
	}
	return Plan{Out: p.Out, Len: p.Len, Counted: p.Counted, State: p.State, Meta: p.Meta, Go: p.Go, Launch: f.launch}, nil
}

// launch is stream mode. It gives the function the same blocks as handoff does.
func (f *deviceFunc) launch(c *Call) error {
	kernel, err := c.Function(f.once)
	if err != nil {
		return err
	}
	if _, err := f.sizesIn(kernel.Module().PTX()); err != nil {
		return err
	}
	job := handoff.Job{State: c.State}
	if err := f.describe(&job, &c.items[0], c.step, c.params); err != nil {
		return err
	}
	device := c.Stream.Context().Device()
	job.Blocks = uint32(handoff.Blocks(&device, int(max(job.InBytes, job.OutBytes)), f.Blocks))
	shape := cuda.Shape{Grid: cuda.Dim{X: int(job.Blocks)}, Block: cuda.Dim{X: kernel.MaxThreads()}}
	return c.Stream.Launch(kernel, shape, cuda.Value(c.Args(), job).Ptr(c.In.Ptr).Ptr(c.Out.Ptr).Ptr(c.Out.Count))
}

// describe checks an item against the function's types, and fills in its job but for State and Blocks.
func (f *deviceFunc) describe(job *handoff.Job, it *item, st *step, s *settings) error {
	in, out := &it.route.values[st.in], &it.route.values[st.out]
	if err := f.check(in.shape, out.shape, st.State); err != nil {
		return err
	}
	inBytes, outBytes := it.data[st.in].len*in.elemSize, it.data[st.out].len*out.elemSize
	if size := max(inBytes, outBytes); size > handoff.MaxBytes {
		return fmt.Errorf("an item of %d bytes is over a Func's limit of %d", size, handoff.MaxBytes)
	}
	job.InBytes, job.OutBytes, job.Index = uint32(inBytes), uint32(outBytes), int64(it.meta(st.meta).Index)
	job.InFrame, job.OutFrame = layoutOf(in.shape), layoutOf(out.shape)
	if f.Params != nil {
		clear(job.Params[:]) // a Param that was never set is zero
		if value := s.values[slices.Index(s.params, f.Params)]; value != nil {
			copy(job.Params[:], unsafe.Slice((*byte)(value), f.paramBytes))
		}
	}
	return nil
}

func layoutOf(s Shape) handoff.Frame {
	return handoff.Frame{Width: int32(s.Width), Height: int32(s.Height), Stride: int32(s.Stride)}
}

// check compares Go's types with the function's. A frame may be read as elements of any size.
func (f *deviceFunc) check(in, out Shape, planned int) error {
	sizes, state := f.sizes.Load(), planned
	if f.State != nil {
		state = cmp.Or(planned, len(f.State.core().first))
	}
	switch {
	case in.elem != nil && in.elemSize() != sizes.In:
		return fmt.Errorf("the function takes elements of %d bytes, but those of %v have %d", sizes.In, in, in.elemSize())
	case in.elem == nil && !in.IsFrame() && sizes.In != 0:
		return errors.New("the function of a source must take penstock::None")
	case out.elem != nil && out.elemSize() != sizes.Out:
		return fmt.Errorf("the function gives elements of %d bytes, but those of %v have %d", sizes.Out, out, out.elemSize())
	case sizes.Params != f.paramBytes:
		return fmt.Errorf("the function's parameters have %d bytes, but Params has %d", sizes.Params, f.paramBytes)
	case (sizes.State == 0) != (f.State == nil):
		return errors.New("either both the function and the Func must have a state, or neither")
	case sizes.State > 0 && state%sizes.State != 0:
		return fmt.Errorf("the function's state has elements of %d bytes, but the State has %d bytes", sizes.State, state)
	}
	return nil
}
