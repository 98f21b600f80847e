package flow

// A ring is a first-in, first-out list that grows as needed, so that a large bound costs nothing until it is used.
type ring[T any] struct {
	cells       []T // the length is a power of two
	head, count int
}

func (r *ring[T]) push(v T) {
	if r.count == len(r.cells) {
		cells := make([]T, max(4, 2*r.count))
		copy(cells[copy(cells, r.cells[r.head:]):], r.cells[:r.head])
		r.cells, r.head = cells, 0
	}
	r.cells[(r.head+r.count)&(len(r.cells)-1)] = v
	r.count++
}

func (r *ring[T]) first() T { return r.cells[r.head] }

func (r *ring[T]) pop() T {
	var zero T
	v := r.cells[r.head]
	r.cells[r.head] = zero
	r.head = (r.head + 1) & (len(r.cells) - 1)
	r.count--
	return v
}
