package stage

import (
	"context"

	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/hold"
	"github.com/penstock-go/penstock/pipeline"
)

// Stateful is the short way to write a stage of one's own. It calls each for every item, with a state that
// starts as the zero S, and flush, if not nil, when the stream ends or is drained.
//
// Both may call emit any number of times before they return. It takes a reference of its own to the result's
// buffers, and reports whether more is wanted. The state holds the buffers that are stored in it.
//
// An item is acked once what was emitted during its call is. So a stage with a flush, which keeps items for
// later, cannot follow a source that waits for acks.
func Stateful[S, A, B any](
	each func(ctx context.Context, state *S, item A, emit func(B) bool) error,
	flush func(ctx context.Context, state *S, emit func(B) bool) error,
) pipeline.Stage[A, B] {
	step := flow.Step{Kind: "stateful", Err: needed("function", each == nil), Hoards: flush != nil, Reshapes: true, Fallible: true}
	return newStage(step, func(n *flow.Node, out flow.Out[B]) flow.In[A] {
		s := &stateful[S, A, B]{n: n, out: out, flush: flush, states: hold.For[S](), results: hold.For[B]()}
		emit := s.emit
		s.caller = flow.NewCaller(n, func(ctx context.Context, v A) (struct{}, error) {
			return struct{}{}, each(ctx, &s.state, v, emit)
		})
		return flow.In[A]{Push: s.push, End: s.end}
	})
}

type stateful[S, A, B any] struct {
	n       *flow.Node
	out     flow.Out[B]
	caller  *flow.Caller[A, struct{}]
	flush   func(context.Context, *S, func(B) bool) error
	states  hold.Holder[S]
	results hold.Holder[B]

	state         S
	ticket        *flow.Ticket // of the item in hand
	emitted       int          // for it
	before, after hold.Set
}

func (s *stateful[S, A, B]) push(v A, t *flow.Ticket) {
	s.ticket, s.emitted = t, 0
	s.before = s.caller.Inputs.Append(s.states.Append(s.before[:0], s.state), v)
	_, err := s.caller.Try(v, t)
	s.after = s.states.Append(s.after[:0], s.state)
	if err != nil { // Otherwise v is not read again: it may be a pointer that later stages now own.
		s.after = s.caller.Inputs.Append(s.after, v)
	}
	var none A
	switch {
	case !s.n.Settle(s.before, s.after, t):
	case err != nil:
		s.caller.Inputs.Fail(v, t, err)
	case s.n.Stopped():
		s.caller.Inputs.Discard(none, t)
	default:
		t.Ack()
	}
}

func (s *stateful[S, A, B]) emit(v B) bool {
	if s.n.Stopped() {
		return false
	}
	s.results.Retain(v)
	s.emitted++
	s.n.Leave() // Time spent downstream is not this stage's stall.
	defer s.n.Enter()
	s.out.Push(v, s.ticket.Fork(s.emitted-1))
	return !s.n.Stopped()
}

func (s *stateful[S, A, B]) end() {
	defer s.out.End()
	s.ticket = nil
	s.before = s.states.Append(s.before[:0], s.state)
	if s.flush != nil && !s.n.Stopped() {
		if err := s.n.Do(func() error { return s.flush(s.n.Context(), &s.state, s.emit) }); err != nil {
			s.n.Fail(err)
		}
	}
	s.after = s.states.Append(s.after[:0], s.state)
	if s.n.Settle(s.before, s.after, nil) {
		s.n.Settle(s.states.Append(s.after[:0], s.state), nil, nil)
	}
}
