package nats_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/connect/nats"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestItemsArriveInOrderAndAreAcked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	send(s, s.in, ints, upTo(1000)...)
	assert.Equal(t, upTo(1000), receive(s, s.in, ints, never))
	s.awaitStored("IN", 0)
}

func TestAMessageIsAckedOnlyOnceItsResultIsStored(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.keep(s.out, func(c *jetstream.StreamConfig) {
		c.MaxMsgs, c.Discard, c.Retention = 2, jetstream.DiscardNew, jetstream.WorkQueuePolicy
	})
	send(s, s.in, ints, upTo(5)...)
	run := s.start(nats.Source(s.in, ints, never, nats.Attempts(1)).To(nats.Sink(s.out, ints)))
	s.await("the full stream has refused results", func() bool { return counter(run.Stats(), "publish", "resent") > 6 })
	s.awaitStored("IN", 3)

	var got []int
	s.run(nats.Source(s.out, ints).Via(stage.Take[int](5)).To(stage.ToSlice(&got)))
	assert.ElementsMatch(t, upTo(5), got)
	s.awaitStored("IN", 0)
	assert.Zero(t, counter(run.Stats(), "pull", "dead letters"), "a full stream is not the fault of a message")
}

func TestDrainAcksWhatIsDoneAndHandsBackTheRestAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	send(s, s.in, ints, upTo(300)...)
	g := newGate()
	var done []int
	run := s.start(nats.Source(s.in, ints, never, nats.Consumer("c")).To(stage.ForEach(func(ctx context.Context, n int) error {
		if done = append(done, n); n == 100 {
			return g.pass(ctx)
		}
		return nil
	})))
	s.awaitGate(g)
	s.await("the worker has fetched ahead", func() bool { return s.consumer("IN", "c").Delivered.Stream > 101 })
	run.Drain()
	s.await("some are handed back", func() bool { return counter(run.Stats(), "pull", "handed back") > 0 })

	// The first worker is still in the middle of its item.
	var rest []int
	s.run(nats.Source(s.in, ints, nats.Consumer("c")).Via(stage.Take[int](199)).To(stage.ToSlice(&rest)))
	assert.ElementsMatch(t, upTo(300)[101:], rest)
	s.awaitStored("IN", 1)

	g.open()
	require.NoError(t, run.Wait())
	assert.Equal(t, upTo(101), done)
	s.awaitStored("IN", 0)
}

func TestCancelHandsBackAllAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	send(s, s.in, ints, upTo(50)...)
	g := newGate()
	ctx, cancel := context.WithCancel(t.Context())
	run := nats.Source(s.in, ints, never).Via(stage.Queue[int](8)).To(behind[int](g)).Start(ctx)
	s.awaitGate(g)
	cancel()
	require.ErrorIs(t, run.Wait(), context.Canceled)
	assert.ElementsMatch(t, upTo(50), receive(s, s.in, ints))
}

func TestLongWorkExtendsTheDeadline(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := newSite(t)
	send(s, s.in, ints, 1)
	g := newGate()
	opts := []nats.Option{nats.AckWait(4 * time.Second), nats.Consumer("c")}
	s.start(nats.Source(s.in, ints, opts...).To(behind[int](g)))
	s.awaitGate(g)
	s.start(nats.Source(s.in, ints, opts...).To(stage.Discard[int]()))
	time.Sleep(9 * time.Second)
	assert.EqualValues(t, 1, s.consumer("IN", "c").Delivered.Consumer)
	g.open()
	s.awaitStored("IN", 0)
}

func TestASlowWorkerLeavesTheWorkToOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	send(s, s.in, ints, upTo(100)...)
	g := newGate()
	s.start(nats.Source(s.in, ints, never).To(behind[int](g)))
	s.awaitGate(g)
	s.start(nats.Source(s.in, ints).To(stage.Discard[int]()))
	s.await("the other worker has done nearly all", func() bool { return s.stored("IN") <= 2 })
}

func TestAWorkerHoldsNoMoreThanItsLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	send(s, s.in, ints, upTo(100)...)
	g := newGate()
	s.start(nats.Source(s.in, ints, never, nats.MaxHeld(7), nats.Consumer("c")).Via(stage.Queue[int](100)).To(behind[int](g)))
	s.awaitGate(g)
	s.await("it is full", func() bool { return s.consumer("IN", "c").NumAckPending >= 7 })
	time.Sleep(300 * time.Millisecond)
	assert.Equal(t, 7, s.consumer("IN", "c").NumAckPending)
	g.open()
	s.awaitStored("IN", 0)
}

func TestABatchWithoutATimeLimitFillsAndLeavesAtTheEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	send(s, s.in, ints, upTo(250)...)
	var batches [][]int
	s.run(pipeline.Via(nats.Source(s.in, ints, never, briefly), stage.Batch[int](200, 0)).To(stage.ToSlice(&batches)))
	assert.Equal(t, slices.Collect(slices.Chunk(upTo(250), 200)), batches)
	s.awaitStored("IN", 0)
}

func TestASinkThatConfirmsAtTheEndNeedsAckOnReceipt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	send(s, s.in, ints, upTo(10)...)
	var sum []int
	add := stage.Reduce(func(_ context.Context, a, b int) (int, error) { return a + b, nil }).To(stage.ToSlice(&sum))
	require.ErrorContains(t, nats.Source(s.in, ints).To(add).Run(t.Context()), "waits for acks")
	s.run(nats.Source(s.in, ints, nats.AckOnReceipt(), briefly).To(add))
	assert.Equal(t, []int{45}, sum)
	s.awaitStored("IN", 0)
}

func TestADeletedConsumerEndsTheRun(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := newSite(t)
	run := s.start(nats.Source(s.in, ints, nats.Create(), nats.Consumer("c")).To(stage.Discard[int]()))
	<-run.Ready()
	require.NoError(t, s.js.DeleteConsumer(t.Context(), "IN", "c"))
	assert.ErrorContains(t, run.Wait(), "deleted or changed while in use")
}

func TestWorkersThatStartTogetherShareOneStreamAndConsumer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.out.Stream = "IN"
	var runs []*pipeline.Run
	var seen atomic.Int64
	count := stage.Tap(func(context.Context, int) error { seen.Add(1); return nil })
	for range 4 {
		runs = append(runs, s.start(nats.Source(s.in, ints, nats.Create(), never).Via(count).To(nats.Sink(s.out, ints, nats.Create()))))
	}
	send(s, s.in, ints, upTo(200)...)
	var got []int
	s.run(nats.Source(s.out, ints, nats.Create()).Via(stage.Take[int](200)).To(stage.ToSlice(&got)))
	assert.ElementsMatch(t, upTo(200), got)
	var errs []error
	for _, run := range runs {
		run.Drain()
		errs = append(errs, run.Wait())
	}
	require.NoError(t, errors.Join(errs...))
	assert.EqualValues(t, 200, seen.Load())
}

// Quick small messages make a source ask for many at once, and it cannot know that large ones are next.
func TestLargeMessagesAfterSmallOnesAreNotAllTakenAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.keep(s.in, func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage })
	const small, large = 1500, 40
	for _, size := range []int{20_000, 1_000_000} {
		send(s, s.in, nats.Bytes(), slices.Concat(make([][]byte, small), slices.Repeat([][]byte{make([]byte, size)}, large))...)
		var decoded atomic.Int64
		codec := nats.Codec[int]{Decode: func(m nats.Message) (int, error) {
			if len(m.Body) > 0 {
				decoded.Add(1)
			}
			return len(m.Body), nil
		}}
		g := newGate()
		run := s.start(nats.Source(s.in, codec, never, briefly, nats.Consumer("c")).Via(stage.Filter(func(n int) bool { return n > 0 })).To(behind[int](g)))
		s.awaitGate(g)
		time.Sleep(200 * time.Millisecond)
		assert.LessOrEqual(t, decoded.Load(), int64(17), "decoded ahead")
		if info := s.consumer("IN", "c"); size == 1_000_000 {
			assert.GreaterOrEqual(t, info.NumPending, uint64(large-33), "left to other workers")
		}
		g.open()
		require.NoError(t, run.Wait())
		assert.EqualValues(t, large, decoded.Load())
	}
}

func TestASourceIsNotIdleWhileItReadsAMessage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	send(s, s.in, ints, 7)
	var tried atomic.Bool
	slow := nats.Codec[int]{Decode: func(m nats.Message) (int, error) {
		if !tried.Swap(true) {
			time.Sleep(600 * time.Millisecond)
			return 0, errors.New("not this time")
		}
		return ints.Decode(m)
	}}
	assert.Equal(t, []int{7}, receive(s, s.in, slow))
}
