package nvjpeg

import (
	"cmp"
	"errors"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/gpucodec"
)

// session is what decoding and encoding on a stream have in common.
type session struct {
	*handle // nil until the first picture
	stream  *cuda.Stream
	ctx     *cuda.Context
	passed  *cuda.Event
	started bool
	failure error // of the start, which is not tried again
}

func newSession(stream *cuda.Stream) session { return session{stream: stream, ctx: stream.Context()} }

// run calls work, and start before the first. A refusal from either refuses the whole batch.
func (s *session) run(batch []gpucodec.Task, start func() error, work func([]gpucodec.Task) error) error {
	if !s.started {
		s.started = true
		if s.handle, s.failure = acquire(s.ctx.Device().Index); s.failure == nil {
			s.passed, s.failure = s.ctx.NewEvent(cuda.Blocking)
		}
		if s.failure == nil {
			s.failure = start()
		}
	}
	err := s.failure
	if err == nil {
		err = work(batch)
	}
	if errors.Is(err, cuda.ErrOutOfMemory) {
		err = gpucodec.Refusal("GPU memory is short")
	}
	if !errors.Is(err, gpucodec.ErrRefused) {
		return err
	}
	for i := range batch {
		batch[i].Err = err
	}
	return nil
}

// wait sleeps until the stream is empty. nvJPEG would spin for it.
func (s *session) wait() error {
	if err := s.stream.Record(s.passed); err != nil {
		return err
	}
	return s.passed.Synchronize()
}

// close comes after the library's objects are destroyed, with the first error of that.
func (s *session) close(err error) error {
	if s.handle != nil {
		err = cmp.Or(err, s.release(s.ctx.Device().Index))
	}
	return cmp.Or(s.passed.Close(), err) // the driver's error tells of a fault, and nvJPEG's only follows from it
}

// A store is memory that only grows, since freeing stalls every stream.
type store struct {
	device cuda.Ptr
	host   []byte // pinned, and as large; only if asked for
	size   int
}

// reserve drops the content. No enqueued work may use it.
func (m *store) reserve(ctx *cuda.Context, size int, mirrored bool) (err error) {
	if size <= m.size {
		return nil
	}
	size = max(size+size/2, 1<<20)
	if err = m.free(ctx); err == nil {
		m.device, err = ctx.Alloc(size)
	}
	if err == nil && mirrored {
		m.host, err = ctx.AllocHost(size)
	}
	if err == nil {
		m.size = size
	}
	return err
}

func (m *store) free(ctx *cuda.Context) error {
	err := cmp.Or(ctx.Free(m.device), ctx.FreeHost(m.host))
	*m = store{}
	return err
}

func ceilDiv(n, by int) int { return (n + by - 1) / by }

func roundUp(n, to int) int { return ceilDiv(n, to) * to }
