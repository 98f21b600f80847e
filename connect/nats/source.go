package nats

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// largeBytes is the size from which messages are decoded side by side.
const largeBytes = 16 << 10

// maxObjectBytes bounds the objects that are read ahead, while their messages still wait.
const maxObjectBytes = 64 << 20

// Source returns a stream of the messages on the endpoint's subject, which it pulls through a durable consumer.
// It runs until it is drained. It then returns to the server, at once, the messages that it has fetched but not
// yet sent into the pipeline.
//
// A message is acked when the pipeline has finished with every item that was derived from it. A message that
// fails in the codec, or in a stage without an error policy, is delivered again after a pause. When it has used
// up its [Attempts], it is sent to the [DeadLetter] subject together with its error. The same happens to a
// message whose worker keeps crashing.
//
// Its counters are "redelivered", "handed back" and "dead letters". It takes every [Option].
func Source[T any](at Endpoint, codec Codec[T], opts ...Option) pipeline.Stream[T] {
	if codec.Decode == nil {
		return newSource[T](at, nil, opts)
	}
	return newSource(at, func(d *delivery, body []byte) (v T, err error) {
		m, err := parse(d.msg.Header, body)
		if err != nil {
			return v, err
		}
		return codec.Decode(m)
	}, opts)
}

// decoder makes an item of a message, whose body may have come from the object bucket.
type decoder[T any] func(d *delivery, body []byte) (T, error)

func newSource[T any](at Endpoint, codec decoder[T], opts []Option) pipeline.Stream[T] {
	s, err := describe(at, opts, true, true, codec != nil)
	eventTime, suits := s.eventTime.(func(T) time.Time)
	if err == nil && s.eventTime != nil && !suits {
		err = fmt.Errorf("EventTime needs a function of the source's items, which are %v, got %T", reflect.TypeFor[T](), s.eventTime)
	}
	step := flow.Step{Kind: "pull", Err: err, Acks: !s.ackOnReceipt, Live: flow.Always, Lossless: true}
	timed := eventTime != nil && !s.ackOnReceipt
	if timed {
		step.Partitioned = true
		step.Timing = &flow.Timing{Lateness: s.timing.Lateness, Idle: s.timing.Idle, MaxAhead: cmp.Or(s.timing.MaxAhead, 24*time.Hour)}
	}
	step.Open = func(n *flow.Node) ([]flow.Wire, error) {
		l, err := dial(n, at, s)
		if err != nil {
			return nil, err
		}
		src := &source[T]{codec: withSRGB(n, codec), decoding: newTasks(), readAhead: semaphore.NewWeighted(maxObjectBytes), redelivered: n.Counter("redelivered")}
		if src.puller, err = newPuller(l, src.prepare); err != nil {
			return nil, err
		}
		if timed && n.EventClock() != nil {
			src.eventTime = eventTime
			if err = src.followTime(n.EventClock()); err != nil {
				return nil, err
			}
		}
		src.feed = flow.NewFeed(n, flow.Output[T](n, 0), 0)
		src.feed.Waits()
		n.Go(func() { src.feed.Run(src.produce) }, src.feed.End)
		return nil, nil
	}
	stream := pipeline.Stream[T](flow.Junction[T](step, 1)[0])
	if eventTime != nil && s.ackOnReceipt { // No message comes again, so there is nothing to store.
		return stream.Via(stage.Watermarks(eventTime, s.timing))
	}
	return stream
}

// followTime makes the consumer a partition of the clock, which goes on from the stored watermark.
func (s *source[T]) followTime(clock *flow.Clock) error {
	watermarks, confirmed, err := s.openWatermarks()
	if err != nil {
		return err
	}
	s.partition = clock.AddPartition(s.consumer, confirmed)
	clock.OnConfirmed(func(ctx context.Context, times map[string]int64) error {
		return watermarks.store(ctx, flow.TimeOf(times[s.consumer]))
	})
	s.n.Defer(func() error {
		clock.Flush()
		return nil
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holdWatermark()
	return nil
}

type source[T any] struct {
	*puller[T]
	codec       decoder[T]
	feed        *flow.Feed[T]
	decoding    *tasks
	readAhead   *semaphore.Weighted // the bytes of objects that are read ahead
	eventTime   func(T) time.Time   // nil without a partition
	redelivered *atomic.Int64
	notIsolated bool // the last possible poison message could not be alone in the pipeline
}

// decoded is a waiting message, with the result of decoding it.
type decoded[T any] struct {
	*delivery
	ready      chan struct{} // nil unless it is decoded ahead
	markNeeded func()        // tells a message that is decoded ahead that it is needed now
	reserved   int64         // its share of readAhead
	value      T
	at         time.Time
	err        error
}

func (s *source[T]) produce(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var fetching sync.WaitGroup
	var err error
	fetching.Go(func() {
		defer stop()
		err = s.pull(ctx)
		// This is not done on the goroutine that sends items, because a slow stage may block that one for long.
		left := s.stopPulling()
		for _, w := range left {
			s.requeue(w.delivery, retryPause)
		}
		s.decoding.cancelAndWait()
		for _, w := range left {
			if w.ready != nil && w.err == nil {
				s.feed.ReleaseUnsent(w.value)
			}
		}
	})
	func() {
		defer fetching.Wait()
		defer stop()
		for w := s.next(ctx); w != nil; w = s.next(ctx) {
			s.give(ctx, w)
		}
	}()
	return err
}

// prepare is called for each message as it nears the head of the queue, under the puller's lock.
func (s *source[T]) prepare(w *decoded[T]) {
	if w.large() && !s.mayBePoison(w.delivery) {
		w.ready = make(chan struct{})
		early, markNeeded := context.WithCancel(s.decoding.ctx)
		w.markNeeded = markNeeded
		s.decoding.Go(func() {
			defer close(w.ready)
			defer markNeeded()
			s.decode(s.decoding.ctx, w, func(size int64) {
				// At the head of the queue an object is read whatever its size, because later ones may hold all
				// of the budget.
				if s.readAhead.Acquire(early, size) == nil {
					w.reserved = size
				}
			})
		})
	}
}

func (s *source[T]) decode(ctx context.Context, w *decoded[T], admit func(size int64)) {
	w.err = flow.Protect(func() error {
		body, err := s.mainStore.body(ctx, w.msg, admit)
		if err == nil {
			w.value, err = s.codec(w.delivery, body)
		}
		if err == nil && s.eventTime != nil {
			w.at = s.eventTime(w.value)
		}
		return err
	})
}

func (s *source[T]) give(ctx context.Context, w *decoded[T]) {
	d := w.delivery
	if d.deliveries > 1 {
		s.redelivered.Add(1)
	}
	if s.mayBePoison(d) {
		// If the pipeline did not empty for the last such message, for example because a batch waits for more,
		// the source does not wait again.
		alone := s.inPipeline() <= 1 || !s.notIsolated && s.awaitAlone(ctx, 1)
		if s.notIsolated = !alone; !s.recordAttempt(ctx, d) {
			return
		}
		if alone {
			defer s.awaitAlone(ctx, 0)
		}
	}
	if w.ready == nil {
		s.decode(ctx, w, nil)
	} else {
		w.markNeeded()
		<-w.ready
		s.readAhead.Release(w.reserved)
	}
	switch {
	case w.err != nil && ctx.Err() != nil:
		s.requeue(d, retryPause)
	case w.err != nil && !stage.IsItemFailure(w.err):
		s.n.Fail(w.err)
		s.requeue(d, retryPause)
	case w.err != nil:
		err := s.n.Wrap(fmt.Errorf("message %d of stream %q: %w", d.seq, s.Stream, w.err))
		s.n.ItemFailed(err, true)
		s.settle(d, err)
	case s.ackOnReceipt && ctx.Err() != nil:
		s.feed.ReleaseUnsent(w.value)
		s.requeue(d, retryPause)
	case s.ackOnReceipt:
		s.settle(d, nil)
		s.feed.Give(w.value, s.feed.TakeOver(w.value, flow.NewTicket("", true, func(error) {})))
	default:
		ticket := flow.NewTicket(s.id(d), true, func(err error) { s.settle(d, err) })
		if d.deliveries > 1 {
			ticket.MarkRedelivered()
		}
		s.feed.Give(w.value, s.partition.Stamp(s.feed.TakeOver(w.value, ticket), w.at))
	}
}

// awaitAlone waits until no more than that many messages are in the pipeline. If the process then crashes, only
// the message that caused it gets a failure. It does not wait for long, because a batch may be waiting for more
// messages.
func (s *source[T]) awaitAlone(ctx context.Context, most int) bool {
	for start := time.Now(); s.inPipeline() > most; {
		if time.Since(start) >= min(s.config.AckWait, 5*time.Second) || s.n.Sleep(ctx, time.Millisecond) != nil {
			return false
		}
	}
	return true
}
