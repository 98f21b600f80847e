package flow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-go/penstock/internal/hold"
)

// maxDoublings bounds a backoff at 64 times its first wait.
const maxDoublings = 6

// Caller calls a user's function for one goroutine: with the item's context, the step's retries and time
// limit, panics caught and the timing sampled.
type Caller[A, B any] struct {
	Guard[A]
	fn            func(context.Context, A) (B, error)
	result        hold.Holder[B]
	plain         bool // no retries and no time limit
	sampler       sampler
	before, after hold.Set
}

// NewCaller returns a caller of fn.
func NewCaller[A, B any](n *Node, fn func(context.Context, A) (B, error)) *Caller[A, B] {
	p := n.Policy()
	return &Caller[A, B]{
		Guard: NewGuard[A](n), fn: fn, result: hold.For[B](),
		plain: p.Attempts <= 1 && p.Timeout == 0, sampler: sampler{n: n},
	}
}

// Call takes over v. If ok, the caller owns the result and still has the ticket; otherwise the item has ended.
func (c *Caller[A, B]) Call(v A, t *Ticket) (result B, ok bool) {
	if c.Holds() || c.result.Holds() {
		return c.callHolding(v, t)
	}
	result, err := c.Try(v, t)
	if err != nil {
		c.End(v, t, err)
	}
	return result, err == nil
}

// callHolding notes the buffers before the call, since the function may change an item that is a pointer.
func (c *Caller[A, B]) callHolding(v A, t *Ticket) (B, bool) {
	c.before = c.Append(c.before[:0], v)
	result, err := c.Try(v, t)
	if err == nil {
		c.after = c.result.Append(c.after[:0], result)
	} else {
		c.after = c.Append(c.after[:0], v)
	}
	misuse := Protect(c.settle)
	clear(c.before)
	clear(c.after)
	switch {
	case misuse != nil:
		c.n.Fail(misuse)
		c.n.discard(t)
	case err != nil:
		c.End(v, t, err)
	}
	return result, err == nil && misuse == nil
}

func (c *Caller[A, B]) settle() error {
	hold.Settle(c.before, c.after)
	return nil
}

// End ends an item with the error that Try returned for it.
func (c *Caller[A, B]) End(v A, t *Ticket, err error) {
	if err == ErrOmit { //nolint:errorlint // It is never wrapped, and this is the hot path of Filter.
		c.Filter(v, t)
	} else {
		c.Fail(v, t, err)
	}
}

// Try calls the function with an item that stays the caller's. It does not if the item's context is done.
func (c *Caller[A, B]) Try(v A, t *Ticket) (result B, err error) {
	ctx := t.Context(c.n.ctx)
	if err = ctx.Err(); err != nil {
		return result, err
	}
	if c.sampler.due() {
		return c.timed(ctx, v)
	}
	if !c.plain {
		return c.persist(ctx, v)
	}
	return c.once(ctx, v)
}

func (c *Caller[A, B]) timed(ctx context.Context, v A) (B, error) {
	defer c.sampler.record(time.Now())
	return c.persist(ctx, v)
}

func (c *Caller[A, B]) once(ctx context.Context, v A) (result B, err error) {
	returned := false
	defer func() {
		if !returned {
			if value := recover(); value != nil {
				err = Recovered(value)
			}
		}
	}()
	result, err = c.fn(ctx, v)
	returned = true
	return result, err
}

func (c *Caller[A, B]) persist(ctx context.Context, v A) (result B, err error) {
	for attempt := 1; ; attempt++ {
		result, err = c.limited(ctx, v)
		if err == nil || !c.n.Retry(ctx, attempt, err) {
			return result, err
		}
	}
}

func (c *Caller[A, B]) limited(ctx context.Context, v A) (B, error) {
	limit := c.n.part.step.Policy.Timeout
	if limit == 0 {
		return c.once(ctx, v)
	}
	inner, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	result, err := c.once(inner, v)
	if errors.Is(err, context.DeadlineExceeded) && inner.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("no result within %v: %w", limit, err)
	}
	return result, err
}

// Retriable reports whether err is a failure that another attempt could mend.
func Retriable(err error) bool {
	return err != nil && !errors.Is(err, ErrOmit) && !isFatal(err) && !IsPanic(err)
}

// Retry reports whether an item gets another attempt after the given one failed with err, and first waits
// out the backoff.
func (n *Node) Retry(ctx context.Context, attempt int, err error) bool {
	p := n.Policy()
	if attempt >= p.Attempts || !Retriable(err) || ctx.Err() != nil {
		return false
	}
	n.Retries.Add(1)
	return n.Sleep(ctx, p.Backoff<<min(attempt-1, maxDoublings)) == nil
}
