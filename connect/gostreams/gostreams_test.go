package gostreams_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/connect/gostreams"
	"github.com/penstock-go/penstock/connect/gostreams/internal/streams"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// The tests run in bubbles, which fail if a goroutine of either side is left.

func counter(ctx context.Context) (streams.Source, error) {
	ch := make(chan any)
	go func() {
		defer close(ch)
		for i := 0; ctx.Err() == nil; i++ {
			ch <- i
		}
	}()
	return streams.NewChanSource(ch), nil
}

func TestADrainLosesNothingAndACancelLeaksNothing(t *testing.T) {
	for _, want := range []error{nil, context.Canceled} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var got []int
			sink := gostreams.Sink[int](func(context.Context) (streams.Sink, error) {
				return streams.NewSink(func(v any) { time.Sleep(time.Millisecond); got = append(got, v.(int)/2) }), nil
			})
			run := gostreams.Source[int](counter).Via(gostreams.Stage[int, int](doubler)).To(sink).Start(ctx)
			time.Sleep(time.Second)
			if want == nil {
				run.Drain()
			} else {
				cancel()
			}
			require.ErrorIs(t, run.Wait(), want)
			if want == nil {
				assert.Len(t, got, int(run.Stats().Stages[0].Out))
				assert.Equal(t, len(got)-1, got[len(got)-1])
			}
		})
	}
}

func TestADrainEndsASourceThatCannotBeTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ch := make(chan any)
		defer close(ch)
		run := gostreams.Source[int](func(context.Context) (streams.Source, error) { return streams.NewChanSource(ch), nil }).
			To(stage.Discard[int]()).Start(t.Context())
		ch <- 1
		run.Drain()
		require.NoError(t, run.Wait())
		assert.EqualValues(t, 1, run.Stats().Stages[1].Out)
	})
}

func TestAValueOfTheWrongTypeIsAnErrorThatNamesBoth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const want = "go-streams gave a value of type int where string is expected"
		assert.ErrorContains(t, gostreams.Source[string](counter).To(stage.Discard[string]()).Run(t.Context()), want)
		assert.ErrorContains(t, pipeline.Via(gostreams.Source[int](counter), gostreams.Stage[int, string](doubler)).To(stage.Discard[string]()).Run(t.Context()), want)

		ours := gostreams.NewFlow[streams.Flow, streams.Sink](t.Context(), stage.Skip[string](0))
		sourceOf(1, 2, 3).Via(ours).To(streams.NewSink(func(any) { t.Error("a value came through") }))
		assert.ErrorContains(t, ours.Wait(), want)
	})
}

func TestARefusedStageDoesNotHangTheirPipeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours := gostreams.NewFlow[streams.Flow, streams.Sink](t.Context(), stage.Queue[int](0))
		sourceOf(1, 2, 3).Via(ours).Via(doubler()).To(streams.NewSink(func(any) {}))
		assert.ErrorContains(t, ours.Wait(), `stage "queue": size must be positive`)
	})
}

func TestAGPUStageRunsInTheirPipeline(t *testing.T) {
	red := &frame.Frame{Layout: frame.Layout{Format: frame.RGB, Width: 1, Height: 1}, Pix: []byte{255, 0, 0}}
	var got []byte
	ours := gostreams.NewFlow[streams.Flow, streams.Sink](t.Context(), gpustage.New(kernels.Gray()))
	sourceOf(red, red).Via(ours).To(streams.NewSink(func(v any) { got = append(got, v.(*frame.Frame).Pix...) }))
	require.NoError(t, ours.Wait())
	assert.Equal(t, []byte{76, 76}, got)
}

func TestARunWithOneOfTheirFlowsCannotBeResumed(t *testing.T) {
	photos := media.Open(t.TempDir()+"/**", media.Resume(""))
	_, err := photos.Via(gostreams.Stage[*frame.Frame, *frame.Frame](doubler)).To(media.Create(t.TempDir())).Plan()
	assert.ErrorContains(t, err, "the stage go-streams makes of a picture depends on the pictures before it")
}
