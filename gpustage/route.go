package gpustage

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// A route is a program planned for one set of input shapes: the steps that remain after conversions,
// no-ops and fusion, and the values between them. Each value is written once.
type route struct {
	key    []Shape
	values []value
	steps  []*step
	stores []store
	metas  []metaSource
	// packs says that every step takes batches, so that packing small items pays.
	packs bool
	// varies says that some lengths are known only on the way.
	varies bool

	users     atomic.Int32 // the cache, and each job with an item on this route
	uploading sync.Mutex
}

// A value is something that each item on a route has: an input, a result, or what lies between two ops.
type value struct {
	shape    Shape
	elemSize int
	bytes    int // of a frame
	maker    string
	from     *port // where it is loaded from, or nil if a step makes it
	most     int   // for a side that is loaded or written, and a Result: its room, in elements
	counted  bool  // the device knows how much of it is in use
	zeroed   bool
	tight    bool // items lie back to back, for a step that takes batches
	leaves   bool // the host needs it in the end
	plain    bool // and not in a pooled buffer
	encoded  bool // or compressed, if the encoder takes it
	last     int  // the last step that uses it
	readers  int
	direct   bool // kernels may reach it in host memory
	borrowed bool // on the device it lies where its step's input does
}

// blame names the op that made the value.
func (v *value) blame(err error) error { return opError{v.maker, err} }

// A step is a planned op. Its integers are indices of values, except for meta and state.
type step struct {
	Plan
	name          string
	in, out       int
	result        int // or -1
	meta          int
	state         int // in the program's states, or -1
	sides         []sideValue
	reads, writes []int
	touched       []int     // in, out, reads, writes and result, in that order
	tables        [][]block // for each device
}

type sideValue struct {
	side  *side
	value int
}

// side returns the value of s; of a side that is both read and written, the written one.
func (st *step) side(s AnySide) int {
	for _, sv := range slices.Backward(st.sides) {
		if sv.side == s.core() {
			return sv.value
		}
	}
	panic(fmt.Sprintf("op %q uses a side that is in neither its Reads nor its Writes", st.name))
}

// A store puts a value in the outgoing item.
type store struct {
	port        port
	value, meta int
}

// A metaSource says how one of an item's Metas starts: as that at a port, or as a copy of an earlier one.
type metaSource struct {
	from   *port
	parent int
}

// analyse works out how each value is used, which decides where it can lie.
func (r *route) analyse() {
	for _, s := range r.stores {
		v := &r.values[s.value]
		v.leaves, v.plain, v.encoded = true, s.port.kind == plainSlice, s.port.kind == picture
	}
	r.packs = len(r.steps) > 0
	for i, st := range r.steps {
		r.packs, r.varies = r.packs && st.Batch, r.varies || r.values[st.in].counted
		for _, in := range append([]int{st.in}, st.reads...) {
			r.values[in].readers++
		}
		st.touched = slices.Concat([]int{st.in, st.out}, st.reads, st.writes)
		if st.result >= 0 {
			st.touched = append(st.touched, st.result)
		}
		for _, used := range st.touched {
			v := &r.values[used]
			v.last, v.tight = i, v.tight || st.Batch
		}
	}
	for i, st := range r.steps {
		in, out := &r.values[st.in], &r.values[st.out]
		out.borrowed = st.InPlace && in.last == i && !in.leaves && !slices.Contains(st.reads, st.in)
		in.direct = in.direct || (st.ReadOnce && !st.InPlace && in.from != nil && in.readers == 1)
		out.direct = st.WriteOnce && !st.InPlace && out.readers == 0 && out.leaves && !out.encoded
	}
}

// maxRoutes bounds the plans that a stage keeps, with their tables, when sizes keep changing.
const maxRoutes = 64

// A routeCache keeps routes with the most recently used first. Only the pushing goroutine touches it.
type routeCache []*route

func (c routeCache) find(key []Shape) *route {
	for i, r := range c {
		if slices.Equal(r.key, key) {
			copy(c[1:], c[:i])
			c[0] = r
			return r
		}
	}
	return nil
}

func (c *routeCache) add(r *route) {
	r.users.Add(1)
	if *c = slices.Insert(*c, 0, r); len(*c) > maxRoutes {
		(*c)[maxRoutes].release()
		*c = slices.Delete(*c, maxRoutes, len(*c))
	}
}

func (r *route) release() {
	if r.users.Add(-1) > 0 {
		return
	}
	for _, st := range r.steps {
		for _, tables := range st.tables {
			for _, table := range tables {
				table.recycle()
			}
		}
	}
}
