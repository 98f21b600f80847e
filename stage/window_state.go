package stage

import (
	"slices"
	"time"

	"github.com/penstock-go/penstock/internal/flow"
)

// windows holds the open windows of one stage.
type windows[T any] struct {
	n           *flow.Node
	out         flow.Out[Window[T]]
	guard       flow.Guard[T]
	size, slide time.Duration // a session has its gap as size, and no slide

	open      []*pane[T] // by their ends
	watermark time.Time  // windows that end by now have left
	advanced  bool       // there is a watermark
	count     int        // items so far
}

type pane[T any] struct {
	start, end time.Time
	members    []member[T]
}

type member[T any] struct {
	flow.Item[T]
	position int
}

func (w *windows[T]) add(v T, t *flow.Ticket, at time.Time) {
	w.count++
	if w.slide == 0 {
		w.addToSession(v, t, at.Round(0))
	} else {
		w.addToCovering(v, t, at.Round(0))
	}
}

func (w *windows[T]) closed(end time.Time) bool { return w.advanced && !end.After(w.watermark) }

func (w *windows[T]) addToCovering(v T, t *flow.Ticket, at time.Time) {
	epoch := time.Unix(0, 0)
	shift := epoch.Sub(epoch.Truncate(w.slide)) // Truncate counts from year 1.
	latest := at.Add(-shift).Truncate(w.slide).Add(shift)
	if !latest.Add(w.size).After(at) {
		w.guard.Filter(v, t) // It lies between two windows.
		return
	}
	if w.closed(latest.Add(w.size)) {
		w.late(v, t)
		return
	}
	for i, end := 0, latest.Add(w.size); end.After(at) && !w.closed(end); i, end = i+1, end.Add(-w.slide) {
		index, found := slices.BinarySearchFunc(w.open, end, func(p *pane[T], end time.Time) int { return p.end.Compare(end) })
		if !found {
			w.open = slices.Insert(w.open, index, &pane[T]{start: end.Add(-w.size), end: end})
		}
		w.guard.Retain(v)
		w.open[index].members = append(w.open[index].members, member[T]{flow.Item[T]{Value: v, Ticket: t.Fork(i)}, w.count})
	}
	w.guard.Release(v)
	t.Ack()
}

// addToSession joins the sessions that the item touches: none, one, or the two that it bridges.
func (w *windows[T]) addToSession(v T, t *flow.Ticket, at time.Time) {
	end := at.Add(w.size)
	first, _ := slices.BinarySearchFunc(w.open, at.Add(1), func(p *pane[T], after time.Time) int { return p.end.Compare(after) })
	last := first
	for last < len(w.open) && w.open[last].start.Before(end) {
		last++
	}
	switch last - first {
	case 0:
		if w.closed(end) {
			w.late(v, t)
			return
		}
		w.open = slices.Insert(w.open, first, &pane[T]{start: at, end: end})
	case 2:
		p, next := w.open[first], w.open[first+1]
		p.end, p.members = next.end, append(p.members, next.members...)
		slices.SortFunc(p.members, func(a, b member[T]) int { return a.position - b.position })
		w.open = slices.Delete(w.open, first+1, last)
	}
	p := w.open[first]
	if at.Before(p.start) {
		p.start = at
	}
	if end.After(p.end) {
		p.end = end
	}
	p.members = append(p.members, member[T]{flow.Item[T]{Value: v, Ticket: t}, w.count})
}

func (w *windows[T]) late(v T, t *flow.Ticket) {
	if w.n.Policy().Action == flow.Unset {
		w.guard.Drop(v, t)
	} else {
		w.guard.Fail(v, t, ErrLate)
	}
}

func (w *windows[T]) nextEnd() time.Time {
	if len(w.open) == 0 {
		return time.Time{}
	}
	return w.open[0].end
}

// advance moves the watermark, never backwards, and sends the windows that it passes.
func (w *windows[T]) advance(to time.Time) {
	if to = to.Round(0); !w.closed(to) {
		w.watermark, w.advanced = to, true
	}
	for len(w.open) > 0 && w.closed(w.open[0].end) {
		w.sendFirst()
	}
}

func (w *windows[T]) end() {
	for len(w.open) > 0 {
		w.sendFirst()
	}
	w.out.End()
}

func (w *windows[T]) sendFirst() {
	p := w.open[0]
	w.open[0], w.open = nil, w.open[1:]
	items, tickets := make([]T, len(p.members)), make([]*flow.Ticket, len(p.members))
	for i, m := range p.members {
		items[i], tickets[i] = m.Value, m.Ticket
	}
	if w.n.Stopped() {
		flow.NewGuard[[]T](w.n).Discard(items, flow.Join(tickets...))
	} else {
		w.out.Push(Window[T]{p.start, p.end, items}, flow.Join(tickets...))
	}
}
