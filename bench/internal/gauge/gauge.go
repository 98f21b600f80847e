// Package gauge measures what this process holds during a long run, such as memory and goroutines, and checks that
// none of it grows. Resident memory, threads and descriptors are read only on Linux.
package gauge

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/device"
	"github.com/penstock-go/penstock/gpustage"
)

// The gauges are the indexes of a Reading.
const (
	Heap         = iota // MiB, after a garbage collection
	Resident            // MiB
	Pinned              // MiB of pooled buffers
	Device              // MiB in use on the first GPU, by all processes together
	DeviceFrames        // MiB that this process has for frames on GPUs
	Goroutines
	Threads
	Descriptors
	Children // processes
	count
)

var names = [count]string{
	"heap MiB", "resident MiB", "pinned MiB", "device MiB", "device frames MiB", "goroutines", "threads", "descriptors", "child processes",
}

// A Reading has a number for each gauge.
type Reading [count]float64

// Readings is how many readings a run has. Each is the mean of the samples of a tenth of the run.
const Readings = 10

// A Meter collects the readings of one run, and logs them.
type Meter struct {
	// Children returns the processes to count. If it is nil, none are counted.
	Children func() []int

	log      io.Writer
	gpu      *cuda.Context // nil without a GPU
	start    time.Time
	samples  []Reading // since the last reading
	readings []Reading
}

// Open returns a meter, which the caller must close. It reads the first GPU, if there is one and target is not the CPU.
func Open(log io.Writer, target gpustage.Target) *Meter {
	m := &Meter{log: log, start: time.Now()}
	if target == gpustage.CPU {
		return m
	}
	if gpu, err := cuda.Open(0); err == nil {
		m.gpu = gpu
		fmt.Fprintln(log, "device:", gpu.Device().Name)
	}
	return m
}

// Close releases the GPU.
func (m *Meter) Close() {
	if m.gpu != nil {
		_ = m.gpu.Close()
	}
}

// Sample reads each gauge once. It calls CUDA, so it must not run while a model captures its graph.
func (m *Meter) Sample() error {
	const mib = 1 << 20
	var r Reading
	var heap runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&heap)
	r[Heap] = float64(heap.HeapAlloc) / mib
	r[Pinned] = float64(buffers.ReadStats().PinnedBytes) / mib
	r[Goroutines] = float64(runtime.NumGoroutine())

	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		var size, resident float64
		_, _ = fmt.Sscan(string(statm), &size, &resident)
		r[Resident] = resident * float64(os.Getpagesize()) / mib
	}
	threads, _ := os.ReadDir("/proc/self/task")
	r[Threads] = float64(len(threads))
	descriptors, _ := os.ReadDir("/proc/self/fd")
	r[Descriptors] = float64(len(descriptors))
	if m.Children != nil {
		r[Children] = float64(len(m.Children()))
	}

	if m.gpu != nil {
		free, total, err := m.gpu.Memory()
		if err != nil {
			return err
		}
		frames := device.ReadStats()
		r[Device] = float64(total-free) / mib
		r[DeviceFrames] = float64(frames.InUseBytes+frames.IdleBytes) / mib
	}
	m.samples = append(m.samples, r)
	return nil
}

// EndReading makes a reading of the samples since the last one, and logs it after progress. It leaves out the gauges that are 0.
func (m *Meter) EndReading(progress string) {
	r := mean(m.samples)
	m.samples = m.samples[:0]
	m.readings = append(m.readings, r)
	fmt.Fprintf(m.log, "%v: %s", time.Since(m.start).Round(time.Second), progress)
	for i, name := range names {
		if r[i] > 0 {
			fmt.Fprintf(m.log, ", %.1f %s", r[i], name)
		}
	}
	fmt.Fprintln(m.log)
}

// Watch takes all the readings of a run of that length, from samples at even intervals. If ctx ends first, it returns
// nil, so that the caller can report the cause. Check then fails.
func (m *Meter) Watch(ctx context.Context, length time.Duration, progress func() string) error {
	const samples = 20
	due := time.Now()
	for range Readings {
		for range samples {
			due = due.Add(length / Readings / samples)
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(time.Until(due)):
			}
			if err := m.Sample(); err != nil {
				return err
			}
		}
		m.EndReading(progress())
	}
	return nil
}
