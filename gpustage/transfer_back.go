package gpustage

import (
	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/flow"
)

func (s *slot) copyBack(j *job) error {
	if err := s.encode(j); err != nil {
		return err
	}
	for r, items := range j.runs() {
		for i := range r.values {
			if !r.values[i].leaves {
				continue
			}
			if err := s.copyCountsBack(items, i); err != nil {
				return err
			}
			if err := s.copyValueBack(items, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// away reports whether the datum has yet to be sent to the host.
func (d *datum) away() bool {
	return d.host == nil && d.staged == nil && d.encoded == nil && d.ptr != 0
}

func (s *slot) copyValueBack(items []item, value int) error {
	v := &items[0].route.values[value]
	if len(items) > 1 && allSmall(items, value) {
		return s.copyPackBack(items, value)
	}
	for it := range live(items) {
		if d := &it.data[value]; d.away() && d.len > 0 {
			to, err := s.destination(d, v, false)
			if err == nil {
				err = s.stream.CopyOut(to.host, d.ptr)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *slot) copyPackBack(items []item, value int) error {
	size := items[0].route.values[value].elemSize
	var start, end cuda.Ptr
	for it := range live(items) {
		if d := &it.data[value]; d.away() {
			if end = d.ptr.Add(d.len * size); start == 0 {
				start = d.ptr
			}
		}
	}
	if start == end {
		return nil
	}
	stage, err := s.staging.take(int(end - start))
	if err != nil {
		return err
	}
	for it := range live(items) {
		if d := &it.data[value]; d.away() {
			d.staged = stage.host[d.ptr-start:][:d.len*size]
		}
	}
	return s.stream.CopyOut(stage.host, start)
}

// destination returns the pinned memory that the GPU writes a datum to: its own buffer if possible.
func (s *slot) destination(d *datum, v *value, mapped bool) (to chunk, err error) {
	size := d.len * v.elemSize
	if size >= smallBytes && !v.plain {
		d.allocate(v, d.len)
		if to, err = s.pinned(d, mapped); err != nil || to.host != nil {
			return to, err
		}
	}
	to, err = s.staging.take(size)
	d.staged = to.host
	return to, err
}

// copyCountsBack fetches how much of a value the kernels used.
func (s *slot) copyCountsBack(items []item, value int) error {
	if !items[0].route.values[value].counted {
		return nil
	}
	for i := range items {
		if d := &items[i].data[value]; items[i].err == nil && !d.settled {
			stage, err := s.staging.take(4 * len(items[i:]))
			if err != nil {
				return err
			}
			counts := As[uint32](stage.host)
			for k := range counts {
				items[i+k].data[value].stagedCount = &counts[k]
			}
			return s.stream.CopyOut(stage.host, d.count)
		}
	}
	return nil
}

// settle takes over the count that has come back from the device.
func (d *datum) settle() error {
	if d.stagedCount == nil {
		return nil
	}
	n := int(*d.stagedCount)
	d.stagedCount, d.settled = nil, true
	return d.use(n)
}

// collect moves the results of a job that the GPU has finished out of the slot.
func (s *slot) collect(j *job) {
	if j.fatal != nil {
		return
	}
	s.device.enter()
	defer s.device.leave()
	defer flow.Catch(&j.fatal)
	for it := range live(j.items) {
		for i := range it.route.values {
			if v := &it.route.values[i]; v.leaves && it.err == nil {
				s.collectDatum(j, it, v, &it.data[i])
			}
		}
		if it.err == nil {
			it.deliverResults()
		}
	}
	s.device.engine.encodeOnCPU(j)
}

func (s *slot) collectDatum(j *job, it *item, v *value, d *datum) {
	if err := d.settle(); err != nil {
		it.fail(v.blame(err))
		return
	}
	if len(j.items) > 1 && d.host == nil && v.bytes == 0 && v.most == 0 && !v.plain && len(d.staged) < smallBytes {
		// Taking each buffer only as its item leaves lets a whole pack pass through one that is in the cache.
		d.host, d.spilled = extend(&j.spill, d.staged[:d.used*v.elemSize]), true
		return
	}
	if d.host == nil && d.encoded == nil {
		d.allocate(v, d.used)
	}
	if d.staged != nil {
		s.stage(d.host, d.staged[:d.used*v.elemSize])
	}
}
