package gpujpeg

import (
	"errors"
	"slices"
	"sync"
)

// A batcher gathers the pictures of calls that overlap in time into batches.
//
// A batch starts when it is full, or when a device has nothing else to do. So a lone picture never waits,
// and under load every batch is full. The batcher has no goroutine of its own: the call that brought a batch's
// first picture runs the batch, and the other calls sleep until it is done.
type batcher struct {
	size func() int
	run  func(rank int, pictures []*picture) error // rank is the device's place in the config

	mu      sync.Mutex
	open    *batch // the one that takes pictures, or nil
	running []int  // how many batches each device has, with those that wait for a session
}

type batch struct {
	pictures      []*picture
	rank          int
	err           error
	started, done chan struct{}
}

var errPanicked = errors.New("decoding a batch of JPEGs panicked")

// do returns when the picture's batch has run, with the error of the whole batch.
func (b *batcher) do(p *picture) error {
	joined, first := b.join(p)
	if first {
		<-joined.started
		defer b.finish(joined)
		joined.err = errPanicked // The other calls see this if run does not return.
		joined.err = b.run(joined.rank, joined.pictures)
	} else {
		<-joined.done
	}
	return joined.err
}

func (b *batcher) join(p *picture) (joined *batch, first bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if first = b.open == nil; first {
		b.open = &batch{started: make(chan struct{}), done: make(chan struct{})}
	}
	joined = b.open
	joined.pictures = append(joined.pictures, p)
	b.startIfDue()
	return joined, first
}

func (b *batcher) finish(ended *batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(ended.done)
	b.running[ended.rank]--
	b.startIfDue()
}

// startIfDue gives the open batch to the device with the least work. It needs the lock.
func (b *batcher) startIfDue() {
	least := slices.Min(b.running)
	if b.open == nil || least > 0 && len(b.open.pictures) < b.size() {
		return
	}
	b.open.rank = slices.Index(b.running, least)
	b.running[b.open.rank]++
	close(b.open.started)
	b.open = nil
}
