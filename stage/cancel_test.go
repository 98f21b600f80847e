package stage_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/stage"
)

// A cancel reaches the stages one by one, in any order, and the many stages make that take a while.
func TestACancelIsNeverTakenForTheEndOfTheStream(t *testing.T) {
	for range 100 {
		ctx, cancel := context.WithCancel(t.Context())
		spinning, flushed := make(chan struct{}), false
		s := stage.NewSource(func(ctx context.Context, _ *stage.Emitter[int]) error {
			for close(spinning); ctx.Err() == nil; {
				continue
			}
			return nil
		}).Via(stage.Stateful(
			func(context.Context, *int, int, func(int) bool) error { return nil },
			func(context.Context, *int, func(int) bool) error { flushed = true; return nil },
		))
		for range 200 {
			s = s.Via(stage.Skip[int](0))
		}
		run := s.To(stage.Discard[int]()).Start(ctx)
		<-spinning
		cancel()
		require.ErrorIs(t, run.Wait(), context.Canceled)
		require.False(t, flushed)
	}
}
