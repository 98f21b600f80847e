package stage_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestAStalledSinkStopsTheSourceAtTheQueuesBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		run := endless().Via(stage.Queue[int](10)).Via(stage.Queue[int](20)).To(stalled[int]()).Start(ctx)
		time.Sleep(time.Second)
		assert.LessOrEqual(t, statsOf(t, run, "seq").Out, int64(10+20+3), "the queues, and one item in each goroutine's hand")
		assert.Equal(t, 20, statsOf(t, run, "queue#2").Queued)
		cancel()
		require.ErrorIs(t, run.Wait(), context.Canceled)
		assert.Equal(t, time.Second, statsOf(t, run, "seq").Blocked)
	})
}

func TestDroppingQueuesCountAndNack(t *testing.T) {
	for name, c := range map[string]struct {
		queue         pipeline.Stage[int, int]
		kept, dropped []int
	}{
		"newest": {stage.Queue[int](2, stage.DropNewest()), []int{0, 1, 2}, []int{3, 4, 5}},
		"oldest": {stage.Queue[int](2, stage.DropOldest()), []int{0, 4, 5}, []int{1, 2, 3}},
		"latest": {stage.Latest[int](), []int{0, 5}, []int{1, 2, 3, 4}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var l ledger
			var got []int
			run := l.source(6).Via(sleepFor(func(int) int { return 1 })).Via(c.queue.Named(name)).
				Via(sleepFor(func(int) int { return 100 })).To(stage.ToSlice(&got)).Start(t.Context())
			require.NoError(t, run.Wait())
			assert.Equal(t, c.kept, got, name)
			assert.Equal(t, c.dropped, l.with(pipeline.ErrDropped), name)
			assert.EqualValues(t, len(c.dropped), statsOf(t, run, name).Dropped, name)
		})
	}
}

func TestThrottleWaitsOrDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, at := timed(t, paced(0, 0, 0, 500).Via(stage.Throttle[int](10, time.Second)))
		assert.Equal(t, []int{0, 100, 200, 500}, at)
		_, at = timed(t, paced(0, 0, 0).Via(stage.Throttle[int](10, time.Second, stage.Burst(2))))
		assert.Equal(t, []int{0, 0, 100}, at)
		items, _ := timed(t, paced(0, 40, 80, 120, 160, 240).Via(stage.Throttle[int](10, time.Second, stage.DropNewest())))
		assert.Equal(t, []int{0, 3, 5}, items)
	})
}
