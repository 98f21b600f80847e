package flow

import (
	"context"
	"strconv"
	"sync"
	"time"
)

// workers has no goroutine to collect results: whichever worker finishes the next one in line sends it on.
// That, and waking the producer only when work runs low, spares two wake-ups an item.
type workers struct {
	n                *Node
	out              *link
	count, capacity  int
	maxWeight        int64
	unordered, keyed bool
	newLoad          func() any
	send             func(*job)
	unwatch          func() bool

	mu         sync.Mutex
	work, room sync.Cond
	ready      ring[*job]      // to be started
	line       ring[*job]      // to be sent, in this order
	last       map[uint64]*job // the newest unfinished job of each key
	spare      []*job
	jobs       int // in the stage
	weight     int64
	unstarted  int
	alive      int
	sending    bool
	closed     bool
}

type job struct {
	load         any // the item and its result, in a box that is reused
	ticket       *Ticket
	key          uint64
	weight       int64
	follower     *job
	finished, ok bool
}

func (w *workers) ordered() bool { return !w.unordered && !w.keyed }

// start starts the workers, each with the function that newWorker makes for it.
func (w *workers) start(large bool, newWorker func(row string) func(*job)) {
	if w.capacity == 0 {
		w.capacity = w.count * capacity(large) / 2
	}
	w.work.L, w.room.L, w.alive, w.last = &w.mu, &w.mu, w.count, map[uint64]*job{}
	w.unwatch = context.AfterFunc(w.n.ctx, w.end)
	w.n.watch(w)
	w.n.Lanes.Store(int32(w.count))
	for i := range w.count {
		do := newWorker("worker " + strconv.Itoa(i))
		w.n.Go(func() { w.serve(do) }, w.leave)
	}
}

// admit waits for room and has fill load a job, unless the stage has stopped.
func (w *workers) admit(t *Ticket, key uint64, weight int64, fill func(*job)) bool {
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
	j.ticket, j.key, j.weight = t, key, weight
	fill(j)
	w.weight += weight
	w.jobs++
	w.unstarted++
	if w.ordered() {
		w.line.push(j)
	}
	if w.keyed {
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

func (w *workers) full(weight int64) bool {
	return w.jobs >= w.capacity || w.jobs > 0 && w.weight+weight > w.maxWeight
}

func (w *workers) newJob() *job {
	if len(w.spare) == 0 {
		return &job{load: w.newLoad()}
	}
	j := w.spare[len(w.spare)-1]
	w.spare = w.spare[:len(w.spare)-1]
	return j
}

func (w *workers) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.work.Broadcast()
	w.room.Broadcast()
}

// serve goes on after a cancel, when the Caller discards what is left. The lock is not held across user code.
func (w *workers) serve(do func(*job)) {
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

		do(j)

		w.mu.Lock()
		w.finish(j)
		w.sendFinished()
	}
}

func (w *workers) wakeProducer() {
	if w.jobs < w.capacity && w.ready.count <= max(w.count, w.capacity/4) {
		w.room.Signal()
	}
}

func (w *workers) finish(j *job) {
	j.finished = true
	if !w.ordered() {
		w.line.push(j)
	}
	if j.follower != nil {
		w.ready.push(j.follower)
		w.work.Signal()
	} else if w.keyed {
		delete(w.last, j.key)
	}
}

func (w *workers) sendFinished() {
	if w.sending {
		return
	}
	w.sending = true
	for w.line.count > 0 && w.line.first().finished {
		j := w.line.pop()
		w.mu.Unlock()
		w.send(j)
		w.mu.Lock()
		w.weight -= j.weight
		*j = job{load: j.load}
		w.spare = append(w.spare, j)
		w.jobs--
		w.wakeProducer()
	}
	w.sending = false
}

func (w *workers) leave() {
	w.mu.Lock()
	w.alive--
	last := w.alive == 0
	w.mu.Unlock()
	if last {
		w.unwatch()
		w.end()
		w.n.unwatch(w)
		w.out.end()
	}
}

func (w *workers) level() (depth, capacity int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.jobs, w.capacity
}
