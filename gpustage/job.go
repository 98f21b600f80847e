package gpustage

import (
	"fmt"
	"iter"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/flow"
)

// maxBytes refuses a length that can only be a mistake, before it overflows a sum.
const maxBytes = 1 << 40

// A job is the items that pass through a slot together: often just one. Jobs are reused.
//
// Items point into the job's arrays. When one of those grows, earlier items go on using the old one, so
// nothing is ever moved.
type job struct {
	items    []item
	inputs   inputs
	data     []datum
	metas    []frame.Meta
	turns    []turn
	spill    []byte // small results, until each gets its buffer
	routes   []*route
	settings *settings

	bytes   int  // of its largest values
	memory  int  // of all its values
	home    int  // the station that has its state, or -1
	due     bool // it has waited as long as it may
	inline  bool // its caller does the work
	alone   bool // nothing else was in flight when it started
	done    bool
	dropped bool // the run ended first
	fatal   error
	opened  time.Time
	station *station
	lane    lane
}

// inputs keeps a job's items as they came, with their type.
type inputs interface {
	keep(item unsafe.Pointer) unsafe.Pointer
	clear()
}

type inputsOf[A any] []A

func (in *inputsOf[A]) keep(item unsafe.Pointer) unsafe.Pointer {
	*in = append(*in, *(*A)(item))
	return unsafe.Pointer(&(*in)[len(*in)-1])
}

func (in *inputsOf[A]) clear() { *in = emptied(*in) }

func emptied[S ~[]E, E any](s S) S {
	clear(s)
	return s[:0]
}

// extend appends tail to *s, and returns where it now lies.
func extend[E any](s *[]E, tail []E) []E {
	*s = append(*s, tail...)
	return (*s)[len(*s)-len(tail):]
}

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

// A datum is where one item has one value.
type datum struct {
	len, used int // elements that there is room for, and that are in use

	host    []byte
	buf     *buffers.Buffer // that host lies in, if any
	frame   *frame.Frame
	owned   bool // the datum has a reference to buf
	spilled bool // host lies in the job's spill
	mapped  bool // ptr is in host memory
	settled bool // the host has learnt used from the device

	ptr, count     cuda.Ptr
	staged         []byte // pinned memory that it is being copied back to
	stagedCount    *uint32
	coded, encoded []byte
}

func (d *datum) buffer() Buffer { return Buffer{d.ptr, d.len, d.count, d.mapped} }

// allocate gives the datum host memory for n elements.
func (d *datum) allocate(v *value, n int) {
	switch {
	case v.bytes > 0:
		d.adopt(frame.New(v.shape.Layout))
	case v.plain:
		d.host = heapBytes(n * v.elemSize)
	default:
		d.buf, d.owned = buffers.New(n*v.elemSize), true
		d.host = d.buf.Bytes()
	}
}

func (d *datum) adopt(f *frame.Frame) {
	d.frame, d.host, d.buf, d.owned = f, f.Pix[:f.Size()], f.Buffer(), true
}

// use records how many elements an op gave.
func (d *datum) use(n int) error {
	if n < 0 || n > d.len {
		return fmt.Errorf("it gave %d elements where there is room for %d; raise the maximum, or have the op stop at it", n, d.len)
	}
	d.used = n
	return nil
}

// give returns the datum's buffer with a reference for the receiver.
func (d *datum) give() *buffers.Buffer {
	if !d.owned {
		d.buf.Retain()
	}
	d.owned = false
	return d.buf
}

func (d *datum) giveFrame(m *frame.Meta) *frame.Frame {
	if d.owned { // otherwise it came in like this, and may be shared
		d.frame.Meta = *m
	}
	d.give()
	return d.frame
}

func (d *datum) slice() rawSlice {
	return rawSlice{unsafe.Pointer(unsafe.SliceData(d.host)), d.used, d.used}
}

func (d *datum) release() {
	if d.owned {
		d.owned = false
		d.buf.Release()
	}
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

// add appends a copy of draft to the job.
func (j *job) add(draft *item) {
	it := *draft
	it.input = j.inputs.keep(draft.input)
	it.data, it.turns = extend(&j.data, draft.data), extend(&j.turns, draft.turns)
	if r := it.route; r != nil {
		n := len(j.metas)
		if n+len(r.metas) > cap(j.metas) {
			j.metas, n = make([]frame.Meta, 0, 2*cap(j.metas)+len(r.metas)), 0
		}
		j.metas = j.metas[:n+len(r.metas)]
		it.metas = j.metas[n:n:len(j.metas)]
		if len(j.routes) == 0 || j.routes[len(j.routes)-1] != r {
			r.users.Add(1)
			j.routes = append(j.routes, r)
		}
		for i := range r.values {
			if from := r.values[i].from; from != nil && from.kind == scalar {
				from.load(it.input, &r.values[i], &it.data[i]) // it lies in the item itself
			}
		}
	}
	j.items = append(j.items, it)
}

// runs yields the stretches of items that share a route. Any of them may have failed.
func (j *job) runs() iter.Seq2[*route, []item] {
	return func(yield func(*route, []item) bool) {
		for rest := j.items; len(rest) > 0; {
			r, n := rest[0].route, 1
			for n < len(rest) && rest[n].route == r {
				n++
			}
			if r != nil && !yield(r, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// live yields the items that have not failed.
func live(items []item) iter.Seq[*item] {
	return func(yield func(*item) bool) {
		for i := range items {
			if items[i].err == nil && !yield(&items[i]) {
				return
			}
		}
	}
}

func (j *job) reset() {
	for _, r := range j.routes {
		r.release()
	}
	j.inputs.clear()
	*j = job{
		items: emptied(j.items), inputs: j.inputs, data: emptied(j.data), metas: j.metas[:0], spill: j.spill[:0],
		turns: emptied(j.turns), routes: emptied(j.routes),
	}
}
