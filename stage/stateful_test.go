package stage_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/internal/pool"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestLaterStagesMayChangeAnItemThatStatefulPassedOn(t *testing.T) {
	type job struct{ data *buffers.Buffer }
	before := pool.Unreleased()
	jobs := pipeline.Via(stage.FromSlice(upTo(20)), pure(func(int) *job { return &job{buffers.New(1)} }))
	pass := stage.Stateful(func(_ context.Context, _ *int, j *job, emit func(*job) bool) error {
		emit(j)
		return nil
	}, nil)
	replace := pure(func(j *job) *job { j.data = buffers.New(1); return j })
	require.NoError(t, jobs.Via(pass).Via(replace).To(stage.Discard[*job]()).Run(t.Context()))
	assert.Equal(t, before, pool.Unreleased())
}
