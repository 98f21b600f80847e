package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBad = errors.New("bad item")

func count(n int) pipeline.Stream[int] {
	return stage.FromSeq(func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	})
}

func tap(fn func(int) error, opts ...stage.Option) pipeline.Stage[int, int] {
	return stage.Tap(func(_ context.Context, v int) error { return fn(v) }, opts...)
}

func failOn(bad int) pipeline.Stage[int, int] {
	return tap(func(v int) error {
		if v == bad {
			return errBad
		}
		return nil
	})
}

func nap(d time.Duration, opts ...stage.Option) pipeline.Stage[int, int] {
	return tap(func(int) error { time.Sleep(d); return nil }, opts...)
}

var discard = stage.Discard[int]()

func TestASourcesErrorDrainsWhatItGave(t *testing.T) {
	for _, fail := range []func() error{func() error { return errBad }, func() error { panic(errBad) }} {
		var got [][]int
		source := stage.NewSource(func(_ context.Context, out *stage.Emitter[int]) error {
			out.Send(1)
			out.Send(2)
			return fail()
		}).Named("camera")
		err := pipeline.Via(source, stage.Batch[int](10, time.Hour)).To(stage.ToSlice(&got)).Run(t.Context())
		assert.ErrorIs(t, err, errBad)
		assert.ErrorContains(t, err, `stage "camera": `)
		assert.Equal(t, [][]int{{1, 2}}, got)
	}
}

func TestAStageIsNamedOnceForItsErrorsInARow(t *testing.T) {
	errLog := errors.New("the log is cut short")
	source := stage.NewSource(func(_ context.Context, out *stage.Emitter[int]) error {
		out.Defer(func() error { return errLog })
		out.Defer(func() error { return errors.New("no goodbye") })
		out.Send(0)
		return nil
	})
	err := source.Via(failOn(0)).To(discard).Run(t.Context())
	assert.EqualError(t, err, `stage "tap": bad item; stage "source": no goodbye; the log is cut short`)
	assert.ErrorIs(t, err, errBad)
	assert.ErrorIs(t, err, errLog)
}

func TestAPanicIsAnErrorWithItsStageAndStack(t *testing.T) {
	err := count(5).Via(tap(func(int) error { panic("boom") }, stage.Workers(2)).Named("blur")).To(discard).Run(t.Context())
	named, ok := errors.AsType[*pipeline.Error](err)
	require.True(t, ok)
	assert.Equal(t, "blur", named.Stage)
	assert.EqualError(t, named.Err, "panic: boom")
	assert.Contains(t, string(named.Stack), "run_test.go")
}

func TestGoexitInAStageEndsTheRun(t *testing.T) {
	for _, workers := range []int{1, 3} {
		err := count(500).Via(tap(func(int) error { runtime.Goexit(); return nil }, stage.Workers(workers))).To(discard).Run(t.Context())
		assert.ErrorContains(t, err, "Goexit")
	}
}

func TestGoexitWhileASinkOpensOrASourceCleansUpFailsTheRun(t *testing.T) {
	sink := stage.NewSink(func(context.Context) (stage.Writer[int], error) { runtime.Goexit(); return nil, errBad })
	assert.ErrorContains(t, count(1).To(sink).Run(t.Context()), `stage "sink": its goroutine was ended by runtime.Goexit`)
	source := stage.NewSource(func(_ context.Context, out *stage.Emitter[int]) error {
		out.Defer(func() error { runtime.Goexit(); return nil })
		return nil
	})
	assert.ErrorContains(t, source.To(discard).Run(t.Context()), `stage "source": its goroutine was ended by runtime.Goexit`)
}

func TestGoexitInALoneCallFailsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, err := pipeline.Serve(t.Context(), tap(func(int) error { runtime.Goexit(); return nil }))
		require.NoError(t, err)
		go func() { _, _ = service.Call(t.Context(), 0) }()
		synctest.Wait()
		service.Drain()
		assert.ErrorContains(t, service.Wait(), "Goexit")
	})
}

func TestACancelIsReportedWithItsCause(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errBad)
	err := count(5).Via(failOn(0).Named("never")).To(discard).Run(ctx)
	assert.ErrorIs(t, err, context.Canceled)
	assert.EqualError(t, err, "context canceled: bad item")
}

func TestADrainPastItsDeadlineNamesTheStuckStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := stage.Tap(func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }).Named("upload")
		run := count(1000).Via(nap(0, stage.Workers(2))).Via(stage.Queue[int](2)).Via(wait).To(discard).Start(t.Context(), pipeline.DrainTimeout(time.Minute))
		time.Sleep(time.Hour)
		run.Drain()
		assert.True(t, run.Stats().Draining)
		err := run.Wait()
		assert.ErrorIs(t, err, pipeline.ErrStuck)
		assert.EqualError(t, err, `stage "upload": stuck: the drain did not finish within 1m0s: context deadline exceeded`)
		assert.Equal(t, time.Hour+time.Minute, run.Stats().Elapsed)
	})
}

func TestARunEndsWithoutWhatIgnoresItsCancelAndNamesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		deaf := func(opts ...stage.Option) pipeline.Stream[int] {
			return count(1).Via(tap(func(int) error { <-release; return nil }, opts...).Named("deaf"))
		}
		source := stage.FromSeq(func(yield func(int) bool) { yield(0); <-release }).Named("deaf")
		for _, s := range []pipeline.Stream[int]{deaf(), deaf(stage.Workers(2)), source} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			start := time.Now()
			err := s.Via(stage.Queue[int](1)).To(discard).Run(ctx, pipeline.Grace(3*time.Second))
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, `stage "deaf": stuck: it has not returned 3s after`)
			assert.Equal(t, 4*time.Second, time.Since(start))
		}
		assert.ErrorIs(t, source.Via(stage.Take[int](1)).To(discard).Run(t.Context()), pipeline.ErrStuck)
	})
}

func TestRetriesBackOffAndEachHasItsTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var at []time.Duration
		slow := stage.Tap(func(ctx context.Context, _ int) error {
			at = append(at, time.Since(start)/time.Second)
			<-ctx.Done()
			return ctx.Err()
		})
		run := count(1).Via(slow.Retry(4, time.Second).Timeout(10 * time.Second)).To(discard).Start(t.Context())
		assert.EqualError(t, run.Wait(), `stage "tap": no result within 10s: context deadline exceeded`)
		assert.Equal(t, []time.Duration{0, 11, 23, 37}, at)
		assert.EqualValues(t, 3, run.Stats().Stages[1].Retries)
	})
}

func TestAFatalErrorOverridesThePolicy(t *testing.T) {
	calls := 0
	full := tap(func(int) error { calls++; return pipeline.Fatal(errBad) }).Retry(5, 0).OnError(pipeline.Skip)
	assert.ErrorIs(t, count(5).Via(full).To(discard).Run(t.Context()), errBad)
	assert.Equal(t, 1, calls)
}

func TestItemErrorsAreReportedAndLogged(t *testing.T) {
	var log bytes.Buffer
	var reported []string
	var dead []pipeline.Failed[int]
	sink := pipeline.DeadLetter(stage.ForEach(func(context.Context, int) error { return errBad }), stage.ToSlice(&dead))
	require.NoError(t, count(2).Via(failOn(0).OnError(pipeline.Reject)).To(sink).Run(t.Context(),
		pipeline.Logger(zerolog.New(&log).Level(zerolog.WarnLevel)),
		pipeline.OnItemError(func(err *pipeline.Error) { reported = append(reported, err.Stage) })))
	assert.Equal(t, []string{"tap", "for-each"}, reported)
	assert.Contains(t, log.String(), `{"level":"warn","stage":"tap","error":"bad item","message":"item failed"}`)
	require.Len(t, dead, 1)
	assert.Equal(t, 1, dead[0].Item)
}

func TestStatsFindTheBottleneck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var spans int
		run := count(100).Via(nap(8*time.Millisecond, stage.Workers(4)).Named("wide")).Via(nap(3*time.Millisecond).Named("narrow")).To(discard).
			Start(t.Context(), pipeline.Trace(func(s pipeline.Span) {
				if s.Stage == "narrow" && s.End.Sub(s.Start) == 3*time.Millisecond {
					spans++
				}
			}))
		require.NoError(t, run.Wait())
		slowest, ok := run.Stats().Bottleneck()
		require.True(t, ok)
		assert.Equal(t, "narrow", slowest.Name)
		assert.Equal(t, []string{"wide"}, slowest.Inputs)
		assert.Equal(t, 300*time.Millisecond, slowest.Busy)
		assert.InEpsilon(t, 3*time.Millisecond, slowest.P99, 0.125)
		assert.Equal(t, 100, spans)
	})
}

func TestPlanStartsNothing(t *testing.T) {
	source := stage.NewSource(func(context.Context, *stage.Emitter[int]) error { panic("started") })
	plan, err := source.Via(pipeline.Chain(failOn(0), failOn(1)).Named("check")).To(discard).Plan()
	require.NoError(t, err)
	var names []string
	for _, s := range plan.Stages {
		names = append(names, s.Name)
	}
	assert.Equal(t, []string{"source", "check/tap", "check/tap#2", "discard"}, names)
}

func TestBadRunOptionsAreErrors(t *testing.T) {
	assert.EqualError(t, count(1).To(discard).Run(t.Context(), pipeline.Grace(0)), "grace must be positive, got 0s")
	assert.EqualError(t, pipeline.Join().Run(t.Context()), "pipeline has no sink")
}

func TestOneSlowCallAmongQuickOnesIsNotCountedForThemAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for slow := 500; slow < 520; slow++ {
			run := count(600).Via(tap(func(v int) error {
				if v == slow {
					time.Sleep(time.Second)
				}
				return nil
			})).To(discard).Start(t.Context())
			require.NoError(t, run.Wait())
			assert.LessOrEqual(t, run.Stats().Stages[1].Busy, run.Stats().Elapsed)
		}
	})
}
