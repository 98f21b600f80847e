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

// attach returns what one of their flows sends to a flow of ours that passes everything through. Reading their
// Out would skip logic, such as a throttler's.
func attach[F TheirFlow[F, S], S TheirSink](via func(F) F) (<-chan any, error) {
	values := make(chan any)
	tap, ok := any(&Flow[F, S]{in: values, out: values}).(F)
	if !ok {
		return nil, fmt.Errorf("%v is not go-streams' Flow interface", reflect.TypeFor[F]())
	}
	via(tap)
	return values, nil
}

func typed[T any](v any) (T, error) {
	item, ok := v.(T)
	if !ok && (v != nil || reflect.TypeFor[T]().Kind() != reflect.Interface) {
		return item, fmt.Errorf("go-streams gave a value of type %T where %v is expected", v, reflect.TypeFor[T]())
	}
	return item, nil
}
