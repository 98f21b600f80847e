package gpustage

import (
	"fmt"
	"time"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/gpucodec"
)

// A core is the lane that runs jobs through the ops' Go twins.
type core struct {
	engine *engine
	name   string
	work   Work
	params *settings
}

func (*core) prepare(*job) error { return nil }

func (c *core) run(j *job) {
	c.params = j.settings
	node, start := c.engine.node, time.Now()
	for it := range live(j.items) {
		if c.engine.stopped.Load() {
			j.dropped = true
		} else if err := c.runItem(it); err != nil {
			it.fail(err)
		}
		it.skipTurns()
	}
	end := time.Now()
	node.Busy.Add(int64(end.Sub(start)))
	node.Span(c.name, "ops", start, end)
}

func (c *core) runItem(it *item) (err error) {
	defer flow.Catch(&err)
	r := it.route
	for i := range r.values {
		if it.data[i].coded != nil {
			if err := c.engine.decode(it, i); err != nil {
				return err
			}
		}
	}
	for i, st := range r.steps {
		if err := c.step(it, st); err != nil {
			return opError{st.name, err}
		}
		for _, v := range st.touched {
			if r.values[v].last == i && !r.values[v].leaves {
				it.data[v].release() // now, so that the next step gets memory that is in the cache
			}
		}
	}
	it.deliverResults()
	return c.engine.encode(it)
}

func (c *core) step(it *item, st *step) error {
	w, values := &c.work, it.route.values
	defer w.release()
	in, out := &it.data[st.in], &it.data[st.out]
	in.len = in.used
	if it.measure(st); it.err != nil {
		return it.err
	}
	w.step, w.item, w.params, w.Meta, w.In = st, it, c.params, it.meta(st.meta), in.host
	if values[st.out].borrowed && in.owned {
		*out, in.owned = *in, false
	} else if out.allocate(&values[st.out], out.len); st.InPlace {
		copy(out.host, in.host)
	}
	w.Out = out.host
	for _, v := range st.touched[2+len(st.reads):] {
		d := &it.data[v]
		d.allocate(&values[v], d.len)
		clear(d.host)
		if values[v].counted {
			d.used = 0
		}
	}
	if st.result >= 0 {
		w.Result = it.data[st.result].host
	}
	if err := c.call(it, st); err != nil {
		return err
	}
	if st.Meta != nil {
		st.Meta(w.Meta)
	}
	if st.Counted {
		out.used = w.Count
	}
	for _, v := range st.touched[1:] {
		d := &it.data[v]
		if err := d.use(d.used); err != nil {
			return err
		}
		d.host = d.host[:d.used*values[v].elemSize]
	}
	return nil
}

// call runs the twin, in the item's turn if it has state.
func (c *core) call(it *item, st *step) error {
	w := &c.work
	if st.state < 0 {
		return st.Go(w)
	}
	t := &it.turns[st.state]
	fresh, first := t.begin(c.engine.states[st.state], st, it.route.values[st.in].shape)
	defer t.cell.mu.Unlock()
	defer t.end()
	if fresh {
		t.cell.host, t.cell.started = heapBytes(t.cell.size), false // until the op has heard of it and succeeded
		copy(t.cell.host, first)
	}
	w.State, w.Fresh = t.cell.host, fresh
	err := st.Go(w)
	t.cell.started = !fresh || err == nil
	return err
}

// decode decodes a value on the CPU.
func (e *engine) decode(it *item, value int) (err error) {
	defer flow.Catch(&err)
	d, layout := &it.data[value], it.route.values[value].shape.Layout
	f, err := e.decoder.Decode(gpucodec.Picture{Meta: *it.meta(0), Layout: layout, Data: d.coded})
	if err != nil {
		return err
	}
	if err := f.Check(); err != nil || Frames(f.Layout).Layout != layout {
		f.Release()
		return fmt.Errorf("the picture's header says %v, but it decodes to %v", layout, f.Layout)
	}
	d.adopt(f)
	return nil
}

// toEncode returns the store that the encoder takes and has not done yet, if there is one.
func (e *engine) toEncode(it *item) (store, bool) {
	if e.encoder == nil {
		return store{}, false
	}
	s := it.route.stores[0]
	return s, it.data[s.value].encoded == nil && e.encoder.Takes(it.route.values[s.value].shape.Layout, it.meta(s.meta))
}

// encode encodes the item's result on the CPU, unless that is done or not wanted.
func (e *engine) encode(it *item) (err error) {
	defer flow.Catch(&err)
	if s, ok := e.toEncode(it); ok {
		d := &it.data[s.value]
		d.encoded, err = e.encoder.Encode(&frame.Frame{Layout: it.route.values[s.value].shape.Layout, Meta: *it.meta(s.meta), Pix: d.host})
	}
	return err
}
