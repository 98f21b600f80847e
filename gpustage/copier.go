package gpustage

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	copyPiece  = 128 << 10
	copyShare  = 4 * copyPiece // less is not worth waking a goroutine for
	maxCopiers = 12            // more only contend for memory
)

// A copier splits large host copies among goroutines: one core copies at a tenth of the link's speed.
type copier struct {
	once    sync.Once
	tasks   chan *copyTask
	count   int
	helpers sync.WaitGroup
}

// A copyTask is one copy in progress. Pieces go to whoever comes first, so a late helper delays little.
type copyTask struct {
	dst, src []byte
	next     atomic.Int64
	busy     sync.WaitGroup
}

func (c *copier) copy(t *copyTask, dst, src []byte) {
	if len(src) < 2*copyShare {
		copy(dst, src)
		return
	}
	c.once.Do(c.start)
	helpers := min(c.count, len(src)/copyShare-1)
	t.dst, t.src = dst, src
	t.next.Store(0)
	t.busy.Add(helpers)
	for range helpers {
		c.tasks <- t
	}
	t.work()
	t.busy.Wait()
	t.dst, t.src = nil, nil
}

func (c *copier) start() {
	c.count = min(runtime.GOMAXPROCS(0), maxCopiers) - 1
	c.tasks = make(chan *copyTask, maxCopiers)
	for range c.count {
		c.helpers.Go(func() {
			for t := range c.tasks {
				t.work()
				t.busy.Done()
			}
		})
	}
}

func (t *copyTask) work() {
	for {
		at := int(t.next.Add(copyPiece)) - copyPiece
		if at >= len(t.src) {
			return
		}
		copy(t.dst[at:], t.src[at:min(at+copyPiece, len(t.src))])
	}
}

// close is called when no copy is in progress.
func (c *copier) close() {
	if c.tasks != nil {
		close(c.tasks)
		c.helpers.Wait()
	}
}
