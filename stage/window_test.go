package stage_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

type windowStage = pipeline.Stage[int, stage.Window[int]]

func itemsOf(s pipeline.Stream[int], st windowStage) pipeline.Stream[[]int] {
	return pipeline.Via(pipeline.Via(s, st), pure(func(w stage.Window[int]) []int { return w.Items }))
}

func TestWindowsByArrivalLeaveOnTime(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		st    windowStage
		items [][]int
		at    []int
	}{
		"tumbling": {stage.Tumbling[int](100 * ms), [][]int{{0, 1}, {2}, {3}}, []int{100, 200, 1000}},
		"sliding":  {stage.Sliding[int](200*ms, 100*ms), [][]int{{0, 1}, {0, 1, 2}, {2}, {3}, {3}}, []int{100, 200, 300, 1000, 1000}},
		"session":  {stage.Session[int](60 * ms), [][]int{{0}, {1, 2}, {3}}, []int{70, 180, 1000}},
	} {
		synctest.Test(t, func(t *testing.T) {
			items, at := timed(t, itemsOf(paced(10, 90, 120, 990), c.st))
			assert.Equal(t, c.items, items, name)
			assert.Equal(t, c.at, at, name)
		})
	}
}

func second(v int) time.Time { return time.Unix(int64(v), 0) }

func describe(t *testing.T, seconds []int, st windowStage) []string {
	t.Helper()
	return collect(t, pipeline.Via(pipeline.Via(stage.FromSlice(seconds), st), pure(func(w stage.Window[int]) string {
		return fmt.Sprint(w.Start.Unix(), w.End.Unix(), w.Items)
	})))
}

func TestLateItemsAreDroppedOrDeadLettered(t *testing.T) {
	seconds, st := []int{1, 12, 8, 15, 9, 21}, stage.Tumbling(10*time.Second, stage.EventTime(second, 5*time.Second))
	want := []string{"0 10 [1 8]", "10 20 [12 15]", "20 30 [21]"}
	assert.Equal(t, want, describe(t, seconds, st))

	var late []pipeline.Failed[int]
	assert.Equal(t, want, describe(t, seconds, st.DeadLetter(stage.ToSlice(&late))))
	require.Len(t, late, 1)
	assert.Equal(t, 9, late[0].Item)
	assert.ErrorIs(t, late[0].Err, stage.ErrLate)
}

func TestAnItemBridgesTwoSessions(t *testing.T) {
	st := stage.Session(5*time.Second, stage.EventTime(second, time.Minute))
	assert.Equal(t, []string{"0 13 [8 0 4]", "13 18 [13]"}, describe(t, []int{8, 0, 13, 4}, st))
}

func TestSlidingWindowsHoldWhatTheyCover(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		seconds := rapid.SliceOf(rapid.IntRange(-30, 30)).Draw(r, "seconds")
		size, slide := rapid.IntRange(1, 11).Draw(r, "size"), rapid.IntRange(1, 11).Draw(r, "slide")
		var want []string
		for start := -50 * slide; start <= 30; start += slide {
			if in := slices.DeleteFunc(slices.Clone(seconds), func(v int) bool { return v < start || v >= start+size }); len(in) > 0 {
				want = append(want, fmt.Sprint(start, start+size, in))
			}
		}
		st := stage.Sliding(time.Duration(size)*time.Second, time.Duration(slide)*time.Second, stage.EventTime(second, time.Hour))
		assert.Equal(r, want, describe(t, seconds, st))
	})
}

func TestAnItemIsAckedOnlyWhenAllItsWindowsAre(t *testing.T) {
	var l ledger
	st := stage.Sliding(2*time.Second, time.Second, stage.EventTime(second, 0))
	firsts := pipeline.Via(pipeline.Via(l.source(5), st), pure(func(w stage.Window[int]) int { return int(w.Start.Unix()) }))
	collect(t, firsts.Via(failOn(2)))
	assert.Equal(t, []int{0, 1, 4}, l.acked())
	assert.Equal(t, []int{2, 3}, l.with(errBad))
}
