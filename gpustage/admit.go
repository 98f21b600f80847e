package gpustage

import (
	"cmp"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/internal/flow"
)

const (
	// smallBytes is the size below which a host copy costs less than a copy call, or than pinning.
	smallBytes = 32 << 10

	shortSleep   = 2 * time.Millisecond
	widestWindow = 6 // jobs for each slot

	packItems, packBytes = 1024, 512 << 10
	cpuPackItems         = 16 // enough to spread a hand-over, and few enough to keep cores even
	codecBytes           = 256 << 20
)

// admission is what only the pushing goroutine touches.
type admission struct {
	routes   routeCache
	shapes   []Shape
	draft    item
	settings *settings
}

// A fit is what an item asks of its job.
type fit struct {
	largest, all int // bytes
	items, bytes int // the limits of the job
	home         int
}

// push takes over the item at input, which is valid only during the call.
func (e *engine) push(input unsafe.Pointer, t *flow.Ticket) {
	it := &e.draft
	*it = item{input: input, ticket: t, data: emptied(it.data), turns: emptied(it.turns)}
	f, err := e.prepare(it)
	if err != nil {
		it.fail(err)
	}
	e.settings = e.settings.current()
	e.mu.Lock()
	e.awaitMemory(f.largest)
	j := e.jobFor(f)
	if j == nil {
		e.mu.Unlock()
		it.release()
		e.discard(it)
		return
	}
	j.add(it)
	j.bytes, j.memory = j.bytes+f.largest, j.memory+f.all
	j.inline = t.Inline() && len(e.order) == 1 && len(j.items) == 1 && !e.emitting && !t.HasDeadline()
	switch {
	case len(j.items) >= f.items || j.bytes+f.largest > f.bytes:
		e.seal()
	case len(j.items) > 1:
		e.mu.Unlock() // whatever is to start the job is on its way already
		return
	case e.maxWait > 0:
		j.inline = false
		e.wake.Ring()
	}
	e.pump()
	e.mu.Unlock()
	clear(it.data) // an idle stage holds on to nothing
}

// prepare finds the item's route, lengths and turns.
func (e *engine) prepare(it *item) (f fit, err error) {
	defer flow.Catch(&err)
	f = fit{items: 1, home: -1}
	r, err := e.route(it.input)
	if err != nil {
		return f, err
	}
	it.route, it.data = r, slices.Grow(it.data, len(r.values))[:len(r.values)]
	if f.largest, f.all = it.load(); it.err != nil {
		return fit{items: 1, home: -1}, it.err
	}
	f.items, f.bytes = e.limits(r, f.largest)
	if len(e.stores) > 0 {
		f.home = e.takeTurns(it)
	}
	return f, nil
}

func (e *engine) route(input unsafe.Pointer) (*route, error) {
	e.shapes = e.shapes[:0]
	for _, p := range e.shaped {
		shape, err := p.shape(input)
		if err != nil {
			return nil, err
		}
		e.shapes = append(e.shapes, shape)
	}
	if r := e.routes.find(e.shapes); r != nil {
		return r, nil
	}
	r, err := e.plan(e.shapes, e.onGPU(), e.whyCPU)
	if err != nil {
		return nil, err
	}
	for _, st := range r.steps {
		st.tables = make([][]block, len(e.devices))
	}
	e.routes.add(r)
	return r, nil
}

// limits returns how many items and bytes a job may have, given the size of the item that joins it.
func (e *engine) limits(r *route, size int) (items, bytes int) {
	packs := r.packs && size < smallBytes
	switch {
	case !e.onGPU() && packs:
		return min(cpuPackItems, cmp.Or(e.batch.size, cpuPackItems)), packBytes
	case !e.onGPU():
		return 1, 0
	case e.batch.size > 0:
		return e.batch.size, math.MaxInt
	case e.hasCodec():
		return e.codecLimits()
	case packs:
		return packItems, packBytes
	}
	return 1, 0
}

func (p *program) hasCodec() bool { return p.decoder != nil || p.encoder != nil }

// takeTurns gives the item a turn at each state, and returns the station where these lie.
func (e *engine) takeTurns(it *item) int {
	var key string
	switch {
	case e.key != nil:
		key = e.key.of(it.input)
	case len(e.shaped) > 0:
		key = e.shaped[0].source(it.input)
	}
	home := e.homeOf(key)
	for _, store := range e.stores {
		it.turns = append(it.turns, store.issue(key, home))
	}
	return home
}

// homeOf returns the station that has the key's state, or else the one with the fewest keys.
func (e *engine) homeOf(key string) int {
	if len(e.stations) == 1 {
		return 0
	}
	for _, store := range e.stores {
		if home := store.home(key); home >= 0 {
			return home
		}
	}
	keys := make([]int, len(e.stations))
	e.stores[0].countKeys(keys)
	return slices.Index(keys, slices.Min(keys))
}

// jobFor returns the job that the next item joins, waiting for room if it needs a new one. It returns nil if
// the stage has stopped.
func (e *engine) jobFor(f fit) *job {
	if j := e.open; j != nil {
		if j.home == f.home && j.settings == e.settings && len(j.items) < f.items && j.bytes+f.largest <= f.bytes {
			return j
		}
		e.seal()
		e.pump()
	}
	switch {
	case f.items > 1 && f.largest < smallBytes && e.onGPU():
		// Packs cost the host more than the GPU. With none waiting, the pusher enqueues each itself, from its
		// own cache, and leaves the other goroutine only the unpacking.
		e.sleepUntil(max(e.lanes-1, 1))
	case len(e.order) >= e.window:
		e.awaitRoom()
	}
	if e.stopped.Load() {
		return nil
	}
	var j *job
	if n := len(e.spare); n > 0 {
		j, e.spare = e.spare[n-1], e.spare[:n-1]
	} else {
		j = &job{inputs: e.newInputs()}
	}
	j.home, j.settings, j.opened = f.home, e.settings, time.Now()
	e.open, e.order = j, append(e.order, j)
	if e.maxWait > 0 {
		e.node.Timers.Add(1)
	}
	return j
}

// awaitRoom puts the pusher to sleep until few jobs are left.
//
// Waking it costs more CPU than enqueueing a job does. So while its sleeps are short the stage takes more
// items at a time, up to a few milliseconds' worth; behind a slow sink they would only grow stale.
func (e *engine) awaitRoom() {
	start := time.Now()
	e.sleepUntil(e.refill)
	switch slept := time.Since(start); {
	case !e.onGPU():
	case slept < shortSleep:
		e.window = min(e.window+e.lanes, widestWindow*e.lanes)
	case slept > 4*shortSleep:
		e.window = 2 * e.lanes
	}
}

func (e *engine) sleepUntil(jobs int) {
	for e.wakeAt = jobs; len(e.order) > jobs && !e.stopped.Load(); {
		e.room.Wait()
	}
}
