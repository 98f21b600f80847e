package pipeline

import (
	"context"

	"github.com/penstock-go/penstock/internal/flow"
)

// Service is a running stage that a program calls like a function, from any number of goroutines.
// Drain lets the calls in flight finish, and answers new ones with [ErrClosed].
type Service[A, B any] struct {
	*Run
	service *flow.Service[A, B]
}

// Serve starts a stage for calls and returns once it is ready. It runs until it is drained or ctx is
// cancelled. Stages that merge or multiply items are refused. A stage's error fails that call alone, unless
// the stage has another [Policy].
func Serve[A, B any](ctx context.Context, st Stage[A, B], opts ...Option) (*Service[A, B], error) {
	service, err := flow.Serve(ctx, configure(opts), flow.Stage[A, B](st))
	if err != nil {
		return nil, err
	}
	return &Service[A, B]{(*Run)(service.Run), service}, nil
}

// Call sends one item through the stage and returns its result, which is the caller's, or its error. It
// waits for room if [MaxCalls] are in flight. The stages' functions get a context with the values and the
// end of ctx.
//
// A call that is alone runs the stages before the first queue on its own goroutine. Otherwise it returns as
// soon as ctx ends, when the stages may still be reading the item.
func (s *Service[A, B]) Call(ctx context.Context, item A) (B, error) {
	return s.service.Call(ctx, item, true)
}

// TryCall is Call, but returns [ErrFull] rather than wait for room.
func (s *Service[A, B]) TryCall(ctx context.Context, item A) (B, error) {
	return s.service.Call(ctx, item, false)
}
