package pipeline

import (
	"context"

	"github.com/penstock-go/penstock/internal/flow"
)

// Pipeline describes a whole graph, from its sources to its sinks. It can be run any number of times.
type Pipeline struct{ sinks []*flow.Vertex }

// Join makes one pipeline of several, which may share branches of one stream. It runs with one error.
func Join(pipelines ...*Pipeline) *Pipeline {
	joined := new(Pipeline)
	for _, p := range pipelines {
		joined.sinks = append(joined.sinks, p.sinks...)
	}
	return joined
}

// Run runs the pipeline until its sources have ended and all their items are through.
func (p *Pipeline) Run(ctx context.Context, opts ...Option) error {
	return p.Start(ctx, opts...).Wait()
}

// Start starts the pipeline and returns at once. Any error comes from [Run.Wait].
func (p *Pipeline) Start(ctx context.Context, opts ...Option) *Run {
	return (*Run)(flow.Start(ctx, configure(opts), p.sinks...))
}

// Plan checks the pipeline as Start does, without opening anything, and returns the stages that it would run.
func (p *Pipeline) Plan() (Stats, error) {
	plan, err := flow.NewPlan(p.sinks)
	return readStats(plan), err
}

// Run is a started pipeline. Its methods are safe for concurrent use.
type Run flow.Run

// Drain stops the sources and lets all that is in flight finish. It returns at once; Wait waits.
func (r *Run) Drain() { (*flow.Run)(r).Drain() }

// Wait waits for the run to end and returns its error. A drain is no error.
func (r *Run) Wait() error { return (*flow.Run)(r).Wait() }

// Ready is closed once every stage has opened. If one cannot, only Done is closed.
func (r *Run) Ready() <-chan struct{} { return (*flow.Run)(r).Ready() }

// Done is closed when the run has ended.
func (r *Run) Done() <-chan struct{} { return (*flow.Run)(r).Done() }

// Stats returns the run's figures so far.
func (r *Run) Stats() Stats { return statsOf((*flow.Run)(r)) }
