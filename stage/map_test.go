package stage_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func sleepFor(ms func(int) int, opts ...stage.Option) pipeline.Stage[int, int] {
	return pure(func(v int) int {
		time.Sleep(time.Duration(ms(v)) * time.Millisecond)
		return v
	}, opts...)
}

func TestWorkersRunSideBySideAndKeepOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, slowFirst := time.Now(), func(v int) int { return 40 - 10*v }
		assert.Equal(t, upTo(4), collect(t, stage.FromSlice(upTo(4)).Via(sleepFor(slowFirst, stage.Workers(4)))))
		assert.Equal(t, 40*time.Millisecond, time.Since(start))
		assert.Equal(t, []int{3, 2, 1, 0}, collect(t, stage.FromSlice(upTo(4)).Via(sleepFor(slowFirst, stage.Workers(4), stage.Unordered()))))
	})
}

func TestASlowKeyHoldsUpOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		byParity := stage.MapByKey(func(v int) int { return v % 2 }, func(_ context.Context, v int) (int, error) {
			if v == 0 {
				time.Sleep(time.Second)
			}
			return v, nil
		}, stage.Workers(3))
		assert.Equal(t, []int{1, 3, 5, 0, 2, 4}, collect(t, stage.FromSlice(upTo(6)).Via(byParity)))
	})
}

func TestOneSlowItemBoundsAnOrderedMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowFirst := sleepFor(func(v int) int { return 1000 * max(0, 1-v) }, stage.Workers(2), stage.Capacity(10))
		run := stage.FromSlice(upTo(1000)).Via(slowFirst).To(stage.Discard[int]()).Start(t.Context())
		synctest.Wait()
		s := statsOf(t, run, "map")
		assert.Equal(t, []int{11, 10, 10, 2}, []int{int(s.In), s.Queued, s.Capacity, s.Lanes})
		require.NoError(t, run.Wait())
	})
}

func TestALoneItemComesOutAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		id := func(v int) int { return v }
		both := stage.FanOut(paced(0).Via(pure(id, stage.Workers(4))).Via(stage.Queue[int](100)), 2)
		var got journal[int]
		run := stage.Merge(both...).Via(stage.Keyed(id, pure(id), time.Hour)).To(got.sink()).Start(t.Context())
		synctest.Wait()
		assert.Equal(t, []int{0, 0}, got.all())
		run.Drain()
		require.NoError(t, run.Wait())
	})
}

// Quick calls take a shorter path, on which a row of stages shares one recover.
func TestAPanicAmongQuickCallsBelongsToItsOwnStage(t *testing.T) {
	slice := stage.FromSlice(upTo(20_000))
	for name, source := range map[string]pipeline.Stream[int]{
		"slice": slice, "queue": slice.Via(stage.Queue[int](64)), "iterator": stage.FromSeq(slices.Values(upTo(20_000))),
	} {
		t.Run(name, func(t *testing.T) { panicAmongQuickCalls(t, source) })
	}
}

func panicAmongQuickCalls(t *testing.T, source pipeline.Stream[int]) {
	id := pure(func(v int) int { return v })
	touchy := pure(func(v int) int { return v + 0/(v%1000) }).Named("touchy")
	var dead []pipeline.Failed[int]
	got := collect(t, source.Via(id).Via(touchy.DeadLetter(stage.ToSlice(&dead))).Via(id))

	assert.Equal(t, slices.DeleteFunc(upTo(20_000), func(v int) bool { return v%1000 == 0 }), got)
	require.Len(t, dead, 20)
	for i, f := range dead {
		assert.Equal(t, 1000*i, f.Item)
		assert.ErrorContains(t, f.Err, `stage "touchy": panic: runtime error: integer divide by zero`)
		assert.ErrorContains(t, f.Err, "map_test.go")
	}
}

func TestCountsAreExactOnTheQuickPath(t *testing.T) {
	run := stage.FromSlice(upTo(50_000)).Via(stage.Filter(func(v int) bool { return v%5 == 0 })).Via(stage.Queue[int](64)).
		Via(failOn(40_000).OnError(pipeline.Skip)).To(stage.Discard[int]()).Start(t.Context())
	require.NoError(t, run.Wait())
	var got [][4]int64
	for _, s := range run.Stats().Stages {
		got = append(got, [4]int64{s.In, s.Out, s.Filtered, s.Errors})
	}
	assert.Equal(t, [][4]int64{{0, 50_000}, {50_000, 10_000, 40_000}, {10_000, 10_000}, {10_000, 9_999, 0, 1}, {9_999, 9_999}}, got)
}

func TestACancelStopsQuickCallsAtTheNextItem(t *testing.T) {
	for _, source := range []pipeline.Stream[int]{endless(), stage.FromSlice(upTo(99_999)), endless().Via(stage.Queue[int](500))} {
		ctx, cancel := context.WithCancel(t.Context())
		var last atomic.Int64
		err := source.To(stage.ForEach(func(_ context.Context, v int) error {
			if last.Store(int64(v)); v == 5000 {
				cancel()
			}
			return nil
		})).Run(ctx)
		cancel()
		assert.ErrorIs(t, err, context.Canceled)
		assert.EqualValues(t, 5000, last.Load())
	}
}

func TestBadArgumentsAreErrorsThatNameTheStage(t *testing.T) {
	id := func(v int) int { return v }
	run := func(st pipeline.Stage[int, int]) error {
		return endless().Via(st).To(stage.Discard[int]()).Run(t.Context())
	}
	flat := func(st pipeline.Stage[int, []int]) error { return run(pipeline.Chain(st, stage.Flatten[int]())) }
	window := func(st pipeline.Stage[int, stage.Window[int]]) error {
		return pipeline.Via(endless(), st).To(stage.Discard[stage.Window[int]]()).Run(t.Context())
	}
	for want, err := range map[string]error{
		`stage "batch": size must be positive, got 0`:                 flat(stage.Batch[int](0, time.Second)),
		`stage "batch": wait must not be negative, got -1s`:           flat(stage.Batch[int](1, -time.Second)),
		`stage "batch": it does not take the option Workers`:          flat(stage.Batch[int](1, 0, stage.Workers(2))),
		`stage "batch": this kind of stage cannot retry an item`:      flat(stage.Batch[int](1, 0).Retry(2, 0)),
		`stage "map": workers must be positive, got -1`:               run(pure(id, stage.Workers(-1))),
		`stage "map#2": function is nil`:                              run(pipeline.Chain(pure(id), stage.Map[int, int](nil))),
		`stage "mine": function is nil`:                               run(stage.Filter[int](nil).Named("mine")),
		`stage "map": timeout must be positive, got 0s`:               run(pure(id).Timeout(0)),
		`stage "map": unknown error policy 9`:                         run(pure(id).OnError(9)),
		`stage "queue": size must be positive, got 0`:                 run(stage.Queue[int](0)),
		`stage "sample": every must be positive, got 0`:               run(stage.Sample[int](0)),
		`stage "take": count must not be negative, got -1`:            run(stage.Take[int](-1)),
		`stage "throttle": period must be positive, got 0s`:           run(stage.Throttle[int](1, 0)),
		`stage "scan": function is nil`:                               run(stage.Keyed(id, stage.Scan[int, int](0, nil), time.Second)),
		`stage "unset": a zero Stage cannot run`:                      run(pipeline.Stage[int, int]{}),
		`stage "sliding": size 1h0m0s is more than 10000 times`:       window(stage.Sliding[int](time.Hour, time.Millisecond)),
		`stage "session": event time function is nil`:                 window(stage.Session(time.Hour, stage.EventTime[int](nil, 0))),
		`stage "chan": channel is nil`:                                stage.FromChan[int](nil).To(stage.Discard[int]()).Run(t.Context()),
		`stage "for-each": function is nil`:                           endless().To(stage.ForEach[int](nil)).Run(t.Context()),
		`stage "merge": number of streams must be positive, got 0`:    stage.Merge[int]().To(stage.Discard[int]()).Run(t.Context()),
		`stage "fan-out": number of branches must be positive, got 0`: stage.FanOut(endless(), 0)[0].To(stage.Discard[int]()).Run(t.Context()),
	} {
		assert.ErrorContains(t, err, want)
	}
}
