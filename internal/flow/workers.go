package flow

import (
	"context"
	"strconv"
	"sync"
	"time"
)

// Parallel says how a function is applied to several items at once.
type Parallel[A any] struct {
	Workers   int // 0 or 1 calls it within Push
	Capacity  int // items in the stage at once, finished ones that wait their turn too; 0 for the default
	Unordered bool
	Key       func(A) uint64 // if set, items with the same key run one after the other, and only they keep order

	// Weight, if set, bounds the stage by the sum of its items' weights too. One item is always let in.
	Weight    func(A) int64
	MaxWeight int64
}

// Inline reports whether Map calls the function within Push, as Step.Inline wants to know.
func (p Parallel[A]) Inline() bool { return p.Workers <= 1 }

// Map returns an input that applies fn to each item and sends the result to out.
func Map[A, B any](n *Node, p Parallel[A], fn func(context.Context, A) (B, error), out Out[B]) In[A] {
	if p.Inline() {
		return fuse(n, fn, out)
	}
	w := &workers[A, B]{Parallel: p, n: n, out: out, inputs: NewGuard[A](n), results: NewGuard[B](n), alive: p.Workers, last: map[uint64]*job[A, B]{}}
	w.work.L, w.room.L = &w.mu, &w.mu
	if w.Capacity == 0 {
		w.Capacity = p.Workers * max(2, min(Capacity[A](), Capacity[B]())/2)
	}
	w.unwatch = context.AfterFunc(n.ctx, w.end)
	n.watch(w)
	n.Lanes.Store(int32(p.Workers))
	for i := range p.Workers {
		c := NewCaller(n, fn)
		c.sampler.row = "worker " + strconv.Itoa(i)
		n.Go(func() { w.serve(c) }, w.leave)
	}
	return In[A]{Push: w.push, End: w.end}
}

// workers has no goroutine to collect results: whichever worker finishes the next one in line sends it on.
// That, and waking the producer only when work runs low, spares two wake-ups an item.
type workers[A, B any] struct {
	Parallel[A]
	n       *Node
	out     Out[B]
	inputs  Guard[A]
	results Guard[B]
	unwatch func() bool

	mu         sync.Mutex
	work, room sync.Cond
	ready      ring[*job[A, B]]      // to be started
	line       ring[*job[A, B]]      // to be sent, in this order
	last       map[uint64]*job[A, B] // the newest unfinished job of each key
	spare      []*job[A, B]
	jobs       int // in the stage
	weight     int64
	unstarted  int
	alive      int
	sending    bool
	closed     bool
}

type job[A, B any] struct {
	in           A
	result       B
	ticket       *Ticket
	key          uint64
	weight       int64
	follower     *job[A, B]
	finished, ok bool
}

func (w *workers[A, B]) ordered() bool { return !w.Unordered && w.Key == nil }

func (w *workers[A, B]) push(v A, t *Ticket) {
	var key uint64
	if w.Key != nil {
		if err := Protect(func() error { key = w.Key(v); return nil }); err != nil {
			w.inputs.Fail(v, t, err)
			return
		}
	}
	if !w.admit(v, t, key) {
		w.inputs.Discard(v, t)
	}
}

func (w *workers[A, B]) admit(v A, t *Ticket, key uint64) bool {
	var weight int64
	if w.Weight != nil {
		weight = w.Weight(v)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.full(weight) {
		start := time.Now()
		for w.full(weight) && !w.closed {
			w.room.Wait()
		}
		w.n.part.inputs[0].from.meter.Blocked.Add(int64(time.Since(start)))
	}
	if w.closed {
		return false
	}
	j := w.newJob()
	j.in, j.ticket, j.key, j.weight = v, t, key, weight
	w.weight += weight
	w.jobs++
	w.unstarted++
	if w.ordered() {
		w.line.push(j)
	}
	if w.Key != nil {
		before := w.last[key]
		if w.last[key] = j; before != nil {
			before.follower = j
			return true
		}
	}
	w.ready.push(j)
	w.work.Signal()
	return true
}

func (w *workers[A, B]) full(weight int64) bool {
	return w.jobs >= w.Capacity || w.jobs > 0 && w.weight+weight > w.MaxWeight
}

func (w *workers[A, B]) newJob() *job[A, B] {
	if len(w.spare) == 0 {
		return new(job[A, B])
	}
	j := w.spare[len(w.spare)-1]
	w.spare = w.spare[:len(w.spare)-1]
	return j
}

func (w *workers[A, B]) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.work.Broadcast()
	w.room.Broadcast()
}

// serve goes on after a cancel, when the Caller discards what is left. The lock is not held across user code.
func (w *workers[A, B]) serve(c *Caller[A, B]) {
	w.mu.Lock()
	for {
		w.wakeProducer()
		for w.ready.count == 0 && (!w.closed || w.unstarted > 0 && !w.n.Stopped()) {
			w.work.Wait()
		}
		if w.ready.count == 0 {
			w.mu.Unlock()
			return
		}
		j := w.ready.pop()
		if w.unstarted--; w.closed && w.unstarted == 0 {
			w.work.Broadcast()
		}
		w.mu.Unlock()

		w.n.Enter()
		j.result, j.ok = c.Call(j.in, j.ticket)
		w.n.Leave()

		w.mu.Lock()
		w.finish(j)
		w.send()
	}
}

func (w *workers[A, B]) wakeProducer() {
	if w.jobs < w.Capacity && w.ready.count <= max(w.Workers, w.Capacity/4) {
		w.room.Signal()
	}
}

func (w *workers[A, B]) finish(j *job[A, B]) {
	j.finished = true
	if !w.ordered() {
		w.line.push(j)
	}
	if j.follower != nil {
		w.ready.push(j.follower)
		w.work.Signal()
	} else if w.Key != nil {
		delete(w.last, j.key)
	}
}

func (w *workers[A, B]) send() {
	if w.sending {
		return
	}
	w.sending = true
	for w.line.count > 0 && w.line.first().finished {
		j := w.line.pop()
		w.mu.Unlock()
		switch {
		case !j.ok:
		case w.n.Stopped():
			w.results.Discard(j.result, j.ticket)
		default:
			w.out.Push(j.result, j.ticket)
		}
		w.mu.Lock()
		w.weight -= j.weight
		*j = job[A, B]{}
		w.spare = append(w.spare, j)
		w.jobs--
		w.wakeProducer()
	}
	w.sending = false
}

func (w *workers[A, B]) leave() {
	w.mu.Lock()
	w.alive--
	last := w.alive == 0
	w.mu.Unlock()
	if last {
		w.unwatch()
		w.end()
		w.n.unwatch(w)
		w.out.End()
	}
}

func (w *workers[A, B]) level() (depth, capacity int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.jobs, w.Capacity
}
