package gauge

import (
	"errors"
	"fmt"
)

// UsualGrowth returns the share by which each gauge may grow in most runs. Threads get more, because Go starts one
// whenever all others are in system calls, and then keeps it.
func UsualGrowth() (allowed Reading) {
	for i := range allowed {
		allowed[i] = 0.1
	}
	allowed[Threads] = 0.5
	return allowed
}

// slack is the growth that is allowed beside the share, so that a small gauge does not fail by chance.
var slack = Reading{Heap: 1, Resident: 2, Pinned: 2, Device: 2, DeviceFrames: 2, Goroutines: 2, Threads: 2, Descriptors: 1, Children: 1}

// Check fails for each gauge that has grown by more than its share in allowed. It compares the last three readings with
// the second to the fourth, because pools still fill during the first.
func (m *Meter) Check(allowed Reading) error {
	if len(m.readings) < Readings {
		return errors.New("it ended before its time")
	}
	early, late := mean(m.readings[1:4]), mean(m.readings[Readings-3:])
	var grown []error
	for i, name := range names {
		if early[i] > 0 || late[i] > 0 {
			fmt.Fprintf(m.log, "%s: %.1f early, %.1f late\n", name, early[i], late[i])
		}
		if late[i] > (1+allowed[i])*early[i]+slack[i] {
			grown = append(grown, fmt.Errorf("it grew from %.1f to %.1f %s", early[i], late[i], name))
		}
	}
	return errors.Join(grown...)
}

func mean(readings []Reading) (m Reading) {
	for _, r := range readings {
		for i := range m {
			m[i] += r[i] / float64(len(readings))
		}
	}
	return m
}
