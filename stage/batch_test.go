package stage_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// timed runs s for a second and drains it. It returns the items and the millisecond at which each came.
func timed[T any](t *testing.T, s pipeline.Stream[T]) (items []T, at []int) {
	t.Helper()
	start := time.Now()
	run := s.To(stage.ForEach(func(_ context.Context, v T) error {
		items, at = append(items, v), append(at, int(time.Since(start).Milliseconds()))
		return nil
	})).Start(t.Context())
	time.Sleep(time.Second)
	run.Drain()
	require.NoError(t, run.Wait())
	return items, at
}

func TestABatchWaitsFromItsFirstItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trickle := paced(30, 70, 110, 150, 160, 170, 180, 950)
		items, at := timed(t, pipeline.Via(trickle, stage.Batch[int](4, 100*time.Millisecond)))
		assert.Equal(t, [][]int{{0, 1, 2}, {3, 4, 5, 6}, {7}}, items)
		assert.Equal(t, []int{130, 180, 1000}, at)
	})
}

func TestMapBatchRetriesOnlyWhatFailed(t *testing.T) {
	var calls [][]int
	var l ledger
	st := stage.MapBatch(4, time.Hour, func(_ context.Context, items []int) (results []stage.Result[int], _ error) {
		calls = append(calls, slices.Clone(items))
		for _, v := range items {
			results = append(results, stage.Result[int]{Value: 10 * v})
			if v == 1 || v == 2 && len(calls) == 1 {
				results[len(results)-1].Err = errBad
			}
		}
		return results, nil
	}).Retry(3, 0)
	assert.Equal(t, []int{0, 20, 30}, collect(t, l.source(4).Via(st)))
	assert.Equal(t, [][]int{{0, 1, 2, 3}, {1, 2}, {1}}, calls)
	assert.Equal(t, []int{1}, l.with(errBad))
}

func TestAnItemThatPanicsItsBatchFailsNoOther(t *testing.T) {
	var l ledger
	st := stage.MapBatch(4, time.Hour, func(_ context.Context, items []int) (results []stage.Result[int], _ error) {
		for _, v := range items {
			results = append(results, stage.Result[int]{Value: 6 / v})
		}
		return results, nil
	})
	assert.Equal(t, []int{6, 3, 2}, collect(t, l.source(4).Via(st)))
	assert.Equal(t, []int{1, 2, 3}, l.acked())
}

func TestMapBatchWantsAResultForEachItem(t *testing.T) {
	st := stage.MapBatch(2, time.Hour, func(context.Context, []int) ([]stage.Result[int], error) { return nil, nil })
	err := stage.FromSlice(upTo(2)).Via(st.OnError(pipeline.Skip)).To(stage.Discard[int]()).Run(t.Context())
	assert.EqualError(t, err, `stage "map-batch": its function gave 0 results for 2 items`)
}

func TestAFloodCannotHoldABatchBack(t *testing.T) {
	const capacity = 64
	batches := pipeline.Via(stage.FromSlice(upTo(200_000)), stage.Batch[int](1<<30, time.Nanosecond, stage.Capacity(capacity)))
	for _, batch := range collect(t, batches) {
		require.LessOrEqual(t, len(batch), 2*capacity)
	}
}

func TestMapBatchNamesTheTimeoutThatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := stage.MapBatch(2, time.Second, func(ctx context.Context, _ []int) ([]stage.Result[int], error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		err := stage.FromSlice(upTo(2)).Via(stuck.Timeout(time.Minute)).To(stage.Discard[int]()).Run(t.Context())
		assert.EqualError(t, err, `stage "map-batch": no result within 1m0s: context deadline exceeded`)
	})
}
