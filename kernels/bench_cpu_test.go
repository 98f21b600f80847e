//go:build unix

package kernels_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// With -cpu 1, this gives the time that a frame takes on one core.
func BenchmarkCPU(b *testing.B) {
	run := func(b *testing.B, f *frame.Frame, ops []gpustage.Op) {
		b.ReportAllocs()
		before := cpuTime(b)
		pump(b, b.N, f, gpustage.New(parts(gpustage.CPU, ops...)...))
		b.ReportMetric((cpuTime(b)-before).Seconds()*1e3/float64(b.N), "cpu-ms/op")
	}
	eachBenchmark(b, run)
	// The noise above has transparent pixels everywhere, which is the worst case for twins, and a rare one.
	opaque := as(frame.RGBA, pooled1080p(b, frame.RGB))
	for _, c := range benchmarks() {
		b.Run("opaque/"+c.name, func(b *testing.B) { run(b, opaque, c.ops) })
	}
}
