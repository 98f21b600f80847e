package gostreams

import (
	"fmt"
	"reflect"
)

// TheirSink is the shape of streams.Sink.
type TheirSink interface {
	In() chan<- any
	AwaitCompletion()
}

// TheirFlow is the shape of streams.Flow, which F must be, with streams.Sink as S.
type TheirFlow[F any, S TheirSink] interface {
	In() chan<- any
	Out() <-chan any
	Via(F) F
	To(S)
}

// An outlet is the sending half of one of their flows.
type outlet[F TheirFlow[F, S], S TheirSink] struct{ out chan any }

// Out returns the results. It is closed after the last.
func (o outlet[F, S]) Out() <-chan any { return o.out }

// Via sends the results on to next, and returns it.
func (o outlet[F, S]) Via(next F) F {
	go o.transmit(next.In()) // It ends with out, as in their flows.
	return next
}

// To sends the results to sink, and returns when that has completed.
func (o outlet[F, S]) To(sink S) {
	o.transmit(sink.In())
	sink.AwaitCompletion()
}

func (o outlet[F, S]) transmit(to chan<- any) {
	defer close(to)
	for v := range o.out {
		to <- v
	}
}

// A tap is the flow that we attach to theirs with Via. Reading their Out would skip logic, such as a throttler's.
type tap[F TheirFlow[F, S], S TheirSink] struct{ outlet[F, S] }

func (t tap[F, S]) In() chan<- any { return t.out }

func attach[F TheirFlow[F, S], S TheirSink](via func(F) F) (<-chan any, error) {
	t := tap[F, S]{outlet[F, S]{make(chan any)}}
	next, ok := any(t).(F)
	if !ok {
		return nil, fmt.Errorf("%v is not go-streams' Flow interface", reflect.TypeFor[F]())
	}
	via(next)
	return t.out, nil
}

func typed[T any](v any) (T, error) {
	item, ok := v.(T)
	if !ok && (v != nil || reflect.TypeFor[T]().Kind() != reflect.Interface) {
		return item, fmt.Errorf("go-streams gave a value of type %T where %v is expected", v, reflect.TypeFor[T]())
	}
	return item, nil
}
