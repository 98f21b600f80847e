package pipeline_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestAllYieldsWhatCameBeforeAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []int
		var errs []error
		for v, err := range count(10).Via(failOn(3)).All(t.Context()) {
			time.Sleep(time.Minute)
			got, errs = append(got, v), append(errs, err)
		}
		assert.Equal(t, []int{0, 1, 2, 0}, got)
		require.NoError(t, errs[2])
		assert.EqualError(t, errs[3], `stage "tap": bad item`)
	})
}

func TestLeavingAllStopsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endless := count(math.MaxInt).Via(nap(0, stage.Workers(2)))
		for v, err := range endless.All(t.Context()) {
			require.NoError(t, err)
			if v == 5 {
				break
			}
		}
		assert.PanicsWithValue(t, "mine", func() {
			for _, err := range endless.All(t.Context()) {
				require.NoError(t, err)
				panic("mine")
			}
		})
	})
}

func TestAllReportsACancelAndARefusal(t *testing.T) {
	last := func(ctx context.Context, s pipeline.Stream[int], each func()) (err error) {
		for _, err = range s.All(ctx) {
			each()
		}
		return err
	}
	ctx, cancel := context.WithCancel(t.Context())
	assert.ErrorIs(t, last(ctx, count(math.MaxInt), cancel), context.Canceled)
	assert.ErrorIs(t, last(ctx, count(1), cancel), context.Canceled)
	assert.ErrorContains(t, last(t.Context(), count(1).Via(stage.Queue[int](0)), cancel), `stage "queue"`)
}

func TestAllSettlesItsItemsBeforeTheirSourceCleansUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b tab
		source := b.source(10, nothing, func() { assert.Zero(t, b.open.Load()) })
		var err error
		for _, err = range source.Via(nap(time.Millisecond)).Via(failOn(3).OnError(pipeline.Fail).Named("check")).All(t.Context()) {
			time.Sleep(time.Second)
		}
		assert.EqualError(t, err, `stage "check": bad item`)
	})
}
