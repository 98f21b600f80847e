package flow

import (
	"context"
	"math"

	"github.com/penstock-go/penstock/internal/hold"
)

// Guard offers the ways in which an item can end in a stage. Each takes over the item and its ticket.
// It is safe for concurrent use.
type Guard[T any] struct {
	hold.Holder[T]
	n *Node
}

// NewGuard returns the guard for items of type T in n. Fail needs T to be the type of the step's input.
func NewGuard[T any](n *Node) Guard[T] { return Guard[T]{hold.For[T](), n} }

// Filter ends an item that is not wanted.
func (g Guard[T]) Filter(v T, t *Ticket) {
	g.Release(v)
	g.n.Filtered.Add(1)
	t.excuse(ErrFiltered)
}

// Drop ends an item that is shed.
func (g Guard[T]) Drop(v T, t *Ticket) {
	g.Release(v)
	g.n.Dropped.Add(1)
	t.Nack(ErrDropped)
}

// Discard ends an item because the node is stopped, or because its caller has left.
func (g Guard[T]) Discard(v T, t *Ticket) {
	g.Release(v)
	g.n.discard(t)
}

func (n *Node) discard(t *Ticket) {
	if t != nil {
		why := context.Cause(n.ctx)
		if why == nil {
			why = t.Abandoned()
		}
		if why == nil {
			why = ErrClosed
		}
		t.Nack(Interrupted{why})
	}
	n.discarded.Add(1)
}

// Interrupted is the nack of an item that is not to blame: the run, or its part of it, ended first.
type Interrupted struct{ Cause error }

func (i Interrupted) Error() string { return "item was not finished: " + i.Cause.Error() }

// Unwrap makes the nack match ErrClosed as well as its cause.
func (i Interrupted) Unwrap() []error { return []error{ErrClosed, i.Cause} }

// Fail ends an item that has failed for good, as the step's policy says; with ErrOmit it is Filter. With a
// dead-letter sink it may block.
func (g Guard[T]) Fail(v T, t *Ticket, err error) {
	if err == ErrOmit { //nolint:errorlint // It is never wrapped.
		g.Filter(v, t)
		return
	}
	g.n.failItem(t, err, func() { g.Release(v) }, func(push any, named *Error, letter *Ticket) {
		push.(func(failed[T], *Ticket))(failed[T]{v, named}, letter)
	})
}

func (n *Node) failItem(t *Ticket, err error, release func(), post func(push any, named *Error, letter *Ticket)) {
	named, action := n.Wrap(err), n.Action(t, err)
	if action == DeadLetter {
		n.dead.turn.Lock()
		defer n.dead.turn.Unlock()
	}
	if n.Stopped() || t.Abandoned() != nil && !isFatal(err) || action == DeadLetter && n.dead.ended.Load() {
		release()
		n.discard(t)
		return
	}
	switch action {
	case DeadLetter:
		n.ItemFailed(named, false)
		n.part.dead.count.Add(1)
		// The fork keeps a call's own ticket from the sink, and sets the dead letter's id apart from a result's.
		post(n.dead.wire.push, named, t.Fork(math.MaxInt32))
		t.excuse(named)
	case Skip:
		release()
		n.ItemFailed(named, false)
		t.excuse(named)
	case Reject:
		release()
		n.ItemFailed(named, true)
		t.Nack(named)
	default:
		release()
		n.group.run.fail(named)
		n.Errors.Add(1)
		t.Nack(named)
	}
}

// Action returns what becomes of an item that fails with err.
func (n *Node) Action(t *Ticket, err error) Action {
	switch action := n.Policy().Action; {
	case isFatal(err):
		return Fail
	case action != Unset:
		return action
	case t.Rejects():
		return Reject
	}
	return Fail
}
