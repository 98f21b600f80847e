package hold

import (
	"slices"
	"sync"
)

// Set lists references, a buffer once for each place where it is held.
type Set []*Count

// Retain adds one reference for each entry.
func (s Set) Retain() {
	for _, c := range s {
		c.Retain()
	}
}

// Release drops one reference for each entry.
func (s Set) Release() {
	for _, c := range s {
		c.Release()
	}
}

// scanLimit is the size up to which searching a slice beats building a map.
const scanLimit = 64

// Settle turns ownership of before, a function's arguments, into ownership of after, its result.
// A buffer that is new in the result comes with one reference, which the result takes over.
func Settle(before, after Set) {
	if len(before)+len(after) <= scanLimit {
		for i, c := range after {
			if slices.Contains(before, c) || slices.Contains(after[:i], c) {
				c.Retain()
			}
		}
	} else {
		known := make(map[*Count]bool, len(before))
		for _, c := range before {
			known[c] = true
		}
		for _, c := range after {
			if known[c] {
				c.Retain()
			}
			known[c] = true
		}
	}
	before.Release()
}

var spare = sync.Pool{New: func() any { return new(Set) }}

// Borrow returns an empty set to collect into, without allocating.
func Borrow() *Set { return spare.Get().(*Set) }

// Return gives back a set from Borrow. It drops no reference.
func Return(s *Set) {
	clear(*s)
	*s = (*s)[:0]
	spare.Put(s)
}
