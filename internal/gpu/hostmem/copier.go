package hostmem

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	copyPiece  = 128 << 10
	copyShare  = 4 * copyPiece // less is not worth waking a goroutine for
	maxCopiers = 4             // Each further core adds much less than the one before.
)

// A Copier splits large host copies among goroutines: one core copies at a sixth of the link's speed.
type Copier struct {
	once    sync.Once
	tasks   chan *CopyTask
	count   int
	helpers sync.WaitGroup
}

// A CopyTask is one copy in progress. Waking a helper can take as long as the whole copy, so the owner waits
// for pieces, never for helpers: one that comes late finds nothing to claim, or helps with the next copy.
type CopyTask struct {
	dst, src            []byte
	unclaimed, uncopied atomic.Int64 // pieces
}

// Copy copies src to dst. Each goroutine that calls it brings a task of its own, which it can use again.
func (c *Copier) Copy(t *CopyTask, dst, src []byte) {
	if len(src) < 2*copyShare {
		copy(dst, src)
		return
	}
	c.once.Do(c.start)
	pieces := int64(len(src)+copyPiece-1) / copyPiece
	t.dst, t.src = dst, src
	t.uncopied.Store(pieces)
	t.unclaimed.Store(pieces)
	for range min(c.count, len(src)/copyShare-1) {
		select {
		case c.tasks <- t:
		default: // The channel is full, so every helper has work waiting.
		}
	}
	t.work()
	for t.uncopied.Load() > 0 { // This takes at most the time of one piece, which is less than a sleep costs.
		runtime.Gosched()
	}
	t.dst, t.src = nil, nil
}

func (c *Copier) start() {
	c.count = min(runtime.GOMAXPROCS(0), maxCopiers) - 1
	c.tasks = make(chan *CopyTask, 2*c.count)
	for range c.count {
		c.helpers.Go(func() {
			for t := range c.tasks {
				t.work()
			}
		})
	}
}

func (t *CopyTask) work() {
	for piece := t.unclaimed.Add(-1); piece >= 0; piece = t.unclaimed.Add(-1) {
		at := int(piece) * copyPiece
		streamCopy(t.dst[at:], t.src[at:min(at+copyPiece, len(t.src))])
		t.uncopied.Add(-1)
	}
}

// Close ends the helpers. No copy may be in progress.
func (c *Copier) Close() {
	if c.tasks != nil {
		close(c.tasks)
		c.helpers.Wait()
	}
}
