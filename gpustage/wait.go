package gpustage

import (
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/cuda"
)

const (
	// shortWork is about what sleeping on an event adds. Work that ends sooner is cheaper to spin for.
	shortWork = 60 * time.Microsecond
	// maxBackoff is how many waits sleep at once before spinning is tried again.
	maxBackoff = 64
)

// A waiter waits for one device's events. It never asks the stream to wait, because how that is done depends
// on the context's flags, which another library may have chosen.
type waiter struct {
	policy WaitPolicy
	// A sleep hides how long the work took, so the only way to learn that it is short is to try.
	backoff, skip atomic.Int32
}

func (w *waiter) flags() cuda.EventFlags {
	if w.policy == Spin {
		return 0
	}
	return cuda.Blocking
}

// wait returns once the GPU has passed an event that was recorded at the given time.
func (w *waiter) wait(event *cuda.Event, recorded time.Time) error {
	switch {
	case w.policy == Spin:
		return spin(event)
	case w.policy == Block || time.Since(recorded) > shortWork || w.skip.Add(-1) >= 0:
		return event.Synchronize()
	}
	w.skip.Store(0)
	for time.Since(recorded) < shortWork {
		if done, err := event.Done(); done || err != nil {
			w.backoff.Store(0)
			return err
		}
	}
	backoff := min(2*w.backoff.Load()+1, maxBackoff)
	w.backoff.Store(backoff)
	w.skip.Store(backoff - 1)
	return event.Synchronize()
}

func spin(event *cuda.Event) error {
	for {
		if done, err := event.Done(); done || err != nil {
			return err
		}
	}
}
