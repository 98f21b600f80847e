package gpustage

import (
	"errors"
	"sync"
	"time"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/flow"
)

// A schedule moves jobs from open, through waiting and running, to done, and passes them on in order.
//
// No goroutine has the task of starting jobs. Whoever adds one or frees a lane does it, because waking
// another goroutine would leave the GPU idle for longer than the work takes. So with a GPU that keeps up the
// pusher enqueues, and with one that does not, the goroutine that waits for it does.
type schedule struct {
	mu       sync.Mutex
	room     sync.Cond
	order    []*job // all jobs, the oldest first; those that have not started are its tail
	started  int    // how many of them have
	open     *job   // the last, while it takes items
	spare    []*job
	running  int
	held     int // the bytes of the jobs in order
	pumping  bool
	emitting bool
	ended    bool

	stations []*station
	lanes    int
	window   int // the most jobs in order
	refill   int // the pusher is woken when only this many are left
	wakeAt   int // the same, for its present sleep
	maxWait  time.Duration
	workers  chan *job // nil if jobs are enqueued by whoever starts them
	wake     flow.Bell
}

// A station is a GPU or the CPU.
type station struct {
	idle    []lane
	lanes   int
	running int
}

// A lane works on one job at a time.
type lane interface {
	// prepare finds the memory that the job needs.
	prepare(*job) error
	// run does the whole job, and leaves errors in it.
	run(*job)
}

func (e *engine) setLimits() {
	for _, s := range e.stations {
		e.lanes += s.lanes
	}
	e.node.Lanes.Store(int32(e.lanes))
	if e.onGPU() {
		// Jobs that wait are what a free slot is refilled from at once.
		e.window, e.refill, e.maxWait = 2*e.lanes, 2*e.lanes-max(1, e.lanes/2), e.batch.maxWait
	} else {
		e.window = e.lanes + e.lanes/2 + 1
		e.refill = e.window - 1
	}
	if !e.onGPU() || e.hasCodec() || e.node.Policy().Attempts > 1 {
		e.workers = make(chan *job, e.lanes)
	}
}

func (e *engine) start() {
	if e.workers != nil {
		for range e.lanes {
			e.node.Go(func() {
				for j := range e.workers {
					e.work(j)
					e.finish(j)
					e.wake.Ring()
				}
			})
		}
	} else {
		for _, d := range e.devices {
			e.node.Go(d.reap)
		}
	}
	e.node.Go(e.oversee)
}

// seal closes the open job to further items.
func (e *engine) seal() {
	if e.open != nil && e.maxWait > 0 {
		e.node.Timers.Add(-1)
	}
	e.open = nil
}

// next returns the oldest job that has not started, if it may.
func (e *engine) next() *job {
	if e.started == len(e.order) || e.stopped.Load() {
		return nil
	}
	j := e.order[e.started]
	// A pack that is not full goes when the GPU would otherwise be idle.
	// Sending it whenever a slot is free would keep packs at one item, since a launch takes about as long
	// as the GPU needs for it.
	if j != e.open || j.due || (e.maxWait == 0 && (e.running == 0 || !e.onGPU())) {
		return j
	}
	return nil
}

// stationFor returns the least loaded station that has a lane for j.
func (e *engine) stationFor(j *job) (best *station) {
	for i, s := range e.stations {
		if len(s.idle) > 0 && (j.home < 0 || j.home == i) && (best == nil || s.running < best.running) {
			best = s
		}
	}
	return best
}

// pump starts jobs in order while there are lanes. It is called with the lock held, and lets go of it meanwhile.
func (e *engine) pump() {
	if e.pumping {
		return // whoever is at it looks again before leaving
	}
	e.pumping = true
	var inline *job
	for j := e.next(); j != nil; j = e.next() {
		s := e.stationFor(j)
		if s == nil {
			break
		}
		if j == e.open {
			e.seal()
		}
		j.station, j.lane, s.idle = s, s.idle[len(s.idle)-1], s.idle[:len(s.idle)-1]
		j.alone = e.running == 0 && e.started+1 == len(e.order)
		e.started, e.running, s.running = e.started+1, e.running+1, s.running+1
		if j.inline {
			inline = j
		}
		mayRetire := s.lanes > 1
		e.mu.Unlock()
		launched := e.launch(j, mayRetire)
		e.mu.Lock()
		if !launched {
			inline = nil
			e.retireLane(j)
		}
	}
	e.pumping = false
	if e.stopped.Load() {
		e.wake.Ring()
	}
	if inline != nil {
		e.mu.Unlock()
		e.work(inline)
		e.finish(inline)
		e.emit()
		e.mu.Lock()
	}
}

// launch sets the job going, unless its lane is out of memory and can be done without.
func (e *engine) launch(j *job, mayRetire bool) bool {
	e.node.Enter()
	err := j.lane.prepare(j)
	if mayRetire && errors.Is(err, cuda.ErrOutOfMemory) {
		e.node.Leave()
		return false
	}
	switch j.fatal = err; {
	case j.inline:
	case e.workers != nil:
		e.workers <- j
	default:
		s := j.lane.(*slot)
		s.enqueue(j)
		s.device.flight <- j
	}
	return true
}

// retireLane puts back the job that was started last, and goes on without its lane.
func (e *engine) retireLane(j *job) {
	s := j.station
	e.started, e.running, s.running, s.lanes = e.started-1, e.running-1, s.running-1, s.lanes-1
	e.stats.warn("slots", "device memory is short, so fewer slots are in use")
}

// work does a whole job on this goroutine.
func (e *engine) work(j *job) {
	j.lane.run(j)
	all := j.items
	for i := range all {
		it := &all[i]
		for attempt := 1; it.err != nil && it.route != nil && j.fatal == nil && e.node.Retry(e.node.Context(), attempt, it.err); attempt++ {
			j.items = all[i : i+1]
			if j.fatal = flow.Protect(it.restart); j.fatal == nil {
				j.fatal = j.lane.prepare(j)
			}
			j.lane.run(j)
		}
	}
	j.items = all
}

// finish frees the job's lane for the next job.
func (e *engine) finish(j *job) {
	e.node.Leave()
	if j.fatal != nil {
		e.node.Fail(j.fatal)
		e.stopped.Store(true)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	s := j.station
	j.done, s.idle, s.running, e.running = true, append(s.idle, j.lane), s.running-1, e.running-1
	e.pump()
}

// end is called after the last push.
func (e *engine) end() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ended = true
	e.seal()
	e.pump()
	e.wake.Ring()
}
