package pool

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// DefaultBudget bounds the bytes that the pool pins, unless SetBudget says otherwise.
const DefaultBudget = 2 << 30

// A Registrar makes memory known to a GPU driver. Equal registrars share their registrations.
type Registrar interface {
	// Register registers mem, which is whole pages and does not move. The undo that it returns is called
	// once, on any goroutine, when the block is given up, which may be long after every stage has closed.
	Register(mem []byte) (undo func(), err error)
}

type pin struct {
	mu     sync.Mutex
	owner  atomic.Pointer[Registrar]
	undo   func()
	pinner runtime.Pinner
}

var (
	// registered keeps pinned blocks from the collector: a Pinner that is collected while it pins panics.
	registered sync.Map

	budget, pinnedBytes atomic.Int64
)

func init() { budget.Store(DefaultBudget) }

// Pin registers the handle's block with r unless that was done before, and reports whether it is registered.
// It is not if that would pass the budget, if another registrar has it, or if r fails. The caller must
// hold a reference for as long as the GPU uses the memory.
func (h *Handle) Pin(r Registrar) (bool, error) {
	if owner := h.block.pin.owner.Load(); owner != nil {
		return *owner == r, nil
	}
	defer runtime.KeepAlive(h)
	return h.block.register(r)
}

func (b *block) register(r Registrar) (bool, error) {
	p := &b.pin
	p.mu.Lock()
	defer p.mu.Unlock()
	if owner := p.owner.Load(); owner != nil {
		return *owner == r, nil
	}
	size := int64(len(b.mem))
	if pinnedBytes.Add(size) > budget.Load() {
		pinnedBytes.Add(-size)
		return false, nil
	}
	p.pinner.Pin(&b.mem[0])
	undo, err := r.Register(b.mem)
	if err != nil {
		p.pinner.Unpin()
		pinnedBytes.Add(-size)
		return false, err
	}
	registered.Store(b, nil)
	p.undo = undo
	owner := r
	p.owner.Store(&owner)
	return true, nil
}

func (b *block) unpin() {
	p := &b.pin
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.owner.Swap(nil) == nil {
		return
	}
	p.undo()
	p.undo = nil
	p.pinner.Unpin()
	registered.Delete(b)
	pinnedBytes.Add(-int64(len(b.mem)))
}

// SetBudget sets the limit on pinned bytes and returns the previous one.
func SetBudget(bytes int64) int64 { return budget.Swap(bytes) }

// PinnedBytes returns how many bytes of the pool are registered.
func PinnedBytes() int64 { return pinnedBytes.Load() }
