package bench

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/destel/rill"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func addOne(v int) int  { return v + 1 }
func triple(v int) int  { return v * 3 }
func subTwo(v int) int  { return v - 2 }
func isEven(v int) bool { return v%2 == 0 }

func count(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

// perItem runs sum, checks its result, and reports the time and the allocations for each of n items.
func perItem(b *testing.B, n, want int, sum func() (int, error)) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for b.Loop() {
		got, err := sum()
		require.NoError(b, err)
		require.Equal(b, want, got)
	}
	runtime.ReadMemStats(&after)
	items := float64(b.N * n)
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/items, "ns/item")
	b.ReportMetric(float64(after.Mallocs-before.Mallocs)/items, "allocs/item")
}

var (
	first  = stage.Map(func(_ context.Context, v int) (int, error) { return addOne(v), nil })
	second = stage.Map(func(_ context.Context, v int) (int, error) { return triple(v), nil })
	third  = stage.Map(func(_ context.Context, v int) (int, error) { return subTwo(v), nil })
)

func sumPenstock(items []int, stages ...pipeline.Stage[int, int]) (sum int, err error) {
	s := stage.FromSlice(items)
	for _, st := range stages {
		s = s.Via(st)
	}
	err = s.To(stage.ForEach(func(_ context.Context, v int) error { sum += v; return nil })).Run(context.Background())
	return sum, err
}

func sumRill(s <-chan rill.Try[int]) (sum int, err error) {
	err = rill.ForEach(s, 1, func(v int) error { sum += v; return nil })
	return sum, err
}

// queueSize is that of every queue and channel in these benchmarks.
const queueSize = 256

func viaChannel(in <-chan int, fn func(int) (int, bool)) <-chan int {
	out := make(chan int, queueSize)
	go func() {
		defer close(out)
		for v := range in {
			if v, keep := fn(v); keep {
				out <- v
			}
		}
	}()
	return out
}

// BenchmarkChain sends two million ints through three maps and a filter.
func BenchmarkChain(b *testing.B) {
	items, want := count(2_000_000), 0
	for _, v := range items {
		if v = subTwo(triple(addOne(v))); isEven(v) {
			want += v
		}
	}
	run := func(name string, sum func() (int, error)) {
		b.Run(name, func(b *testing.B) { perItem(b, len(items), want, sum) })
	}
	run("penstock", func() (int, error) {
		return sumPenstock(items, first, second, third, stage.Filter(isEven))
	})
	run("penstock-queued", func() (int, error) {
		q := stage.Queue[int](queueSize)
		return sumPenstock(items, q, first, q, second, q, third, q, stage.Filter(isEven), q)
	})
	run("channels", func() (sum int, _ error) {
		source := make(chan int, queueSize)
		go func() {
			defer close(source)
			for _, v := range items {
				source <- v
			}
		}()
		var s <-chan int = source
		s = viaChannel(s, func(v int) (int, bool) { return addOne(v), true })
		s = viaChannel(s, func(v int) (int, bool) { return triple(v), true })
		s = viaChannel(s, func(v int) (int, bool) { return subTwo(v), true })
		for v := range viaChannel(s, func(v int) (int, bool) { return v, isEven(v) }) {
			sum += v
		}
		return sum, nil
	})
	run("rill", func() (int, error) {
		s := rill.FromSlice(items, nil)
		s = rill.Map(s, 1, func(v int) (int, error) { return addOne(v), nil })
		s = rill.Map(s, 1, func(v int) (int, error) { return triple(v), nil })
		s = rill.Map(s, 1, func(v int) (int, error) { return subTwo(v), nil })
		return sumRill(rill.Filter(s, 1, func(v int) (bool, error) { return isEven(v), nil }))
	})
}

// workFor returns a function that computes for about d. It counts steps rather than watch the clock, so
// that time off the CPU is not taken for work.
func workFor(d time.Duration) func(int) int {
	churn := func(v, steps int) int {
		for range steps {
			v = v*1664525 + 1013904223
		}
		return v & 0xff
	}
	const probe = 1_000_000
	best := time.Hour
	for i := range 20 {
		start := time.Now()
		runtime.KeepAlive(churn(i, probe))
		best = min(best, time.Since(start))
	}
	steps := int(probe * d / best)
	return func(v int) int { return churn(v, steps) }
}

// BenchmarkOrderedMap maps items of 20 µs in order, on two cores.
func BenchmarkOrderedMap(b *testing.B) {
	items, work, want := count(20_000), workFor(20*time.Microsecond), 0
	for _, v := range items {
		want += work(v)
	}
	run := func(name string, sum func() (int, error)) {
		b.Run(name, func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
			perItem(b, len(items), want, sum)
		})
	}
	run("serial", func() (sum int, _ error) {
		for _, v := range items {
			sum += work(v)
		}
		return sum, nil
	})
	run("penstock", func() (int, error) {
		return sumPenstock(items, stage.Map(func(_ context.Context, v int) (int, error) { return work(v), nil }, stage.Workers(2)))
	})
	run("rill", func() (int, error) {
		return sumRill(rill.OrderedMap(rill.FromSlice(items, nil), 2, func(v int) (int, error) { return work(v), nil }))
	})
}

// BenchmarkCall is a lone call into an embedded pipeline of three maps.
func BenchmarkCall(b *testing.B) {
	service, err := pipeline.Serve(b.Context(), pipeline.Chain(pipeline.Chain(first, second), third))
	require.NoError(b, err)
	b.ReportAllocs()
	for b.Loop() {
		if got, err := service.Call(context.Background(), 1); err != nil || got != 4 {
			b.Fatal(got, err)
		}
	}
	service.Drain()
	require.NoError(b, service.Wait())
}
