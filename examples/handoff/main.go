// Command handoff closes a control loop over the GPU, by flag handoff and by streams, and prints how long
// each round trip took. Without a GPU the controller's Go twin runs instead.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/pipeline"
)

//go:generate go run github.com/penstock-go/penstock/internal/ptxgen -I../../internal/handoff --fmad=false control.cu

//go:embed control.ptx
var ptx string

const channels = 1024 // 4 KiB each way

type (
	signal = buffers.Slice[float32]
	gains  struct{ proportional, integral float32 }
)

func main() {
	log.SetFlags(0)
	steps := flag.Int("steps", 100_000, "round trips in each mode")
	flag.Parse()
	if err := compare(context.Background(), os.Stdout, *steps); err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context, w io.Writer, steps int) error {
	if steps < 1 {
		return fmt.Errorf("-steps must be positive, got %d", steps)
	}
	for _, mode := range []gpustage.Transport{gpustage.Handoff, gpustage.Streams} {
		service, err := pipeline.Serve(ctx, controller(mode))
		if err != nil {
			return err
		}
		took, worst, err := closeLoop(ctx, service, steps)
		service.Drain()
		if err := errors.Join(err, service.Wait()); err != nil {
			return err
		}
		stats, _ := service.Stats().Stage("control")
		fmt.Fprintf(w, "%v mode on %s: %s\nlargest error after %d steps: %.6f\n", mode, stats.Device, stats.DeviceReason, steps, worst)
		histogram(w, took)
	}
	return nil
}

func controller(mode gpustage.Transport) pipeline.Stage[signal, signal] {
	tuning := gpustage.NewParam(gains{proportional: 0.8, integral: 0.05})
	control := gpustage.Func{
		Kernel: gpustage.PTX(ptx).Kernel("control"),
		State:  gpustage.NewState(make([]float32, channels)...),
		Params: tuning,
		Go:     func(w *gpustage.Work) error { return controlOnCPU(w, tuning.Get(w)) },
	}
	return gpustage.Of[signal, signal](control, gpustage.Mode(mode), gpustage.Wait(gpustage.Spin))
}

func controlOnCPU(w *gpustage.Work, g gains) error {
	sums, out := gpustage.As[float32](w.State), gpustage.As[float32](w.Out)
	for i, e := range gpustage.As[float32](w.In) {
		sums[i] += e
		out[i] = float32(g.proportional*e) + float32(g.integral*sums[i]) // the conversions keep Go from fusing
	}
	return nil
}

// closeLoop steers a sluggish plant towards a sine wave, and times the controller's answers.
func closeLoop(ctx context.Context, service *pipeline.Service[signal, signal], steps int) (took []time.Duration, worst float32, err error) {
	var target, plant [channels]float32
	for i := range target {
		target[i] = float32(math.Sin(2 * math.Pi * float64(i) / channels))
	}
	errs := buffers.NewSlice[float32](channels)
	defer errs.Release()
	took = make([]time.Duration, steps)
	for step := range took {
		for i := range plant {
			errs.Data[i] = target[i] - plant[i]
		}
		start := time.Now()
		drive, err := service.Call(ctx, errs)
		if err != nil {
			return nil, 0, err
		}
		took[step] = time.Since(start)
		for i, u := range drive.Data {
			plant[i] += (u - plant[i]) / 8
		}
		drive.Release()
	}
	return took, max(slices.Max(errs.Data), -slices.Min(errs.Data)), nil
}

func histogram(w io.Writer, took []time.Duration) {
	slices.Sort(took)
	micros := func(q float64) float64 { return took[int(q*float64(len(took)-1))].Seconds() * 1e6 }
	fmt.Fprintf(w, "p50 %.1f µs, p99 %.1f µs, p99.9 %.1f µs, longest %.0f µs\n", micros(0.5), micros(0.99), micros(0.999), micros(1))
	row := func(label string, n int) {
		if n > 0 {
			fmt.Fprintf(w, "%12s %8d %s\n", label, n, strings.Repeat("█", 50*n/len(took)))
		}
	}
	counted := 0
	for _, limit := range []time.Duration{2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 128} {
		below, _ := slices.BinarySearch(took, limit*time.Microsecond)
		row(fmt.Sprintf("< %d µs", limit), below-counted)
		counted = below
	}
	row("longer", len(took)-counted)
	fmt.Fprintln(w)
}
