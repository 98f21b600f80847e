package pipeline

import (
	"time"

	"github.com/penstock-go/penstock/internal/flow"
)

// Stage describes a step from items of type A to items of type B. Its methods return a changed copy. On a
// chain they apply to each of its stages that they can.
type Stage[A, B any] flow.Stage[A, B]

// Chain joins two stages into one.
func Chain[A, B, C any](a Stage[A, B], b Stage[B, C]) Stage[A, C] {
	return Stage[A, C](flow.Chain(flow.Stage[A, B](a), flow.Stage[B, C](b)))
}

// To returns the sink that sends its items through the stage and on to sink.
func (s Stage[A, B]) To(sink Sink[B]) Sink[A] {
	return Sink[A](flow.Into(flow.Stage[A, B](s), flow.Sink[B](sink)))
}

// Named names the stage for errors and stats. Without a name it is called after its kind, as "map" or "map#2".
func (s Stage[A, B]) Named(name string) Stage[A, B] { return s.edit(flow.SetName(name)) }

// OnError says what becomes of an item that fails in the stage, after any retries.
func (s Stage[A, B]) OnError(policy Policy) Stage[A, B] {
	return s.edit(flow.SetAction(flow.Action(policy)))
}

// Retry gives each item that many attempts in all. The wait between them starts at backoff and doubles, up
// to 64 times that. Panics and [Fatal] errors are not retried.
func (s Stage[A, B]) Retry(attempts int, backoff time.Duration) Stage[A, B] {
	return s.edit(flow.SetRetry(attempts, backoff))
}

// Timeout limits each attempt through the context that the stage's function gets.
func (s Stage[A, B]) Timeout(limit time.Duration) Stage[A, B] { return s.edit(flow.SetTimeout(limit)) }

// DeadLetter sends the items that fail in the stage, after any retries, to sink. Each is acked once the sink
// confirms it. It is for a single stage, not a chain.
func (s Stage[A, B]) DeadLetter(sink Sink[Failed[A]]) Stage[A, B] { return s.edit(deadLetter(sink)) }

func (s Stage[A, B]) edit(edit func([]*flow.Step)) Stage[A, B] {
	return Stage[A, B](flow.Stage[A, B](s).Edit(edit))
}

// Sink describes the end of a stream. Its methods return a changed copy, and work as those of [Stage].
type Sink[T any] flow.Sink[T]

// Named names the sink for errors and stats.
func (s Sink[T]) Named(name string) Sink[T] { return s.edit(flow.SetName(name)) }

// OnError says what becomes of an item that the sink fails to take.
func (s Sink[T]) OnError(policy Policy) Sink[T] { return s.edit(flow.SetAction(flow.Action(policy))) }

// Retry gives each item that many attempts in all, with a backoff that doubles.
func (s Sink[T]) Retry(attempts int, backoff time.Duration) Sink[T] {
	return s.edit(flow.SetRetry(attempts, backoff))
}

// Timeout limits each attempt through its context.
func (s Sink[T]) Timeout(limit time.Duration) Sink[T] { return s.edit(flow.SetTimeout(limit)) }

// DeadLetter returns sink with the items that it fails to take sent to dead. It is [Stage.DeadLetter] for
// sinks, where Go allows no such method.
func DeadLetter[T any](sink Sink[T], dead Sink[Failed[T]]) Sink[T] {
	return sink.edit(deadLetter(dead))
}

func (s Sink[T]) edit(edit func([]*flow.Step)) Sink[T] { return Sink[T](flow.Sink[T](s).Edit(edit)) }

func deadLetter[T any](sink Sink[Failed[T]]) func([]*flow.Step) {
	return flow.SetDeadLetter(flow.Sink[Failed[T]](sink).Steps(), func(item T, err *Error) Failed[T] { return Failed[T]{item, err} })
}
