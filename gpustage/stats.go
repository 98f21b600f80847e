package gpustage

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/flow"
)

const (
	phases = 3
	// Timing events slow a stream down, so after the first jobs only a pair in every timeEvery is timed.
	timeEvery = 64
)

var phaseNames = [phases]string{"copy in", "kernels", "copy back"}

// stats is what a GPU stage tells its node beyond what every stage does.
type stats struct {
	node   *flow.Node
	staged *atomic.Int64
	clocks [phases]*atomic.Int64

	mu     sync.Mutex
	warned map[string]bool
}

func (s *stats) open() {
	s.staged = s.node.Counter("staged copies")
	for i, name := range phaseNames {
		s.clocks[i] = s.node.Clock(name)
	}
}

// warn says once, in the log and in the stats, that the stage is slower than it could be.
func (s *stats) warn(key, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.warned[key] {
		return
	}
	if s.warned == nil {
		s.warned = map[string]bool{}
	}
	s.warned[key] = true
	s.node.Note(key, text)
	s.node.Log().Warn().Msg(text)
}

// busy measures the time in which the host works or waits for a device. The time that jobs spend in slots
// would not do: a slow sink keeps them there too.
type busy struct {
	mu    sync.Mutex
	depth int
	since time.Time
}

func (d *device) enter() {
	d.busy.mu.Lock()
	defer d.busy.mu.Unlock()
	if d.busy.depth++; d.busy.depth == 1 {
		d.busy.since = time.Now()
	}
}

func (d *device) leave() {
	d.busy.mu.Lock()
	defer d.busy.mu.Unlock()
	now := time.Now()
	d.engine.node.Busy.Add(int64(now.Sub(d.busy.since)) * int64(len(d.slots)))
	d.busy.depth, d.busy.since = d.busy.depth-1, now
}

// A timer holds the events between the phases of a slot's job.
type timer struct {
	marks  [phases + 1]*cuda.Event
	number int64 // of the job on its device
	on     bool
}

// A clock turns one device's timing events into host time, and sampled jobs into sums.
type clock struct {
	jobs atomic.Int64

	mu       sync.Mutex
	anchor   *cuda.Event
	anchored time.Time
	last     int64 // the number of the job that was read last
	ends     [phases]time.Time
	typical  [phases]time.Duration
}

func (s *slot) startTimer() (err error) {
	t := &s.timer
	t.number = s.device.clock.jobs.Add(1)
	if t.on = t.number <= 8 || t.number%timeEvery < 2 || s.device.engine.node.Tracing(); !t.on {
		return nil
	}
	for i := range t.marks {
		if t.marks[i] == nil {
			if t.marks[i], err = s.device.event(cuda.Timing); err != nil {
				return err
			}
		}
	}
	return s.mark(0)
}

func (s *slot) mark(i int) error {
	if !s.timer.on {
		return nil
	}
	return s.stream.Record(s.timer.marks[i])
}

// readTimer adds a finished job to the stats. One that was not timed counts as the last that was.
func (s *slot) readTimer(j *job) error {
	c, e := &s.device.clock, s.device.engine
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.timer.on && !j.dropped {
		times, err := s.times()
		if err != nil {
			return err
		}
		// A copy's start mark passes while the copy still queues behind that of the job before, so a job says
		// what copies take only if that one was timed too.
		paired := s.timer.number == c.last+1
		for i, name := range phaseNames {
			start, end := times[i], times[i+1]
			if name != "kernels" && c.ends[i].After(start) && c.ends[i].Before(end) {
				start = c.ends[i]
			}
			if c.ends[i] = end; paired || c.typical[i] == 0 {
				c.typical[i] = end.Sub(start)
			}
			e.node.Span(s.name, name, start, end)
		}
		c.last = s.timer.number
	}
	for i, d := range c.typical {
		e.stats.clocks[i].Add(int64(d))
	}
	return nil
}

// times returns when the GPU passed each mark.
func (s *slot) times() (times [phases + 1]time.Time, err error) {
	c := &s.device.clock
	// The driver gives milliseconds as a float32, which loses microseconds after some seconds.
	if time.Since(c.anchored) > 2*time.Second {
		if err := s.device.setAnchor(); err != nil {
			return times, err
		}
	}
	for i, mark := range s.timer.marks {
		since, failure := mark.Since(c.anchor)
		times[i], err = c.anchored.Add(since), cmp.Or(err, failure)
	}
	return times, err
}

func (d *device) setAnchor() (err error) {
	c := &d.clock
	if c.anchor == nil {
		if c.anchor, err = d.event(cuda.Timing); err != nil {
			return err
		}
	}
	err = d.doAside(func(s *cuda.Stream) error { return s.Record(c.anchor) })
	c.anchored = time.Now()
	return err
}
