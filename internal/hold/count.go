// Package hold counts references to buffers, and finds the buffers that an item holds.
//
// It stands between pipeline and buffers so that neither imports the other.
package hold

import "sync/atomic"

// Count is a reference count. A value holds one reference for each *Count that can be reached in it.
type Count struct {
	n    atomic.Int32
	zero func()
}

// counting is set by the process's first Count. Until then no item can hold one, which spares a program
// without buffers the search of every map and interface in its items.
var counting atomic.Bool

// NewCount returns a count without references, which calls zero whenever it loses its last one.
func NewCount(zero func()) *Count {
	counting.Store(true)
	return &Count{zero: zero}
}

// Revive gives an unreferenced count its first reference.
func (c *Count) Revive() { c.n.Store(1) }

// Retain adds a reference. It panics if there was none.
func (c *Count) Retain() {
	if c.n.Add(1) <= 1 {
		c.n.Add(-1)
		panic("penstock: buffer used after its last Release; Retain an item to keep it beyond the call that borrowed it")
	}
}

// Release drops a reference. It panics if there was none.
func (c *Count) Release() {
	switch n := c.n.Add(-1); {
	case n == 0:
		c.zero()
	case n < 0:
		c.n.Add(1)
		panic("penstock: buffer released too often; a stage's function only borrows its item")
	}
}

// Refs returns the number of references.
func (c *Count) Refs() int { return int(c.n.Load()) }
