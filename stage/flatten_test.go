package stage_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/stage"
)

func TestFlatMapIsOneStageWithOneName(t *testing.T) {
	for _, workers := range []int{1, 3} {
		repeat := stage.FlatMap(func(_ context.Context, v int) ([]int, error) {
			if v == 4 {
				return nil, errBad
			}
			return upTo(v), nil
		}, stage.Workers(workers))
		run := stage.FromSlice(upTo(4)).Via(repeat.Named("repeat")).To(stage.Discard[int]()).Start(t.Context())
		require.NoError(t, run.Wait())
		s := statsOf(t, run, "repeat")
		assert.Equal(t, []int64{4, 6, 1}, []int64{s.In, s.Out, s.Filtered})

		err := stage.FromSlice(upTo(5)).Via(repeat).Named("repeat").To(stage.Discard[int]()).Run(t.Context())
		assert.EqualError(t, err, `stage "repeat": bad item`)
	}
}
