package nats

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

const maxAwaited = 100_000 // objects that wait for other consumers; more are left to the sweep

// reaper removes the objects of messages whose ack the server has confirmed, once no other consumer needs them.
type reaper struct {
	*shelf
	mu      sync.Mutex
	awaited []ackedObject
}

type ackedObject struct {
	name, subject string
	seq           uint64
}

// add is told of an ack that the server has confirmed.
func (r *reaper) add(ctx context.Context, o ackedObject) {
	if r.config.Retention == jetstream.WorkQueuePolicy && r.try(ctx, o) {
		return
	}
	r.await(o)
}

func (r *reaper) await(objects ...ackedObject) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaited = append(r.awaited, objects[:min(len(objects), maxAwaited-len(r.awaited))]...)
}

// try reports whether there is nothing more to do about the object.
func (r *reaper) try(ctx context.Context, o ackedObject) bool {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := r.remove(call, o.name)
	return ctx.Err() == nil && !passing(err)
}

// reap removes what all other consumers have passed by now.
func (r *reaper) reap(ctx context.Context) {
	r.mu.Lock()
	objects := r.awaited
	r.awaited = nil
	r.mu.Unlock()
	if len(objects) == 0 {
		return
	}
	if others, err := r.otherConsumers(ctx); err == nil {
		objects = slices.DeleteFunc(objects, func(o ackedObject) bool { return !slices.ContainsFunc(others, o.neededBy) && r.try(ctx, o) })
	}
	r.await(objects...)
}

func (o ackedObject) neededBy(c *jetstream.ConsumerInfo) bool {
	reads := slices.ContainsFunc(filters(c.Config), func(filter string) bool { return matches(filter, o.subject) })
	return reads && c.AckFloor.Stream < o.seq && (c.NumPending > 0 || c.NumAckPending > 0)
}

func (r *reaper) otherConsumers(ctx context.Context) (others []*jetstream.ConsumerInfo, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := r.js.Stream(ctx, r.Stream)
	if err != nil {
		return nil, err
	}
	// By name, since a list of infos silently leaves out a consumer that has no leader.
	names := stream.ConsumerNames(ctx)
	for name := range names.Name() {
		if name == r.consumer || err != nil {
			continue
		}
		var c jetstream.Consumer
		if c, err = stream.Consumer(ctx, name); errors.Is(err, jetstream.ErrNotPullConsumer) {
			var push jetstream.PushConsumer
			if push, err = stream.PushConsumer(ctx, name); err == nil {
				others = append(others, push.CachedInfo())
			}
		} else if err == nil {
			others = append(others, c.CachedInfo())
		}
	}
	if slices.ContainsFunc(others, func(c *jetstream.ConsumerInfo) bool { return leaderless(c.Cluster) }) {
		return nil, errAgain
	}
	return others, errors.Join(err, names.Err())
}
