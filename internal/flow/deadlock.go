package flow

import (
	"fmt"
	"slices"
	"time"
)

const stallCheck = 200 * time.Millisecond

// WatchDeadlock makes a queue of a branching node fail the run if it stays full because a zip downstream waits
// for another branch. That is certain once, twice in a row and with no item moved in between, nothing
// downstream is at work, on a timer, or waiting for a source from outside the diamond.
func (q *Queue[T]) WatchDeadlock() {
	n := q.guard.n
	below := n.part.reach((*part).downstream)
	if !slices.ContainsFunc(below, func(pt *part) bool { return pt.step.Zips }) {
		return
	}
	above := n.part.reach((*part).upstream)
	last := int64(-1)
	q.stalled = func() {
		zip, moved := starvedZip(below, above)
		if zip != nil && moved == last {
			n.group.run.fail(stageError(zip.meter.Name, fmt.Errorf(
				"deadlock: it waits for input %d, while %q waits for room in another branch; both sides of a zip must give as many items, so filter before the fan-out or after the zip",
				zip.meter.starved.Load(), n.Name)))
		}
		last = moved
	}
}

// starvedZip returns a zip that only the blocked node could feed, if all below that node stands still, and
// the number of items that have moved there. Otherwise it returns nil and -1.
func starvedZip(below, above []*part) (zip *part, moved int64) {
	for _, pt := range below[1:] {
		m := pt.meter
		if m.working() || m.Timers.Load() > 0 {
			return nil, -1
		}
		moved += m.In() + m.Out()
		input := m.starved.Load()
		if input == 0 {
			continue
		}
		for _, feeder := range pt.inputs[input-1].from.reach((*part).upstream) {
			if feeder.meter.running.Load() > 0 && !slices.Contains(above, feeder) && !slices.Contains(below, feeder) {
				return nil, -1
			}
		}
		if zip == nil {
			zip = pt
		}
	}
	return zip, moved
}
