package pipeline_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// A tab counts the items of an acked source whose fate is still open.
type tab struct{ open atomic.Int32 }

func (b *tab) source(n int, settled, cleanup func()) pipeline.Stream[int] {
	return stage.NewSource(func(_ context.Context, out *stage.Emitter[int]) error {
		out.Defer(func() error { cleanup(); return nil })
		for i, more := 0, true; i < n && more; i++ {
			b.open.Add(1)
			more = out.SendAcked(i, "", func(error) { b.open.Add(-1); settled() })
		}
		return nil
	}, stage.Acked())
}

func nothing() {}

func TestAPanicInACallbackNamesItsStageAndLosesNoItem(t *testing.T) {
	for name, c := range map[string]struct {
		settled func()
		option  pipeline.Option
		blamed  string
	}{
		"ack":         {settled: func() { panic("boom") }, blamed: "source"},
		"OnItemError": {nothing, pipeline.OnItemError(func(*pipeline.Error) { panic("boom") }), "check"},
		"Trace": {nothing, pipeline.Trace(func(s pipeline.Span) {
			if s.Stage == "check" {
				panic("boom")
			}
		}), "check"},
	} {
		t.Run(name, func(t *testing.T) {
			var b tab
			err := b.source(500, c.settled, nothing).Via(nap(0, stage.Workers(3))).Via(failOn(3).Named("check")).To(discard).Run(t.Context(), c.option)
			var failure *pipeline.Error
			require.ErrorAs(t, err, &failure)
			assert.Equal(t, c.blamed, failure.Stage)
			assert.ErrorContains(t, err, "panic: boom")
			assert.Zero(t, b.open.Load())
		})
	}
}

func TestReleasingABorrowedItemIsAnErrorOfThatStage(t *testing.T) {
	type item = *buffers.Buffer
	for kind, st := range map[string]pipeline.Stage[item, int]{
		"map":  stage.Map(func(_ context.Context, v item) (int, error) { v.Release(); return 0, nil }),
		"scan": stage.Scan(0, func(_ context.Context, _ int, v item) (int, error) { v.Release(); return 0, nil }),
		"stateful": stage.Stateful(func(_ context.Context, _ *int, v item, _ func(int) bool) error {
			v.Release()
			return nil
		}, nil),
	} {
		var b tab
		fresh := stage.Map(func(context.Context, int) (item, error) { return buffers.New(1), nil }).Named("fresh")
		err := pipeline.Via(b.source(1, nothing, nothing), pipeline.Chain(fresh, st)).To(discard).Run(t.Context())
		assert.ErrorContains(t, err, `stage "`+kind+`": panic: penstock: buffer released too often`)
		assert.Zero(t, b.open.Load(), kind)
	}
}
