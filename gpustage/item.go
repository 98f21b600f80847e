package gpustage

import (
	"fmt"
	"unsafe"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/flow"
)

// maxBytes refuses a length that can only be a mistake, before it overflows a sum.
const maxBytes = 1 << 40

// An item is one input on its way along a route.
type item struct {
	input  unsafe.Pointer
	ticket *flow.Ticket
	route  *route
	data   []datum      // one for each of the route's values
	metas  []frame.Meta // one for each of its segments
	turns  []turn       // one for each of the program's states
	err    error
}

// load reads the item's ports and works out every length. It returns the bytes of its largest value and of all.
func (it *item) load() (largest, all int) {
	r := it.route
	for i := range r.values {
		v, d := &r.values[i], &it.data[i]
		d.used = v.most
		if v.from != nil {
			v.from.load(it.input, v, d)
		}
		if v.most > 0 {
			if d.len = v.most; d.used > d.len {
				it.err = fmt.Errorf("a list has %d elements, and its limit is %d", d.used, v.most)
			}
		}
	}
	for _, st := range r.steps {
		it.measure(st)
	}
	for i := range r.values {
		size := it.data[i].len * r.values[i].elemSize
		largest, all = max(largest, size), all+size+itemAlign
	}
	return largest, all
}

// measure sets the length of the step's output.
func (it *item) measure(st *step) {
	v, n := &it.route.values[st.out], it.data[st.in].len
	switch {
	case v.bytes > 0:
		n = v.bytes
	case st.Len != nil:
		n = st.Len(n)
	}
	if n < 0 || n > maxBytes/v.elemSize {
		it.fail(opError{st.name, fmt.Errorf("its output cannot have %d elements", n)})
		n = 0
	}
	it.data[st.out].len, it.data[st.out].used = n, n
}

// meta returns one of the item's Metas, which most ops on slices never ask for.
func (it *item) meta(i int) *frame.Meta {
	for len(it.metas) <= i {
		it.metas = it.metas[:len(it.metas)+1]
		m, source := &it.metas[len(it.metas)-1], it.route.metas[len(it.metas)-1]
		if source.from != nil {
			source.from.loadMeta(it.input, m)
		} else {
			*m = it.metas[source.parent]
		}
	}
	return &it.metas[i]
}

// An opError is why an op failed an item.
type opError struct {
	op  string
	err error
}

func (e opError) Error() string { return fmt.Sprintf("op %q: %v", e.op, e.err) }
func (e opError) Unwrap() error { return e.err }

// fail ends the item's way, and lets the items behind it have their turns.
func (it *item) fail(err error) {
	if it.err == nil {
		it.err = err
	}
	it.skipTurns()
}

func (it *item) skipTurns() {
	for i := range it.turns {
		it.turns[i].skip()
	}
}

// deliverResults hands each side result to its plan, once the item's data is on the host.
func (it *item) deliverResults() {
	for _, st := range it.route.steps {
		if st.result < 0 || st.Done == nil {
			continue
		}
		it.meta(len(it.route.metas) - 1)
		m := it.meta(st.meta)
		before := m.Score
		st.Done(m, it.data[st.result].host)
		it.inheritScore(st.meta, before)
	}
}

// inheritScore passes a score on to the Metas that were copied from its own before it was known.
func (it *item) inheritScore(parent int, before float64) {
	for i, source := range it.route.metas {
		if source.from == nil && source.parent == parent && it.metas[i].Score == before {
			it.metas[i].Score = it.metas[parent].Score
			it.inheritScore(i, before)
		}
	}
}

// store writes the item's results to out.
func (it *item) store(out unsafe.Pointer) {
	for _, s := range it.route.stores {
		if d := &it.data[s.value]; d.spilled {
			result := d.host
			d.allocate(&it.route.values[s.value], d.used)
			copy(d.host, result)
			d.spilled = false
		}
		var m *frame.Meta
		if s.port.holdsFrames() {
			m = it.meta(s.meta)
		}
		s.port.store(out, &it.route.values[s.value], &it.data[s.value], m)
	}
}

func (it *item) release() {
	for i := range it.data {
		it.data[i].release()
	}
	for i := range it.turns {
		it.turns[i].skip()
		it.turns[i].cell.release()
	}
}

// restart makes a failed item ready for another attempt.
func (it *item) restart() error {
	it.release()
	clear(it.data)
	it.err, it.metas = nil, it.metas[:0]
	it.load()
	return nil
}
