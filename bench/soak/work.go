package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

type work struct {
	device       gpustage.Target
	inputs, want []*frame.Frame
	frames, runs atomic.Int64
}

func ops(device gpustage.Target) pipeline.Stage[*frame.Frame, *frame.Frame] {
	return gpustage.New(gpustage.Device(device), kernels.Resize(640, 0), kernels.Gray(), kernels.Gaussian(5, 1.2), kernels.Sobel())
}

// newWork makes pictures of many sizes and formats, and on the CPU the results that they must give.
func newWork(ctx context.Context, device gpustage.Target) (*work, error) {
	w, noise := &work{device: device}, rand.NewChaCha8([32]byte{})
	random, formats := rand.New(noise), []frame.Format{frame.RGB, frame.NV12, frame.RGBA, frame.I420, frame.Gray}
	for i := range 41 {
		layout := frame.Layout{Format: formats[i%len(formats)], Width: 320 + random.IntN(1601), Height: 1 + random.IntN(1080)}
		f := &frame.Frame{Layout: layout, Pix: make([]byte, layout.Size())}
		_, _ = noise.Read(f.Pix) // It cannot fail.
		w.inputs = append(w.inputs, f)
	}
	return w, stage.FromSlice(w.inputs).Via(ops(gpustage.CPU)).To(stage.ToSlice(&w.want)).Run(ctx)
}

// pick chooses the input for a position in a stream. Sizes change every few frames, and stay in between.
func (w *work) pick(index int) int { return index / 3 * 7 % len(w.inputs) }

// run runs one pipeline, which starts at the given position, until over ends. Then it drains or cancels it.
func (w *work) run(over context.Context, first int, abruptly bool) error {
	sent, next := first, first
	source := stage.NewSource(func(_ context.Context, out *stage.Emitter[*frame.Frame]) error {
		for more := true; more; sent++ {
			f := new(*w.inputs[w.pick(sent)])
			if sent%4 != 0 { // The others stay in ordinary memory.
				f = f.Clone()
			}
			f.Index = sent
			more = out.Send(f)
			f.Release()
		}
		return nil
	})
	sink := stage.ForEach(func(_ context.Context, f *frame.Frame) error {
		if want := w.want[w.pick(next)]; f.Index != next || f.Layout != want.Layout || !bytes.Equal(f.Pix, want.Pix) {
			return fmt.Errorf("frame %d (%v) is not the expected frame %d (%v)", f.Index, f.Layout, next, want.Layout)
		}
		if next++; next%500 == 0 {
			time.Sleep(200 * time.Millisecond)
		}
		w.frames.Add(1)
		return nil
	})

	ctx, cancel := context.WithCancel(context.WithoutCancel(over))
	defer cancel()
	run := source.Via(ops(w.device)).To(sink).Start(ctx, pipeline.Grace(time.Minute))
	stop := run.Drain
	if abruptly {
		stop = cancel
	}
	defer context.AfterFunc(over, stop)()
	w.runs.Add(1)
	switch err := run.Wait(); {
	case abruptly && errors.Is(err, context.Canceled) && !errors.Is(err, pipeline.ErrStuck):
		return nil
	case err == nil && next != sent:
		return fmt.Errorf("a drain lost %d frames", sent-next)
	default:
		return err
	}
}

// churn starts and stops pipelines, and cancels every other one in mid-flight.
func (w *work) churn(over context.Context) error {
	for i := 0; over.Err() == nil; i++ {
		short, cancel := context.WithTimeout(over, time.Duration(1+i*37%400)*time.Millisecond)
		err := w.run(short, i*101, i%2 == 0)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}
