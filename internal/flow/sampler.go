package flow

import "time"

const (
	// Reading the clock twice costs more than a cheap stage, so only one quick call in sampleEvery is timed.
	// It is prime so as not to fall in step with the data.
	sampleEvery = 127
	quickCall   = 2 * time.Microsecond
)

// A sampler times the work of one goroutine in a stage.
type sampler struct {
	n      *Node
	row    string
	skip   int // calls until the next timed one
	weight int // the calls that the next timed one stands for, besides itself
}

func (s *sampler) due() bool {
	s.skip--
	return s.skip < 0
}

func (s *sampler) record(start time.Time) {
	d := time.Since(start)
	s.n.Observe(d, s.weight+1)
	s.n.Busy.Add(int64(d) * int64(s.weight+1))
	s.weight = 0
	if s.n.Tracing() {
		s.n.Span(s.row, s.n.Name, start, start.Add(d))
	} else if d < quickCall {
		s.weight = sampleEvery - 1
	}
	s.skip = s.weight
}
