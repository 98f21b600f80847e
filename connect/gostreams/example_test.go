package gostreams_test

import (
	"context"
	"fmt"

	"github.com/penstock-go/penstock/connect/gostreams"
	"github.com/penstock-go/penstock/connect/gostreams/internal/streams"
	"github.com/penstock-go/penstock/stage"
)

func sourceOf(values ...any) streams.Source {
	ch := make(chan any, len(values))
	for _, v := range values {
		ch <- v
	}
	close(ch)
	return streams.NewChanSource(ch)
}

func doubler() streams.Flow { return streams.NewMap(func(v any) any { return 2 * v.(int) }) }

func printer() streams.Sink { return streams.NewSink(func(v any) { fmt.Println(v) }) }

func Example() {
	ctx := context.Background()

	source := gostreams.Source[int](func(context.Context) (streams.Source, error) { return sourceOf(1, 2), nil })
	double := gostreams.Stage[int, int](doubler)
	sink := gostreams.Sink[int](func(context.Context) (streams.Sink, error) { return printer(), nil })
	fmt.Println(source.Via(double).To(sink).Run(ctx))
	// Output:
	// 2
	// 4
	// <nil>
}

func ExampleNewFlow() {
	ctx := context.Background()

	ours := gostreams.NewFlow[streams.Flow, streams.Sink](ctx, stage.Batch[int](2, 0))
	sourceOf(1, 2, 3).Via(doubler()).Via(ours).To(printer())
	fmt.Println(ours.Wait())
	// Output:
	// [2 4]
	// [6]
	// <nil>
}
