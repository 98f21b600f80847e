package nats

import (
	"context"
	"sync"
	"time"
)

// crew is goroutines that may outlast their node's context, as acks do after a stage has stopped its upstream.
type crew struct {
	sync.WaitGroup
	ctx  context.Context
	stop context.CancelFunc
}

func newCrew() *crew {
	c := &crew{}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

func (c *crew) every(period time.Duration, fn func()) {
	c.Go(func() {
		for tick := time.Tick(period); ; {
			select {
			case <-tick:
				fn()
			case <-c.ctx.Done():
				return
			}
		}
	})
}

// finish gives the goroutines until ctx ends, and then stops them.
func (c *crew) finish(ctx context.Context) {
	defer context.AfterFunc(ctx, c.stop)()
	c.Wait()
	c.stop()
}

func (c *crew) dismiss() {
	c.stop()
	c.Wait()
}
