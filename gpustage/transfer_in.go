package gpustage

import "github.com/penstock-go/penstock/cuda"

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
