package driver

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Resident is a kernel that stays on the device waiting for work.
type Resident interface {
	// Evict makes the kernel leave and waits until it has. It fails if the kernel will not leave.
	Evict() error
}

// Gate keeps resident kernels apart from the driver calls that wait for every kernel to end:
// frees, unregistering, loading and unloading modules. The zero value is ready.
type Gate struct {
	launching sync.RWMutex // shared by launches; a blocking call takes it to wait them out
	blocking  atomic.Int32 // blocking calls under way, which may overlap each other

	mu        sync.Mutex
	residents []Resident
}

// Join makes the gate evict r before every blocking call, until Part.
func (g *Gate) Join(r Resident) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.residents = append(g.residents, r)
}

// Part undoes Join. When it returns, no eviction of r is under way.
func (g *Gate) Part(r Resident) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.residents = slices.DeleteFunc(g.residents, func(x Resident) bool { return x == r })
}

// TryEnter reports whether a resident kernel may be launched now. If so, call Exit after the launch.
// It does not wait for a blocking call, because that may last and the launcher has a context to watch.
func (g *Gate) TryEnter() bool {
	g.launching.RLock()
	if g.blocking.Load() > 0 {
		g.launching.RUnlock()
		return false
	}
	return true
}

// Exit ends what TryEnter began.
func (g *Gate) Exit() { g.launching.RUnlock() }

// Blocking runs call while no resident kernel is on a device. If one will not leave, call would
// never return, so it is not made.
func (g *Gate) Blocking(call func() error) error {
	g.launching.Lock()
	g.blocking.Add(1)
	g.launching.Unlock()
	defer g.blocking.Add(-1)
	if err := g.evict(); err != nil {
		return err
	}
	return call()
}

func (g *Gate) evict() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.residents {
		if err := r.Evict(); err != nil {
			return err
		}
	}
	return nil
}
