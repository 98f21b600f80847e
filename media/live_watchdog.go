package media

import (
	"sync"
	"time"
)

// A decoderWatch calls stuck if a decoder gives no frame within a limit. Its methods are safe for concurrent use.
//
// When a hundred cameras start at once, the last of them waits for seconds until the GPU has created its decoder. So
// during its first minute, the watch waits for as long as decoders keep being created.
type decoderWatch struct {
	limit time.Duration

	mu    sync.Mutex
	timer *time.Timer
	due   time.Time // zero while it is stopped
}

func watchDecoder(limit time.Duration, lastCreated func() time.Time, stuck func()) *decoderWatch {
	const pause = time.Second
	begun := time.Now()
	w := &decoderWatch{limit: limit, due: begun.Add(limit)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(limit, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case w.due.IsZero() || time.Now().Before(w.due): // A frame has come just now.
		case time.Since(lastCreated()) < pause && time.Since(begun) < time.Minute:
			w.timer.Reset(pause)
		default:
			stuck()
		}
	})
	return w
}

// reset gives the decoder the whole limit again.
func (w *decoderWatch) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = time.Now().Add(w.limit)
	w.timer.Reset(w.limit)
}

// stop stops the watch until the next reset.
func (w *decoderWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = time.Time{}
	w.timer.Stop()
}
