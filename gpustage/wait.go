package gpustage

import (
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/internal/handoff"
)

const (
	// shortWork is about what any sleep adds. Work that ends sooner is cheaper to spin for.
	shortWork = 60 * time.Microsecond
	// longWork is where waking again and again starts to cost more than the driver's interrupt.
	longWork = time.Millisecond
	// maxBackoff is how many waits sleep at once before spinning is tried again.
	maxBackoff = 64
)

// spinning tells the slots of a device whether spinning has been paying. A sleep hides how long the work took,
// so the only way to learn that it is short is to try.
type spinning struct{ backoff, skip atomic.Int32 }

// wait returns once the GPU has passed all that is on the slot's stream, which was enqueued at the given time.
//
// It never asks the stream to wait, because how that is done depends on the context's flags, which another
// library may have chosen. And it records a blocking event only when it is about to sleep on it: each costs the
// driver's threads more CPU than enqueueing a frame does, whether or not anyone waits for it.
func (s *slot) wait(enqueued time.Time) error {
	switch s.device.engine.wait {
	case Spin:
		for {
			if done, err := s.stream.Done(); done || err != nil {
				return err
			}
		}
	case Adaptive:
		if done, err := s.spinBriefly(enqueued); done || err != nil {
			return err
		}
		for start := time.Now(); time.Since(start) < longWork; handoff.Nap(shortWork) {
			if done, err := s.stream.Done(); done || err != nil {
				return err
			}
		}
	case Block:
	}
	if err := s.stream.Record(s.done); err != nil {
		return err
	}
	return s.done.Synchronize()
}

func (s *slot) spinBriefly(enqueued time.Time) (done bool, err error) {
	history := &s.device.spinning
	if time.Since(enqueued) > shortWork || history.skip.Add(-1) >= 0 {
		return false, nil
	}
	for !done && err == nil && time.Since(enqueued) < shortWork {
		done, err = s.stream.Done()
	}
	backoff := min(2*history.backoff.Load()+1, maxBackoff)
	if done {
		backoff = 0
	}
	history.backoff.Store(backoff)
	history.skip.Store(backoff - 1)
	return done, err
}
