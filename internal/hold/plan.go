package hold

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// A plan says where in a value of one type the counts are. A nil plan means nowhere.
type plan struct {
	kind   reflect.Kind // Invalid stands for *Count itself
	typ    reflect.Type
	elem   *plan
	size   uintptr // of an element
	length int     // of an array
	fields []field
}

type field struct {
	offset uintptr
	plan   *plan
}

type planKey struct {
	typ     reflect.Type
	dynamic bool
}

var plans sync.Map // planKey to *plan

// planFor returns the plan of t. With dynamic, it looks into interface values too.
func planFor(t reflect.Type, dynamic bool) *plan {
	key := planKey{t, dynamic}
	p, ok := plans.Load(key)
	if !ok {
		p, _ = plans.LoadOrStore(key, new(planner).plan(t, dynamic))
	}
	return p.(*plan)
}

// A planner lists the types under examination, and those found to hold nothing. Stopping where a
// type recurs keeps parent pointers from being walked for ever.
type planner struct{ seen []sighting }

type sighting struct {
	planKey
	finished bool
}

func (pl *planner) plan(t reflect.Type, dynamic bool) *plan {
	if slices.ContainsFunc(pl.seen, func(s sighting) bool { return s.typ == t && (!s.finished || s.dynamic == dynamic) }) {
		return nil
	}
	i := len(pl.seen)
	pl.seen = append(pl.seen, sighting{planKey: planKey{t, dynamic}})
	p := pl.examine(t, dynamic)
	if pl.seen[i].finished = true; p != nil {
		pl.seen = pl.seen[:i] // A type within t may have seemed empty only because t was not searched again.
	}
	return p
}

func (pl *planner) examine(t reflect.Type, dynamic bool) *plan {
	p := &plan{kind: t.Kind(), typ: t}
	switch t.Kind() {
	case reflect.Pointer:
		if t == reflect.TypeFor[*Count]() {
			return &plan{}
		}
		// What has a lock is shared and changes under our feet, as do the interfaces behind a pointer
		// (the body of an *http.Request): neither is part of the item.
		if !hasLock(t.Elem()) {
			p.elem = pl.plan(t.Elem(), false)
		}
	case reflect.Array:
		p.length = t.Len()
		fallthrough
	case reflect.Slice, reflect.Map:
		p.elem, p.size = pl.plan(t.Elem(), dynamic), t.Elem().Size()
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Tag.Get("penstock") == "-" {
				continue
			}
			if sub := pl.plan(f.Type, dynamic); sub != nil {
				p.fields = append(p.fields, field{f.Offset, sub})
			}
		}
	case reflect.Interface:
		if dynamic && t != reflect.TypeFor[error]() && t != reflect.TypeFor[context.Context]() {
			return p
		}
	default:
	}
	if p.elem == nil && p.fields == nil {
		return nil
	}
	return p
}

func hasLock(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Type == reflect.TypeFor[sync.Mutex]() || f.Type == reflect.TypeFor[sync.RWMutex]() {
			return true
		}
	}
	return false
}

// visits has the interface values met within the outermost one, which may contain itself. Each outermost
// one starts afresh, so that a batch holds exactly what its items do.
type visits map[[2]unsafe.Pointer]bool

// collect appends the counts in the value at v. It never lets v escape, so that items stay on the stack.
func (p *plan) collect(set Set, v unsafe.Pointer, seen visits) Set {
	switch p.kind {
	case reflect.Pointer:
		if to := *(*unsafe.Pointer)(v); to != nil {
			set = p.elem.collect(set, to, seen)
		}
	case reflect.Struct:
		for _, f := range p.fields {
			set = f.plan.collect(set, unsafe.Add(v, f.offset), seen)
		}
	case reflect.Array:
		for i := range uintptr(p.length) {
			set = p.elem.collect(set, unsafe.Add(v, i*p.size), seen)
		}
	case reflect.Slice:
		s := (*sliceHeader)(v)
		for i := range uintptr(s.length) {
			set = p.elem.collect(set, unsafe.Add(s.data, i*p.size), seen)
		}
	case reflect.Map:
		set = p.collectMap(set, *(*unsafe.Pointer)(v), seen)
	case reflect.Interface:
		set = p.collectInterface(set, *(*[2]unsafe.Pointer)(v), seen)
	default:
		if c := *(**Count)(v); c != nil {
			set = append(set, c)
		}
	}
	return set
}

type sliceHeader struct {
	data             unsafe.Pointer
	length, capacity int
}

func (p *plan) collectMap(set Set, m unsafe.Pointer, seen visits) Set {
	for _, value := range reflect.NewAt(p.typ, unsafe.Pointer(&m)).Elem().Seq2() {
		set = p.elem.collectValue(set, value, seen)
	}
	return set
}

func (p *plan) collectInterface(set Set, words [2]unsafe.Pointer, seen visits) Set {
	value := reflect.NewAt(p.typ, unsafe.Pointer(&words)).Elem().Elem()
	if !value.IsValid() {
		return set
	}
	inner := planFor(value.Type(), true)
	if inner == nil || seen[words] {
		return set
	}
	if inner.kind != reflect.Pointer { // No interface behind a pointer is searched.
		if seen == nil {
			seen = visits{}
		}
		seen[words] = true
	}
	return inner.collectValue(set, value, seen)
}

func (p *plan) collectValue(set Set, value reflect.Value, seen visits) Set {
	addressable := reflect.New(value.Type())
	addressable.Elem().Set(value)
	return p.collect(set, addressable.UnsafePointer(), seen)
}
