package hold

import (
	"reflect"
	"unsafe"
)

// Holder finds the buffers in values of type T. For a type that cannot hold any, it costs a nil check.
type Holder[T any] struct{ plan *plan }

// For returns the Holder of T. The type is examined once per process.
func For[T any]() Holder[T] { return Holder[T]{planFor(reflect.TypeFor[T](), true)} }

// Holds reports whether a T can hold buffers.
func (h Holder[T]) Holds() bool { return h.plan != nil }

// Append adds the references that v holds to set.
func (h Holder[T]) Append(set Set, v T) Set {
	if h.plan == nil || !counting.Load() {
		return set
	}
	return h.plan.collect(set, unsafe.Pointer(&v), nil)
}

// Retain adds a reference to every buffer in v.
func (h Holder[T]) Retain(v T) {
	if h.plan != nil {
		h.plan.each(unsafe.Pointer(&v), Set.Retain)
	}
}

// Release drops a reference to every buffer in v.
func (h Holder[T]) Release(v T) {
	if h.plan != nil {
		h.plan.each(unsafe.Pointer(&v), Set.Release)
	}
}

// each collects before it acts, because a released buffer's header may be reused at once.
func (p *plan) each(v unsafe.Pointer, act func(Set)) {
	if !counting.Load() {
		return
	}
	set := Borrow()
	*set = p.collect(*set, v, nil)
	act(*set)
	Return(set)
}
