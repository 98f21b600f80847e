package gpustage

import (
	"unsafe"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/flow"
)

// place gives one value of the items a region of device memory, and returns its start and size.
func (s *slot) place(items []item, value int) (cuda.Ptr, int, error) {
	v, align, size := &items[0].route.values[value], itemAlign, 0
	if v.tight {
		align = 1
	}
	end := 0
	for it := range live(items) {
		d := &it.data[value]
		d.ptr = cuda.Ptr(size)
		end = size + d.len*v.elemSize
		size = (end + align - 1) &^ (align - 1)
	}
	region, err := s.memory.take(end)
	for it := range live(items) {
		it.data[value].ptr += region.ptr
	}
	return region.ptr, end, err
}

// allSmall reports whether one value of the items is best moved in a single copy through staging memory.
func allSmall(items []item, value int) bool {
	size := items[0].route.values[value].elemSize
	for it := range live(items) {
		if d := &it.data[value]; d.len*size >= smallBytes || d.coded != nil {
			return false
		}
	}
	return true
}

// isDirect reports whether kernels are to reach a value in host memory. That overlaps the transfer with the
// kernel, which shortens a lone job; the copy engines move more when there are others to overlap with.
func (s *slot) isDirect(j *job, v *value) bool {
	return v.direct && j.alone && len(j.items) == 1 && s.device.ctx.Device().CanMapHost
}

func (s *slot) copyIn(j *job) error {
	for r, items := range j.runs() {
		for i := range r.values {
			if v := &r.values[i]; v.from != nil && v.from.kind != tickNumber && s.needs(items, i) {
				if err := s.copyValueIn(j, items, i); err != nil {
					return err
				}
			}
		}
	}
	return s.decode(j)
}

// needs reports whether a value that is loaded has any business on the device.
func (s *slot) needs(items []item, value int) bool {
	v := &items[0].route.values[value]
	return v.readers > 0 || (v.encoded && s.codecs.encoder != nil) || (v.from.kind == picture && s.codecs.decoder != nil)
}

func (s *slot) copyValueIn(j *job, items []item, value int) error {
	start, size, err := s.place(items, value)
	if err != nil || size == 0 {
		return err
	}
	direct := s.isDirect(j, &items[0].route.values[value])
	if len(items) > 1 && allSmall(items, value) {
		stage, err := s.staging.take(size)
		if err != nil {
			return err
		}
		for it := range live(items) {
			d := &it.data[value]
			copy(stage.host[d.ptr-start:], d.host)
		}
		return s.stream.CopyIn(start, stage.host)
	}
	for it := range live(items) {
		if err := s.copyDatumIn(&it.data[value], direct); err != nil {
			return err
		}
	}
	return nil
}

func (s *slot) copyDatumIn(d *datum, direct bool) error {
	if len(d.host) == 0 {
		return nil
	}
	from, err := s.pinned(d, direct)
	if err == nil && from.host == nil {
		if from, err = s.staging.take(len(d.host)); err == nil {
			s.stage(from.host, d.host)
		}
	}
	switch {
	case err != nil:
		return err
	case direct && from.ptr != 0:
		d.ptr, d.mapped = from.ptr, true
		return nil
	}
	return s.stream.CopyIn(d.ptr, from.host)
}

// pinned returns the datum's own memory if the GPU can reach it, with its address there if that is asked for.
func (s *slot) pinned(d *datum, mapped bool) (c chunk, err error) {
	if len(d.host) < smallBytes {
		return c, nil
	}
	if ok, err := s.device.engine.pins.has(d.host, d.buf); !ok {
		return c, err
	}
	if c.host = d.host; mapped && uintptr(unsafe.Pointer(&d.host[0]))%itemAlign == 0 {
		c.ptr, err = s.mapped.find(s.device.ctx, d.host)
	}
	return c, err
}

// stage copies between staging memory and an item's, and counts that if it would have been worth avoiding.
func (s *slot) stage(dst, src []byte) {
	e := s.device.engine
	if len(src) >= smallBytes {
		e.stats.staged.Add(1)
	}
	e.copier.copy(&s.copying, dst, src)
}

// upload copies data to device memory by way of staging memory.
func (s *slot) upload(data []byte) (cuda.Ptr, error) {
	stage, err := s.staging.take(len(data))
	if err != nil {
		return 0, err
	}
	copy(stage.host, data)
	return s.send(stage.host)
}

// send copies staging memory to device memory.
func (s *slot) send(staged []byte) (cuda.Ptr, error) {
	to, err := s.memory.take(len(staged))
	if err == nil && len(staged) > 0 {
		err = s.stream.CopyIn(to.ptr, staged)
	}
	return to.ptr, err
}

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
