package gpustage_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestALoneCallLeavesAtItsDeadlineWhileTheGPUIsBusy(t *testing.T) {
	fake := useFake(t)
	plain := always("plain", gpustage.Plan{Launch: func(c *gpustage.Call) error { return c.Stream.Copy(c.Out.Ptr, c.In.Ptr, c.In.Len) }})
	service, err := pipeline.Serve(t.Context(), gpustage.New(plain, onCUDA))
	require.NoError(t, err)
	in := frames(t, 1, large)[0]
	call := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		out, err := service.Call(ctx, in)
		if err == nil {
			sameFrames(t, []*frame.Frame{in}, []*frame.Frame{out})
			out.Release()
		}
		return err
	}
	require.NoError(t, call(time.Minute))

	resume := fake.Hold()
	rescue := time.AfterFunc(10*time.Second, resume)
	assert.ErrorIs(t, call(50*time.Millisecond), context.DeadlineExceeded)
	require.True(t, rescue.Stop(), "the call waited for the GPU")
	resume()

	require.NoError(t, call(time.Minute))
	service.Drain()
	require.NoError(t, service.Wait())
}

func TestABatchThatWaitsForItsTimeIsNoDeadlockOfAZip(t *testing.T) {
	useFake(t)
	both := stage.FanOut(stage.FromSlice(frames(t, 12, small)), 2)
	pairs := stage.Zip(both[0].Via(gpustage.New(add(1), onCUDA, gpustage.Batch(100, time.Second))), both[1])
	got := 0
	require.NoError(t, pairs.To(borrow(func(stage.Pair[*frame.Frame, *frame.Frame]) { got++ })).Run(t.Context()))
	assert.Equal(t, 12, got)
}

// Time in a bubble moves only while every goroutine sleeps, so a stage that spins never gets its result.
func TestAStageSleepsWhileItWaitsForItsLastItem(t *testing.T) {
	slow := always("slow", gpustage.Plan{Go: func(*gpustage.Work) error { time.Sleep(2 * time.Second); return nil }})
	for limit, want := range map[time.Duration]error{time.Hour: nil, time.Second: context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			s := stage.FromSlice([][]uint32{{1}}).Via(wordStage(slow, gpustage.Device(gpustage.CPU)))
			assert.ErrorIs(t, s.To(stage.Discard[[]uint32]()).Run(ctx), want)
		})
	}
}
