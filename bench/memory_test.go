package bench

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// BenchmarkMemory reports the most live heap that a run of n items of 1 KiB had. It must not grow with n.
func BenchmarkMemory(b *testing.B) {
	type item struct {
		key     int
		payload []byte
	}
	stall := func(opts ...stage.Option) pipeline.Stage[item, item] {
		return stage.Tap(func(_ context.Context, v item) error {
			if v.key == 0 {
				time.Sleep(time.Second)
			}
			return nil
		}, opts...)
	}
	cases := map[string]pipeline.Stage[item, item]{
		"stalled-sink":  pipeline.Chain(stage.Queue[item](queueSize), stall()),
		"one-slow-item": stall(stage.Workers(4)),
		"distinct-keys": stage.Keyed(func(v item) int { return v.key }, stage.Skip[item](0), 5*time.Millisecond),
	}
	for name, st := range cases {
		for _, n := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				source := stage.FromSeq(func(yield func(item) bool) {
					for i := range n {
						if !yield(item{i, make([]byte, 1024)}) {
							return
						}
					}
				})
				for b.Loop() {
					b.ReportMetric(peakHeap(b, source.Via(st).To(stage.Discard[item]()).Start(b.Context())), "peak-MiB")
				}
			})
		}
	}
}

func peakHeap(b *testing.B, run *pipeline.Run) float64 {
	var peak uint64
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-run.Done():
			require.NoError(b, run.Wait())
			return float64(peak) / (1 << 20)
		case <-tick:
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.HeapAlloc)
		}
	}
}
