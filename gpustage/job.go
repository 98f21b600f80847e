package gpustage

import (
	"iter"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/frame"
)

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
