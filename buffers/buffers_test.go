package buffers_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestMisuseOfTheCountPanics(t *testing.T) {
	b := buffers.New(1)
	b.Retain()
	assert.True(t, b.Shared())
	b.Release()
	assert.False(t, b.Shared())
	b.Release()
	assert.Panics(t, b.Release)
	assert.Panics(t, b.Retain)
}

func TestReleasingABorrowedItemIsAnErrorOfThatStage(t *testing.T) {
	made := stage.Map(func(_ context.Context, n int) (*buffers.Buffer, error) { return buffers.New(n), nil })
	hasty := stage.ForEach(func(_ context.Context, b *buffers.Buffer) error { b.Release(); return nil }).Named("hasty")
	err := pipeline.Via(stage.FromSlice([]int{1}), made).To(hasty).Run(t.Context())
	assert.ErrorContains(t, err, `stage "hasty": panic: penstock: buffer released too often`)
}

func TestASliceHoldsOnlyPlainData(t *testing.T) {
	type point struct{ X, Y float32 }
	s := buffers.NewSlice[point](3)
	defer s.Release()
	assert.Len(t, s.Data, 3)
	assert.Len(t, s.Buffer().Bytes(), 24)
	assert.Panics(t, func() { buffers.NewSlice[struct{ Name string }](1) })
	assert.Panics(t, func() { buffers.NewSlice[int](-1) })
	assert.NotPanics(t, buffers.Slice[int]{Data: []int{1}}.Release)
}

func TestAProgramThatNeverReleasesKeepsItsDataAndGetsItsMemoryBack(t *testing.T) {
	fill := stage.Map(func(_ context.Context, v int) (buffers.Slice[int], error) {
		s := buffers.NewSlice[int](1000)
		s.Data[999] = v
		return s, nil
	})
	var kept []buffers.Slice[int]
	require.NoError(t, pipeline.Via(stage.FromSlice([]int{0, 1, 2, 3}), fill).To(stage.ToSlice(&kept)).Run(t.Context()))
	require.GreaterOrEqual(t, buffers.ReadStats().InUse, 4)
	for i, s := range kept {
		assert.Equal(t, i, s.Data[999])
	}
	kept = nil
	assert.Eventually(t, func() bool {
		runtime.GC()
		return buffers.ReadStats().InUseBytes == 0
	}, time.Minute, time.Millisecond)
}
