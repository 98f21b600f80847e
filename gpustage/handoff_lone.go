package gpustage

import (
	"cmp"
	"errors"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/internal/flow"
)

// Reading the clock is a part of a round trip worth saving, so only one lone call in this many is timed.
const timeLoneEvery = 61

// lone is what a relay keeps for the calls that come alone. All that happens before such an item is posted,
// or after its answer is seen, adds to its latency; what happens in between is free.
type lone struct {
	node   *flow.Node
	job    *job
	ticket *flow.Ticket
	calls  int

	// The last item was a slice of this many elements, and another would get the same job.
	repeats bool
	length  int
}

// Err says why to stop waiting. Asking both spares each call a context that joins them.
func (l *lone) Err() error { return cmp.Or(l.ticket.Abandoned(), l.node.Context().Err()) }

// call takes a lone call there and back on its caller's goroutine.
func (r *relay) call(input unsafe.Pointer, t *flow.Ticket) {
	l, j := &r.lone, r.lone.job
	if !r.repeat(j, input, t) {
		r.admit(j, input, t)
		r.post(j)
	}
	it, from := &j.items[0], r.segments[0].from
	if it.err == nil && j.fatal == nil && !j.dropped && from.elem != nil && len(r.states) == 0 {
		l.repeats, l.length = true, it.data[it.route.steps[0].in].len
	}
	r.link.WarmNext()
	l.ticket = t
	if !r.receive(l, j) { // the caller has left, but the answer will still come
		l.job = r.newJob()
		<-r.vacant
		r.pending.Add(1)
		r.flight <- j
		return
	}
	r.passing.Lock()
	defer r.passing.Unlock()
	if it.err != nil || j.fatal != nil || r.node.Stopped() {
		r.deliver(j)
		return
	}
	if l.calls++; l.calls < timeLoneEvery || l.calls%timeLoneEvery == 0 {
		weight := 1
		if l.calls >= timeLoneEvery {
			weight = timeLoneEvery
		}
		took := time.Since(j.opened)
		r.node.Observe(took, weight)
		r.node.Busy.Add(int64(took) * int64(weight))
	}
	r.send(it)
	j.reset()
}

// repeat posts an item that is like the last one at once, and admits it while the kernel works.
func (r *relay) repeat(j *job, input unsafe.Pointer, t *flow.Ticket) bool {
	if !r.lone.repeats {
		return false
	}
	s := (*rawSlice)(unsafe.Add(input, r.segments[0].from.offset)) // a pooled slice starts with one too
	before := r.settings
	if s.len != r.lone.length || before.current() != before {
		return false
	}
	r.link.Repeat(unsafe.Slice((*byte)(s.data), r.posted.InBytes))
	size := r.posted.OutBytes
	r.admit(j, input, t)
	if j.opened = time.Now(); j.items[0].err != nil || r.posted.OutBytes != size {
		r.abort(j, errors.New("the Len of its plan must give the same answer whenever it is asked the same"))
		return true
	}
	r.settings = before // if a Param has been set since, the link does not know yet
	r.node.Enter()
	return true
}
