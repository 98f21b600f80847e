package gpustage

import (
	"cmp"
	"errors"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/handoff"
)

// admit makes j the job of one item, and describes it in r.posted.
func (r *relay) admit(j *job, input unsafe.Pointer, t *flow.Ticket) {
	r.lone.repeats = false
	draft := &r.draft
	*draft = item{input: input, ticket: t, data: emptied(draft.data), turns: emptied(draft.turns)}
	_, err := r.prepare(draft)
	j.add(draft)
	clear(draft.data) // an idle stage holds on to nothing
	it := &j.items[0]
	if err == nil {
		err = r.describe(it)
	}
	if err != nil {
		it.fail(err)
	}
}

func (r *relay) describe(it *item) (err error) {
	defer flow.Catch(&err)
	steps := it.route.steps
	if len(steps) != 1 || steps[0].name != r.ops[0].Name || steps[0].result >= 0 {
		return errors.New("its plan puts other ops in its place, which handoff cannot run; convert the item in a stage before")
	}
	r.settings = r.settings.current()
	return r.fn.describe(&r.posted, it, steps[0], r.settings)
}

// outgrows reports whether the job that was admitted last needs larger slots.
func (r *relay) outgrows(j *job) bool {
	return j.items[0].err == nil && !r.link.Fits(int(r.posted.InBytes), int(r.posted.OutBytes))
}

// post sends the job that was admitted last. If it outgrows the slots, none may be in flight.
func (r *relay) post(j *job) {
	it := &j.items[0]
	if j.dropped = r.node.Stopped(); it.err == nil && !j.dropped {
		switch err := r.submit(j, it); {
		case err == nil:
			r.node.Enter()
		case errors.Is(err, cuda.ErrOutOfMemory) && r.link.Err() == nil:
			it.fail(err) // smaller items may still pass
		default:
			r.abort(j, err)
		}
	}
	j.opened = time.Now()
}

func (r *relay) submit(j *job, it *item) error {
	if r.outgrows(j) {
		if err := r.link.Reserve(int(r.posted.InBytes), int(r.posted.OutBytes)); err != nil {
			return err
		}
	}
	st := it.route.steps[0]
	if st.state >= 0 {
		t := &it.turns[st.state]
		fresh, first := t.begin(r.states[st.state], st, it.route.values[st.in].shape)
		defer t.cell.mu.Unlock()
		defer t.end()
		if fresh {
			if err := r.link.Paused(func() error { return r.startCell(t.cell, first) }); err != nil {
				t.cell.started = false
				return err
			}
		}
		r.posted.State = t.cell.memory.ptr
	}
	return r.link.Send(&r.posted, it.data[st.in].host)
}

// startCell gives a cell its first value. The kernel is away, and through with all earlier items, so
// nothing needs waiting for, and the cell's event is never recorded.
func (r *relay) startCell(c *cell, first []byte) error {
	if err := c.provide(r.device, func() error { return nil }); err != nil {
		return err
	}
	return r.device.doAside(func(s *cuda.Stream) error {
		if first == nil {
			return s.Fill(c.memory.ptr, 0, c.size)
		}
		return s.CopyIn(c.memory.ptr, first)
	})
}

func (r *relay) abort(j *job, err error) {
	j.fatal = err
	r.node.Fail(err)
}

// receive copies the job's answer out of its slot, so that nobody can hold up the ring by keeping a result.
// It reports false if a caller's ctx ended first, which leaves the job in flight.
func (r *relay) receive(ctx handoff.Patience, j *job) bool {
	it := &j.items[0]
	if it.err != nil || j.fatal != nil || j.dropped {
		return true
	}
	st := it.route.steps[0]
	out, v := &it.data[st.out], &it.route.values[st.out]
	if out.host == nil {
		out.allocate(v, out.len) // while the kernel works
	}
	answer, count, err := []byte(nil), 0, r.node.Context().Err()
	if err == nil {
		answer, count, err = r.link.Receive(ctx)
	}
	if err != nil && r.link.Err() == nil && !r.node.Stopped() {
		return false
	}
	r.node.Leave()
	if err != nil {
		r.abort(j, cmp.Or(r.link.Err(), err))
		return true
	}
	if err := finishItem(it, st, answer, count); err != nil {
		it.fail(opError{st.name, err})
	}
	return true
}

func finishItem(it *item, st *step, answer []byte, count int) (err error) {
	defer flow.Catch(&err)
	out := &it.data[st.out]
	if st.Counted {
		err = out.use(count)
	}
	copy(out.host[:out.used*it.route.values[st.out].elemSize], answer)
	if st.Meta != nil {
		st.Meta(it.meta(st.meta))
	}
	return err
}
