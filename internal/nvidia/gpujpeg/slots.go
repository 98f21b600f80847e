package gpujpeg

import (
	"cmp"
	"context"
	"sync"

	"github.com/penstock-go/penstock/internal/gpu/streamwait"
)

// Config says where and how a decoder or an encoder works.
type Config struct {
	Devices []int // at least one
	Slots   int   // the sessions on each device; 0 for the default
	Batch   int   // the most pictures that a decoder's session takes at once; 0 leaves it to the hardware
	Wait    streamwait.Policy
}

type closer interface{ close() error }

// slots lends out the sessions of one device. The one that was used last goes first, so that a light load
// starts only few of them.
type slots[S closer] struct {
	taken chan struct{} // has an entry for each session that is lent out
	mu    sync.Mutex
	idle  []S
}

// newSlots returns the slots of each of the config's devices.
func newSlots[S closer](c Config, newSession func(session) S) []*slots[S] {
	var all []*slots[S]
	for _, device := range c.Devices {
		s := &slots[S]{taken: make(chan struct{}, c.Slots)}
		for range c.Slots {
			s.idle = append(s.idle, newSession(session{device: device, policy: c.Wait}))
		}
		all = append(all, s)
	}
	return all
}

// use waits for a session and calls work with it, unless ctx ends first.
func (s *slots[S]) use(ctx context.Context, work func(S) error) error {
	select {
	case s.taken <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	last := len(s.idle) - 1
	session := s.idle[last]
	s.idle = s.idle[:last]
	s.mu.Unlock()
	defer s.put(session)
	return work(session)
}

func (s *slots[S]) put(session S) {
	s.mu.Lock()
	s.idle = append(s.idle, session)
	s.mu.Unlock()
	<-s.taken
}

// closeAll closes every session. None may be in use.
func closeAll[S closer](all []*slots[S]) (err error) {
	for _, s := range all {
		for _, session := range s.idle {
			err = cmp.Or(err, session.close())
		}
	}
	return err
}
