package gpustage

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/driver"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/gpu/cpuexec"
	"github.com/penstock-go/penstock/internal/gpu/job"
	"github.com/penstock-go/penstock/internal/gpu/port"
	"github.com/penstock-go/penstock/internal/gpu/resource"
	"github.com/penstock-go/penstock/internal/gpu/route"
	"github.com/penstock-go/penstock/internal/gpu/sched"
	"github.com/penstock-go/penstock/internal/gpu/streamexec"
	"github.com/penstock-go/penstock/internal/gpu/streamwait"
	"github.com/penstock-go/penstock/internal/handoff"
)

// A run is a program in one run of a pipeline. It chooses the devices, and puts the packages of internal/gpu
// together.
type run struct {
	*program
	node     *flow.Node
	stepwise bool // wait after every op
	devices  []*resource.Device
	whyCPU   string // set if there are no devices
	admitter *job.Admitter
	opened
}

// start opens a stage, and returns what takes its items. All that it opens is closed when the run ends.
func start(p *program, ends *job.Ends) (itemInput, error) {
	r := &run{program: p, node: ends.Node, stepwise: p.debug || os.Getenv("PENSTOCK_DEBUG_GPU") == "1"}
	r.atEnd(r.closeDevices)
	if err := r.chooseDevices(); err != nil {
		return nil, err
	}
	r.openAdmitter()
	switch {
	case len(r.devices) == 0:
		return sched.Start(&cpuexec.Executor{Node: r.node, Batch: r.batch.size, Gather: r.wantedBatch}, r.admitter, ends, 0), nil
	case r.transport == Handoff:
		return r.startResident(ends)
	}
	return r.startStreams(ends)
}

func (r *run) startStreams(ends *job.Ends) (itemInput, error) {
	executor, err := streamexec.Open(streamexec.Config{
		Node: r.node, Devices: r.devices, Slots: cmp.Or(r.slots, defaultSlots), Batch: cmp.Or(r.batch.size, r.wantedBatch),
		Wait: streamwait.Policy(r.wait), Registered: r.registered, Blocking: len(r.plans) > 0, Stepwise: r.stepwise,
	})
	r.atEnd(executor.Close)
	if err != nil {
		return nil, err
	}
	r.admitter.Devices, r.admitter.RankOf = len(r.devices), executor.RankOf
	if r.isPlainFrame(r.segments[0].from) && r.key == nil { // A user's key function may read the pixels.
		r.node.TakeDeviceItems()
	}
	if r.givesPlainFrames() && r.node.KeepOnDevice() {
		r.admitter.Routes.Program.Segments[0].To.Place = port.Anywhere
		r.admitter.Bypass.Program.Segments[0].To.Place = port.Anywhere
	}
	return sched.Start(executor, r.admitter, ends, r.batch.maxWait), nil
}

func (r *run) openAdmitter() {
	a := &job.Admitter{Params: new(job.Params)}
	r.admitter = a
	a.Routes.Program = r.forPlanning()
	a.Bypass.Program = &route.Program{Shaped: r.shaped, Segments: []route.Segment{{From: r.segments[0].from, To: r.segments[0].to}}}
	if r.observes() {
		a.When, a.Skipped = r.ops[0].When, r.ops[0].Skipped
	}
	if r.key != nil {
		a.Key = r.key.of
	}
	for _, s := range r.states {
		store := s.Open()
		a.Stores = append(a.Stores, store)
		r.atEnd(store.Close)
	}
	r.atEnd(func() error {
		a.Routes.Close()
		a.Bypass.Close()
		return nil
	})
}

func (r *run) chooseDevices() error {
	if r.target == CPU {
		r.useCPU("the stage was told to")
		return r.openOps(false)
	}
	err := r.useGPUs()
	if err == nil {
		return nil
	}
	found := len(r.devices) > 0
	if r.target != Auto || (found && !cannotLoad(err)) {
		return err
	}
	if found {
		r.node.Log().Warn().Err(err).Msg("the GPU cannot run this stage, so it runs on the CPU")
	}
	why, _, _ := strings.Cut(err.Error(), "\n")
	r.useCPU(why)
	if err := r.closeDevices(); err != nil {
		return err
	}
	return r.openOps(false)
}

// cannotLoad reports whether this machine, rather than the code, is why a module or an op cannot be loaded.
func cannotLoad(err error) bool {
	if errors.Is(err, cuda.ErrNoCompiler) || errors.Is(err, ErrCPUOnly) {
		return true
	}
	failure, ok := errors.AsType[*cuda.Error](err)
	return ok && driver.Result(failure.Code).TooOld()
}

func (r *run) useCPU(why string) {
	r.whyCPU = why
	r.node.SetDevice("cpu", why)
}

func (r *run) openDevices() error {
	indices, _ := r.target.devices()
	var names []string
	for _, index := range indices {
		ctx, err := cuda.Open(index)
		if err != nil {
			return err
		}
		d := resource.NewDevice(ctx, r.stepwise)
		r.devices = append(r.devices, d)
		if err := r.loadModules(d); err != nil {
			return err
		}
		names = append(names, fmt.Sprintf("cuda:%d (%s)", index, ctx.Device().Name))
	}
	why := "the stage was told to"
	if r.target == Auto {
		why = "it is the first usable GPU"
	}
	r.node.SetDevice(strings.Join(names, ", "), why)
	return nil
}

func (r *run) loadModules(d *resource.Device) error {
	for _, op := range r.ops {
		if op.Module == nil {
			continue
		}
		if _, err := d.Load(&op.Module.code); err != nil {
			return fmt.Errorf("op %q: %w", op.Name, err)
		}
	}
	return nil
}

func (r *run) closeDevices() error {
	err := r.closeOps()
	for _, d := range r.devices {
		err = cmp.Or(err, d.Close())
	}
	r.devices = nil
	r.leaveGPUs()
	return err
}

// atEnd runs cleanup when the run ends, the last added first. After a fault every call of the driver fails,
// and that is not reported again.
func (r *run) atEnd(cleanup func() error) {
	r.node.Defer(func() error {
		err := cleanup()
		for _, fault := range []error{cuda.ErrMustRestart, handoff.ErrStuck} {
			if errors.Is(err, fault) && errors.Is(r.node.Cause(), fault) {
				return nil
			}
		}
		return err
	})
}
