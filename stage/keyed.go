package stage

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"time"

	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/pipeline"
)

// Keyed gives each key an instance of st of its own, and merges their results. Order is kept per key. A key
// that has had no item for idle is drained and then evicted; should it come back, it starts afresh.
//
// It has a queue and a goroutine, on which the instances run up to their own first queue, and takes
// [Capacity]. Its counter "keys" is the number of instances; the stats of st are those of all together.
// Error policies belong on st, whose dead-letter sinks all instances share; one on Keyed itself is for key.
func Keyed[A, B any, K comparable](key func(A) K, st pipeline.Stage[A, B], idle time.Duration, opts ...Option) pipeline.Stage[A, B] {
	s, err := configure(opts, "Capacity")
	step := flow.Step{
		Kind: "keyed", Err: cmp.Or(needed("key function", key == nil), positive("idle time", idle), err),
		Fallible: true, Inner: flow.Stage[A, B](st).Steps(),
	}
	return newStage(step, func(n *flow.Node, out flow.Out[B]) flow.In[A] {
		k := &keyed[A, B, K]{n: n, out: out, turn: flow.NewTurn(), idle: idle, byKey: map[K]*list.Element{}}
		k.keyOf = flow.NewCaller(n, func(_ context.Context, v A) (K, error) {
			id := key(v)
			if self := id; self != id {
				return id, errors.New("its key is NaN, which equals no key")
			}
			return id, nil
		})
		queue := flow.NewQueue[arrival[A]](n, capacityOf[A](s), flow.Block)
		n.Go(func() { k.serve(queue) }, queue.Abandon, k.evictAll, out.End)
		return stamping(queue)
	})
}

type keyed[A, B any, K comparable] struct {
	n     *flow.Node
	out   flow.Out[B]
	turn  flow.Turn // at out
	keyOf *flow.Caller[A, K]
	idle  time.Duration
	byKey map[K]*list.Element
	byAge list.List // of *instance, the longest idle first
}

type instance[A any, K comparable] struct {
	flow.In[A]
	key     K
	expires time.Time
}

// serve goes by the time at which items arrived, so that a key is not idle while its item waits in the queue.
func (k *keyed[A, B, K]) serve(queue *flow.Queue[arrival[A]]) {
	for {
		deadline := k.nextIdle()
		item, status := queue.Next(deadline)
		switch status {
		case flow.Ended:
			return
		case flow.Got:
			k.evictIdle(item.Value.at)
			k.route(item.Value.value, item.Ticket)
		case flow.Empty:
			k.evictIdle(deadline)
		}
	}
}

func (k *keyed[A, B, K]) route(v A, t *flow.Ticket) {
	key, err := k.keyOf.Try(v, t)
	if err != nil {
		k.keyOf.Inputs.Fail(v, t, err)
		return
	}
	element := k.byKey[key]
	if element == nil {
		in, ok := flow.OpenInner[A](k.n, k.emit)
		if !ok {
			k.keyOf.Inputs.Discard(v, t)
			return
		}
		element = k.byAge.PushBack(&instance[A, K]{In: in, key: key})
		k.byKey[key] = element
		k.n.Counter("keys").Add(1)
	}
	k.byAge.MoveToBack(element)
	inst := element.Value.(*instance[A, K])
	inst.Push(v, t)
	inst.expires = time.Now().Add(k.idle)
}

func (k *keyed[A, B, K]) emit(v B, t *flow.Ticket) {
	k.turn.Lock()
	defer k.turn.Unlock()
	k.out.Push(v, t)
}

// nextIdle returns when the next key will be idle, or zero.
func (k *keyed[A, B, K]) nextIdle() time.Time {
	if k.byAge.Len() == 0 {
		return time.Time{}
	}
	return k.byAge.Front().Value.(*instance[A, K]).expires
}

func (k *keyed[A, B, K]) evictIdle(now time.Time) {
	for k.byAge.Len() > 0 && !k.nextIdle().After(now) {
		k.evictOldest()
	}
}

func (k *keyed[A, B, K]) evictAll() {
	for k.byAge.Len() > 0 {
		k.evictOldest()
	}
}

// evictOldest waits for the instance, so that a later one of the same key cannot overtake it.
func (k *keyed[A, B, K]) evictOldest() {
	inst := k.byAge.Remove(k.byAge.Front()).(*instance[A, K])
	delete(k.byKey, inst.key)
	inst.End()
	k.n.Counter("keys").Add(-1)
}
