package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-go/penstock/config"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/redact"
	"github.com/penstock-go/penstock/internal/reload"
	"github.com/penstock-go/penstock/pipeline"
)

// This file is run --watch. The old pipeline is drained before the new one starts, because both may need the same
// output files, the same name at a broker, or most of a GPU's memory.

const (
	// keyFrameWait is how long a reload waits for every camera to send a key frame.
	keyFrameWait = 20 * time.Second
	// trialTime is how long a new pipeline may not record the cameras' packets or take lines from a pipe, in case it fails at once.
	trialTime = 2 * time.Second
	// startTime is how long a failure counts as a failure to start. A source may try its server for a while first.
	startTime = 30 * time.Second
)

// A version is one text of the pipeline file, which has passed its check.
type version struct {
	text string
	file *config.File
	// before is the version that runs again if this one fails to start. It is nil if none was running.
	before *version
	// reloaded says that the command outlives this version's failure to start.
	reloaded bool
}

// succeed makes current the version to go back to. Of the versions before that, only the oldest is kept, which is the first
// or has outlasted startTime. Otherwise a series of quick reloads would keep all its versions in memory.
func (v *version) succeed(current *version) {
	v.before = current
	if between := current.before; between != nil && between.before != nil {
		current.before = between.before
	}
}

// A watcher runs one version of a file after the other.
type watcher struct {
	*runner
	registry *config.Registry
	session  reload.Session
	changes  chan fileState
	refused  bool // the file's latest text is not the one that runs
}

// watch returns after a signal, or when a pipeline fails that has nothing to go back to.
func (r *runner) watch(registry *config.Registry, state fileState, file *config.File, p *pipeline.Pipeline) {
	w := &watcher{runner: r, registry: registry, changes: make(chan fileState)}
	w.session.Outputs.Moved = func(from, to string) {
		r.screen.say(fmt.Sprintf("what an earlier pipeline wrote to %s is now %s", redact.Label(from), redact.Label(to)))
	}
	defer w.session.CloseIdle()
	ctx, stop := context.WithCancel(r.ctx)
	var watching sync.WaitGroup
	watching.Go(func() { watchFile(ctx, r.File, state, w.changes) })
	defer watching.Wait()
	defer stop()

	for current := (&version{text: state.text, file: file}); current != nil; {
		current, p = w.serve(current, p)
	}
}

// tell prints a line about the watched file.
func (w *watcher) tell(show func(...string), text string) { show(redact.Name(w.File) + ": " + text) }

// serve runs a version's pipeline to its end. It returns what runs next, or nil.
func (w *watcher) serve(current *version, p *pipeline.Pipeline) (*version, *pipeline.Pipeline) {
	ctx, turn := w.session.Begin(w.ctx)
	run := w.start(ctx, p)
	next, nextPipeline := w.follow(current, run, turn)
	err := w.report(run, current.file)
	if run.Stats().Elapsed > startTime {
		current.before, current.reloaded = nil, false
	}
	if err != nil && (w.stopping || next != nil || !current.reloaded) {
		w.failed = true
	}
	switch {
	case w.stopping:
		return nil, nil
	case next != nil:
		next.succeed(current)
		return next, nextPipeline
	case err != nil && !current.reloaded:
		return nil, nil
	case err != nil && current.before != nil:
		return w.goBack(current.before)
	}
	w.session.CloseIdle()
	return w.awaitChange()
}

func (w *watcher) goBack(before *version) (*version, *pipeline.Pipeline) {
	w.tell(w.screen.print, "the new pipeline has failed, so the one before it runs again")
	w.refused = true
	p, err := w.prepare(before.file)
	if err != nil {
		w.fail(err)
		return nil, nil
	}
	return before, p
}

// follow returns once the run has ended. If it has ended it for another version, it returns that.
func (w *watcher) follow(current *version, run *pipeline.Run, turn *reload.Run) (next *version, p *pipeline.Pipeline) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	defer w.screen.finish()
	var paused <-chan struct{}
	var trialOver, impatient <-chan time.Time
	ready := allReady(run)
	for changes := w.changes; ; {
		select {
		case <-run.Done():
			return next, p
		case <-ticker.C:
			w.screen.update(run.Stats())
		case <-ready:
			ready, trialOver = nil, time.After(0)
			if current.before != nil {
				trialOver = time.After(trialTime)
			}
			if current.reloaded && !w.refused {
				w.tell(w.screen.say, "reloaded")
			}
		case <-trialOver:
			turn.Confirm()
		case state := <-changes:
			if next, p = w.check(state, current); next != nil {
				w.tell(w.screen.say, "changed; finishing what is under way")
				turn.Confirm()
				changes, paused, impatient = nil, turn.Pause(), time.After(keyFrameWait)
			}
		case <-impatient:
			w.screen.print(fmt.Sprintf("a camera has sent no key frame for %v, so its recording has a gap up to the next one", keyFrameWait))
			paused = nil
			w.makeWay(run)
		case <-paused:
			paused, impatient = nil, nil
			w.makeWay(run)
		case <-w.signals.stop:
			changes, paused, impatient = nil, nil, nil
			if w.monitor != nil {
				w.monitor.Replacing(false)
			}
			turn.Confirm()
			w.signalled(run)
		}
	}
}

// makeWay drains a run for the next one.
func (w *watcher) makeWay(run *pipeline.Run) {
	if w.monitor != nil {
		w.monitor.Replacing(true)
	}
	run.Drain()
}

// allReady returns a channel that is closed once every stage has opened, also those of the run's cameras.
func allReady(run *pipeline.Run) <-chan struct{} {
	ready := make(chan struct{})
	go func() {
		select {
		case <-run.Ready():
		case <-run.Done():
			return
		}
		for _, meter := range (*flow.Run)(run).Plan().Meters {
			for _, child := range meter.Children() {
				select {
				case <-child.Run.Ready():
				case <-child.Run.Done():
				}
			}
		}
		close(ready)
	}()
	return ready
}

// awaitChange returns the next version that passes its check, or nil after a signal.
func (w *watcher) awaitChange() (*version, *pipeline.Pipeline) {
	w.tell(w.screen.say, "waiting for a change; press Ctrl-C to stop")
	for {
		select {
		case state := <-w.changes:
			if next, p := w.check(state, nil); next != nil {
				return next, p
			}
		case <-w.signals.stop:
			return nil, nil
		}
	}
}

// check returns the version that a changed file holds. It returns nil if that is bad, or is the one that runs.
func (w *watcher) check(state fileState, running *version) (*version, *pipeline.Pipeline) {
	if running != nil && state.failure == "" && state.text == running.text {
		if w.refused {
			w.tell(w.screen.say, "it holds the running pipeline again")
		}
		w.refused = false
		return nil, nil
	}
	file, err := w.parse(w.registry, state)
	var p *pipeline.Pipeline
	if err == nil {
		p, err = w.prepare(file)
	}
	if w.refused = err != nil; err == nil {
		w.screen.say(warnings(file)...)
		return &version{text: state.text, file: file, reloaded: true}, p
	}
	w.screen.print(message(err)...)
	if running != nil {
		w.tell(w.screen.print, "not reloaded; the old pipeline goes on")
	} else {
		w.tell(w.screen.print, "not reloaded; waiting for a change")
	}
	return nil, nil
}

// parse checks the text of a watched file.
func (c *runCommand) parse(registry *config.Registry, state fileState) (*config.File, error) {
	if state.failure != "" {
		return nil, errors.New(state.failure)
	}
	return registry.Parse(c.File, []byte(state.text), c.options()...)
}
