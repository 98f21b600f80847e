package flow

import "context"

// A fused is a Map within Push, made for calls that cost little more than calling does. An item with no
// buffers, ticket or retries goes straight to the function, and a row of such stages shares one deferred
// recover, in the first. Unwinding through the others is harmless, since pushing is the last that they do.
type fused[A, B any] struct {
	*Caller[A, B]
	out     Out[B]
	next    *bare[B] // nil if the row ends here
	calling bool     // the function is running with item
	item    A
}

// A bare is the input of a fused stage, less the recover.
type bare[T any] struct {
	push func(T, *Ticket)
	// culprit returns what to tell of a panic, if it came from a function in the row from here on.
	culprit func() func(error)
}

func fuse[A, B any](n *Node, fn func(context.Context, A) (B, error), out Out[B]) In[A] {
	f := &fused[A, B]{Caller: NewCaller(n, fn), out: out}
	f.next, _ = out.link.wire.bare.(*bare[B])
	if !f.plain || f.Holds() || f.result.Holds() {
		return In[A]{Push: f.careful, End: out.End}
	}
	direct := f.direct()
	push := func(v A, t *Ticket) {
		returned := false
		defer func() {
			if returned {
				return
			}
			if tell := f.culprit(); tell != nil {
				if value := recover(); value != nil {
					tell(Recovered(value))
				}
			}
		}()
		direct(v, t)
		returned = true
	}
	return In[A]{Push: push, End: out.End, bare: &bare[A]{direct, f.culprit}}
}

func (f *fused[A, B]) careful(v A, t *Ticket) {
	if result, ok := f.Call(v, t); ok {
		f.out.Push(result, t)
	}
}

// direct leaves it to whatever drives the row, and to the calls that are timed, to notice a cancel.
func (f *fused[A, B]) direct() func(A, *Ticket) {
	c, ctx, count, next := f.Caller, f.n.ctx, f.out.count, f.out.push
	alone := !f.n.group.nested // The instances of a keyed stage share their counters.
	switch {
	case f.next != nil:
		next = f.next.push
	case f.n.Sink:
		next = nil // There is no ticket to ack.
	}
	return func(v A, t *Ticket) {
		if t != nil || c.sampler.skip <= 0 {
			f.careful(v, t)
			return
		}
		c.sampler.skip--
		f.item, f.calling = v, true
		result, err := c.fn(ctx, v)
		f.calling = false
		switch err {
		case nil:
			if tally(count, alone); next != nil {
				next(result, nil)
			}
		case ErrOmit: //nolint:errorlint // It is never wrapped.
			tally(&c.n.Filtered, alone)
		default:
			c.Fail(v, nil, err)
		}
	}
}

func (f *fused[A, B]) culprit() func(error) {
	switch {
	case f.calling:
		f.calling = false
		return func(err error) { f.Fail(f.item, nil, err) }
	case f.next != nil:
		return f.next.culprit()
	}
	return nil
}
