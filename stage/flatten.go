package stage

import (
	"context"

	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/pipeline"
)

// FlatMap replaces each item with the elements that fn makes of it. It takes the options of [Map]. To give
// more than fits in a slice, use [Stateful].
func FlatMap[A, B any](fn func(context.Context, A) ([]B, error), opts ...Option) pipeline.Stage[A, B] {
	step, parallel := mapStep[A]("flat-map", needed("function", fn == nil), opts)
	step.Reshapes, step.Inline = true, false
	return newStage(step, func(n *flow.Node, out flow.Out[B]) flow.In[A] {
		return flow.Map(n, parallel, func(ctx context.Context, v A) ([]B, error) {
			n.Enter() // A fused call passes by the Caller, which would do this.
			defer n.Leave()
			return fn(ctx, v)
		}, flow.Before(out, spread(n, out)))
	})
}

// Flatten passes on the elements of each slice. An empty one is filtered out.
func Flatten[T any]() pipeline.Stage[[]T, T] {
	return newStage(flow.Step{Kind: "flatten", Reshapes: true}, func(n *flow.Node, out flow.Out[T]) flow.In[[]T] {
		return flow.In[[]T]{Push: spread(n, out), End: out.End}
	})
}

func spread[T any](n *flow.Node, out flow.Out[T]) func([]T, *flow.Ticket) {
	guard := flow.NewGuard[[]T](n)
	return func(items []T, t *flow.Ticket) {
		if len(items) == 0 {
			guard.Filter(items, t)
			return
		}
		for i, v := range items {
			if n.Stopped() {
				guard.Discard(items[i:], t)
				return
			}
			out.Push(v, t.Fork(i))
		}
		t.Ack()
	}
}
