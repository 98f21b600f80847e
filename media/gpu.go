package media

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/gpu/streamwait"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
)

// This file has what decoding and encoding JPEG on the GPU share: whether that is done, and what the stats say of it.

// gpuJPEGConfig returns how a codec is to work beside a GPU stage, which may be nil. It reports false if the codec
// cannot or must not use a GPU. A stage that was told to use the CPU never gets as far as the driver.
func gpuJPEGConfig(gpu *flow.GPU) (gpujpeg.Config, bool) {
	if gpu == nil || gpu.CPUCodecs || !hasDevices(gpu) {
		return gpujpeg.Config{}, false
	}
	return gpujpeg.Config{Devices: gpu.Devices, Slots: gpu.Slots, Batch: gpu.Batch, Wait: streamwait.Policy(gpu.Wait)}, true
}

// hasDevices reports whether the stage wants a GPU and the machine has one.
func hasDevices(gpu *flow.GPU) bool {
	if len(gpu.Devices) == 0 {
		return false
	}
	_, err := cuda.Devices()
	return err == nil
}

// noteCPU returns what a codec stage on the CPU calls for each JPEG. In a run that uses a GPU, it says once
// why JPEG does not. lacks says what the machine lacks for that, if anything.
func (o *options) noteCPU(n *flow.Node, done string, lacks func() error) func() {
	return sync.OnceFunc(func() {
		stages := n.AllGPUs()
		if !slices.ContainsFunc(stages, hasDevices) {
			return
		}
		why := "the GPU does that only next to GPU ops, with no step between that reads pixels or has a dead-letter sink, and not on live input"
		if o.portableIn(n)() {
			why = "codecs is set to cpu"
		} else if err := lacks(); err != nil {
			why = err.Error()
		}
		n.Note("codec", "JPEG is "+done+" on the CPU: "+why)
	})
}

// A gpuCodec is the part of a codec stage on the GPU that does not depend on the direction.
type gpuCodec struct {
	node *flow.Node
	done string // "decoded" or "encoded"

	// The stage has as many workers as the GPU needs. cores lets only so many of them work on the CPU as
	// the option Workers allows.
	cores chan struct{}
}

// newGPUCodec has closeCodec called when the run ends.
func newGPUCodec(o *options, n *flow.Node, done string, closeCodec func() error) *gpuCodec {
	n.Defer(func() error {
		err := closeCodec()
		if errors.Is(err, cuda.ErrMustRestart) && errors.Is(n.Cause(), cuda.ErrMustRestart) {
			return nil // After a fault every call of the driver fails, and the run has reported it.
		}
		return err
	})
	return &gpuCodec{node: n, done: done, cores: make(chan struct{}, o.workers)}
}

// onCPU calls work once a core is free, unless the stage stops first.
func (c *gpuCodec) onCPU(work func() error) error {
	ctx := c.node.Context()
	select {
	case c.cores <- struct{}{}:
		defer func() { <-c.cores }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// count counts a picture that the GPU has done. It reports whether that was the first.
func (c *gpuCodec) count() (first bool) { return c.node.Counter(c.done+" on the GPU").Add(1) == 1 }

func (c *gpuCodec) noteUsed(how string) { c.node.Note("nvJPEG", "JPEG is "+c.done+" "+how) }

// noteRefusal counts a picture that the GPU got and left to the CPU.
func (c *gpuCodec) noteRefusal(m frame.Meta, why error) {
	key := "not " + c.done + " on the GPU"
	c.node.CountNote(key, key, func(count int64) string {
		return fmt.Sprintf("the GPU left %d to be %s on the CPU (%q: %v)", count, c.done, m.Name, why)
	})
}

// gpuFailure returns an error that ends the run whatever the error policy, since no picture is to blame for it.
func gpuFailure(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return flow.Fatal(err)
}
