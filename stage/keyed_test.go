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

func parity(v int) int { return v % 2 }

func TestAnIdleKeyIsDrainedAndStartsAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items, at := timed(t, pipeline.Via(paced(0, 10, 50, 90, 300), stage.Keyed(parity, stage.Batch[int](9, time.Hour), 100*time.Millisecond)))
		assert.Equal(t, [][]int{{0, 2}, {1, 3}, {4}}, items)
		assert.Equal(t, []int{150, 190, 400}, at)
	})
}

func TestTakeWithinAKeyEndsOnlyThatKey(t *testing.T) {
	var l ledger
	assert.Equal(t, upTo(4), collect(t, l.source(9).Via(stage.Keyed(parity, stage.Take[int](2), time.Hour))))
	assert.Equal(t, upTo(9), l.acked())
}

func TestKeysThatPassDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var run *pipeline.Run
		var most int64
		started := make(chan struct{})
		st := stage.Keyed(func(v int) int { return v }, stage.Scan(0, add), 10*time.Millisecond)
		run = stage.FromSlice(upTo(2000)).Via(sleepFor(func(int) int { return 1 })).Via(st).To(stage.ForEach(func(context.Context, int) error {
			<-started
			most = max(most, statsOf(t, run, "keyed").Counters["keys"])
			return nil
		})).Start(t.Context())
		close(started)
		require.NoError(t, run.Wait())
		assert.InDelta(t, 10, most, 1)
		assert.Zero(t, statsOf(t, run, "keyed").Counters["keys"])
		assert.EqualValues(t, 2000, statsOf(t, run, "scan").Out)
	})
}

func TestAnErrorWithinAKeyNamesTheInnerStage(t *testing.T) {
	err := endless().Via(stage.Keyed(parity, failOn(5).Named("inner"), time.Hour)).To(stage.Discard[int]()).Run(t.Context())
	assert.EqualError(t, err, `stage "inner": bad item`)
}

func TestKeysShareOneDeadLetterSink(t *testing.T) {
	same := func(v int) int { return v }
	refuse := stage.Tap(func(context.Context, int) error { return errBad }, stage.Workers(2))
	for depth := range 2 {
		dead := make(chan pipeline.Failed[int], 50)
		st := stage.Keyed(same, refuse.DeadLetter(stage.ToChan(dead)), time.Nanosecond)
		if depth > 0 {
			st = stage.Keyed(func(v int) int { return v % 3 }, st, time.Hour)
		}
		assert.Empty(t, collect(t, stage.FromSlice(upTo(50)).Via(st)))
		var got []int
		for letter := range dead {
			got = append(got, letter.Item)
		}
		assert.ElementsMatch(t, upTo(50), got)
	}
}

func TestTheEndOfAKeyIsNotTakenForTheEndOfTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keyed := stage.Keyed(func(int) int { return 0 }, failOn(-1).DeadLetter(stage.Discard[pipeline.Failed[int]]()), time.Hour)
		slow := sleepFor(func(int) int { return 10_000 })
		assert.Equal(t, upTo(3), collect(t, endless().Via(stage.Take[int](3)).Via(keyed).Via(stage.Queue[int](8)).Via(slow)))
	})
}

func TestAKeyWhoseItemWaitsInTheQueueIsNotIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counter := stage.Scan(0, func(_ context.Context, n, _ int) (int, error) { return n + 1, nil })
		keyed := stage.Keyed(func(v int) int { return v % 2 }, counter, time.Second)
		slow := sleepFor(func(int) int { return 10_000 })
		assert.Equal(t, []int{1, 1, 2, 2, 3, 3}, collect(t, stage.FromSlice(upTo(6)).Via(keyed).Via(slow)))
	})
}
