package gpustage

import (
	"bytes"
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/cuda"
)

// A cellStore is a state in one run: a cell for each key.
type cellStore struct {
	*state

	lock  sync.Mutex
	cells map[string]*cell
	swept time.Time
}

// A cell is the state of one key. Items get a number when they enter the stage and use the cell in that
// order, whichever goroutine or stream they are on.
type cell struct {
	station int
	issued  uint64 // guarded by the store's lock, as is seen
	seen    time.Time
	users   atomic.Int32 // the store, readers, and each item with a turn

	mu      sync.Mutex
	changed sync.Cond
	serving uint64
	skipped map[uint64]bool
	started bool
	shape   Shape
	size    int
	host    []byte // on the CPU, and after the run
	memory  block
	event   *cuda.Event // after the last kernel that was given memory
	lost    error
}

// A turn is an item's place in a cell's order.
type turn struct {
	cell   *cell
	number uint64
	over   bool
}

func (s *cellStore) keyOf(key string) string {
	if s.keyed {
		return key
	}
	return ""
}

// home returns the station that has the key's state, or -1.
func (s *cellStore) home(key string) int {
	s.lock.Lock()
	defer s.lock.Unlock()
	if c := s.cells[s.keyOf(key)]; c != nil {
		return c.station
	}
	return -1
}

// countKeys adds the number of keys that each station has.
func (s *cellStore) countKeys(keys []int) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, c := range s.cells {
		keys[c.station]++
	}
}

// issue returns the next turn for key, whose state is put on station if it is new.
func (s *cellStore) issue(key string, station int) turn {
	s.lock.Lock()
	defer s.lock.Unlock()
	key = s.keyOf(key)
	var now time.Time
	if s.idle > 0 {
		now = time.Now()
		s.sweep(key, now)
	}
	c := s.cells[key]
	if c == nil {
		c = &cell{station: station}
		c.changed.L = &c.mu
		c.users.Add(1)
		s.cells[key] = c
	}
	c.users.Add(1)
	c.seen = now
	c.issued++
	return turn{cell: c, number: c.issued - 1}
}

// sweep forgets key if it has been idle, and now and then all others that have.
func (s *cellStore) sweep(key string, now time.Time) {
	if c := s.cells[key]; c != nil && now.Sub(c.seen) > s.idle {
		s.drop(key)
	}
	if now.Sub(s.swept) < s.idle {
		return
	}
	s.swept = now
	for key, c := range s.cells {
		if now.Sub(c.seen) > s.idle {
			s.drop(key)
		}
	}
}

func (s *cellStore) forget(key string) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.drop(s.keyOf(key))
}

func (s *cellStore) drop(key string) {
	if c := s.cells[key]; c != nil {
		delete(s.cells, key)
		c.release()
	}
}

// read holds the store's lock throughout, which keeps the run from closing its devices meanwhile.
func (s *cellStore) read(key string) ([]byte, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	c := s.cells[s.keyOf(key)]
	if c == nil {
		return s.first, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.started {
		return s.first, nil
	}
	return c.contents()
}

// close moves what is on a device to the host, where it can still be read.
func (s *cellStore) close() (err error) {
	defer s.end(s)
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, c := range s.cells {
		if c.started && c.memory.device != nil {
			c.host, c.lost = c.contents()
			err = cmp.Or(err, c.lost)
		}
		c.memory, c.event = block{}, nil // they go with their device
	}
	return err
}

// provide gives the cell an event and enough memory on d. await waits for the earlier items that may still be
// using a block that is too small.
func (c *cell) provide(d *device, await func() error) (err error) {
	if c.event == nil {
		if c.event, err = d.event(0); err != nil {
			return err
		}
	}
	if c.memory.size >= c.size {
		return nil
	}
	if c.memory.device != nil {
		if err := await(); err != nil {
			return err
		}
		c.memory.recycle()
	}
	c.memory, err = d.block(c.size)
	return err
}

func (c *cell) contents() ([]byte, error) {
	if c.memory.device == nil {
		return bytes.Clone(c.host), c.lost
	}
	data := make([]byte, c.size)
	return data, c.memory.device.fetch(data, c.memory.ptr, c.event)
}

func (c *cell) release() {
	if c.users.Add(-1) == 0 && c.memory.device != nil {
		c.memory.device.recycleEvent(c.event)
		c.memory.recycle()
	}
}

// begin waits for the turn, and returns with the cell locked. If the cell has to start from its first value,
// first is that, or nil for zeros.
func (t *turn) begin(s *state, st *step, in Shape) (fresh bool, first []byte) {
	c := t.cell
	c.mu.Lock()
	for c.serving != t.number {
		c.changed.Wait()
	}
	size := cmp.Or(st.State, len(s.first))
	fresh = !c.started || c.size != size || (st.State > 0 && c.shape != in)
	c.started, c.shape, c.size = true, in, size
	if st.State == 0 {
		first = s.first
	}
	return fresh, first
}

// end gives up the turn, with the cell locked. Its item may have failed before the turn came.
func (t *turn) end() {
	c := t.cell
	t.over = true
	if t.number != c.serving {
		if c.skipped == nil {
			c.skipped = map[uint64]bool{}
		}
		c.skipped[t.number] = true
		return
	}
	for c.serving++; c.skipped[c.serving]; c.serving++ {
		delete(c.skipped, c.serving)
	}
	c.changed.Broadcast()
}

// skip gives up the turn unless it is over.
func (t *turn) skip() {
	if !t.over {
		t.cell.mu.Lock()
		t.end()
		t.cell.mu.Unlock()
	}
}
