// Package streams declares the interfaces of go-streams for the tests, with a few components that behave
// as theirs do: they start goroutines when made, and end only when their input is closed and their output taken.
package streams

// Source is their source.
type Source interface {
	Out() <-chan any
	Via(Flow) Flow
}

// Flow is their stage.
type Flow interface {
	In() chan<- any
	Out() <-chan any
	Via(Flow) Flow
	To(Sink)
}

// Sink is their sink.
type Sink interface {
	In() chan<- any
	AwaitCompletion()
}

// A lazyMap does its work on the way out, like their throttler, so that whoever reads Out misses it.
type lazyMap struct {
	values chan any
	fn     func(any) any
}

// NewMap returns a flow that applies fn.
func NewMap(fn func(any) any) Flow { return lazyMap{make(chan any), fn} }

// NewChanSource returns a source of what ch delivers.
func NewChanSource(ch chan any) Source { return lazyMap{ch, func(v any) any { return v }} }

func (m lazyMap) In() chan<- any  { return m.values }
func (m lazyMap) Out() <-chan any { return m.values }

func (m lazyMap) Via(next Flow) Flow {
	go m.transmit(next.In())
	return next
}

func (m lazyMap) To(sink Sink) {
	m.transmit(sink.In())
	sink.AwaitCompletion()
}

func (m lazyMap) transmit(to chan<- any) {
	for v := range m.values {
		to <- m.fn(v)
	}
	close(to)
}

type funcSink struct {
	values chan any
	done   chan struct{}
}

// NewSink returns a sink that calls fn.
func NewSink(fn func(any)) Sink {
	s := funcSink{make(chan any, 16), make(chan struct{})}
	go func() {
		for v := range s.values {
			fn(v)
		}
		close(s.done)
	}()
	return s
}

func (s funcSink) In() chan<- any   { return s.values }
func (s funcSink) AwaitCompletion() { <-s.done }
