package gpustage

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/handoff"
)

// A relay takes items through a resident kernel, one item to a job (handoff_trip.go). The pusher sends them.
// Who receives the answer depends on who has nothing else to do, because waking a goroutine takes longer
// than the GPU:
//
//   - a lone embedded call receives its own;
//   - in a ring, the source's goroutine receives the oldest whenever every slot is posted;
//   - otherwise the relay's goroutine does.
type relay struct {
	*engine
	device *device
	fn     *deviceFunc
	link   *handoff.Link
	ring   bool

	// The pusher's.
	lone   lone
	posted handoff.Job

	vacant  chan struct{} // a token for each slot that no job in flight has
	flight  chan *job     // in order; an item that failed before it was sent waits its turn here too
	unused  chan *job
	pending atomic.Int32 // jobs in flight or being passed on
	passing sync.Mutex   // keeps the output from being ended under an item
}

func (r *relay) start(slots int) {
	r.vacant, r.flight, r.unused = make(chan struct{}, slots), make(chan *job, slots), make(chan *job, slots+2)
	for range slots {
		r.vacant <- struct{}{}
	}
	r.lone.job, r.lone.node = r.newJob(), r.node
	if !r.ring {
		r.node.Go(r.receiveAll, r.closeOutput)
	}
}

func (r *relay) newJob() *job {
	select {
	case j := <-r.unused:
		return j
	default:
		return &job{inputs: r.newInputs()}
	}
}

// push takes over the item at input, which is valid only during the call.
func (r *relay) push(input unsafe.Pointer, t *flow.Ticket) {
	if t.Inline() && r.pending.Load() == 0 {
		r.call(input, t)
		return
	}
	j := r.newJob()
	r.admit(j, input, t)
	need := 1
	if r.outgrows(j) {
		need = cap(r.vacant)
	}
	var answered *job
	for r.ring && len(r.vacant) < need {
		r.passOn(answered)
		answered = r.takeAnswer(<-r.flight)
	}
	if r.occupy(need) {
		r.post(j)
		for range need - 1 {
			r.vacant <- struct{}{}
		}
		r.pending.Add(1)
		r.flight <- j
	} else {
		j.dropped = true
		r.deliver(j)
	}
	r.passOn(answered) // only now, so that the kernel fills the slot again while the stages downstream work
}

// occupy waits for n slots, unless the stage stops first.
func (r *relay) occupy(n int) bool {
	for range n {
		select {
		case <-r.vacant:
			continue
		default:
		}
		select {
		case <-r.vacant:
		case <-r.node.Context().Done():
			return false
		}
	}
	return true
}

// takeAnswer receives a job from flight, and frees its slot.
func (r *relay) takeAnswer(j *job) *job {
	r.receive(r.node.Context(), j)
	r.node.Busy.Add(int64(time.Since(j.opened)))
	r.vacant <- struct{}{}
	return j
}

// passOn ends a job from flight, if there is one.
func (r *relay) passOn(j *job) {
	if j == nil {
		return
	}
	r.passing.Lock()
	defer r.passing.Unlock()
	r.deliver(j)
	select {
	case r.unused <- j:
	default:
	}
	r.pending.Add(-1)
}

func (r *relay) receiveAll() {
	for cancelled := r.node.Context().Done(); ; {
		select {
		case j, ok := <-r.flight:
			if !ok {
				return
			}
			r.passOn(r.takeAnswer(j))
		case <-cancelled:
			cancelled = nil
			r.closeOutput()
		}
	}
}

func (r *relay) closeOutput() {
	r.passing.Lock()
	defer r.passing.Unlock()
	r.endOutput()
}

// end is called after the last push.
func (r *relay) end() {
	close(r.flight)
	if r.ring {
		defer r.closeOutput()
		r.receiveAll()
	}
}
