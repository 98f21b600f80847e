package gpujpeg

import (
	"cmp"
	"errors"
	"time"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/driver"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/internal/gpu/streamwait"
)

// session is what decoding and encoding on a stream have in common. One goroutine uses it at a time.
type session struct {
	device int
	policy streamwait.Policy

	// These are nil until the first picture, and some stay so if the start fails.
	frames *devmem.Pool
	ctx    *cuda.Context
	stream *streamwait.Stream

	started bool
	failure error // of the start, which is not tried again
}

// errUnsettled says that the GPU may still be using the frames of a call, so they must not be reused.
var errUnsettled = errors.New("the GPU's work on a JPEG cannot be waited for")

// run calls work with the context current, and start before the first. It leaves the stream empty, unless the
// error is errUnsettled.
func (s *session) run(start, work func() error) error {
	if !s.started {
		s.started = true
		s.failure = s.open(start)
	}
	err := s.failure
	if err == nil {
		if err = s.ctx.Do(work); err != nil && !s.stream.Settle() {
			return errUnsettled
		}
	}
	if errors.Is(err, cuda.ErrOutOfMemory) {
		return refusal("GPU memory is short")
	}
	return err
}

// open takes a device that cannot be opened, or is too old, for a refusal, since a GPU stage may fall back to the CPU then too.
func (s *session) open(start func() error) (err error) {
	if s.frames, err = devmem.Open(s.device); err != nil {
		return refusal(err.Error())
	}
	s.ctx = s.frames.Context()
	if s.stream, err = streamwait.Open(s.ctx, s.policy, nil); err != nil {
		return err
	}
	err = s.ctx.Do(start)
	if failure, ok := errors.AsType[*cuda.Error](err); ok && driver.Result(failure.Code).TooOld() {
		return refusal(err.Error())
	}
	return err
}

// wait returns once the stream is empty.
func (s *session) wait() error { return s.stream.Await(time.Now()) }

// closeWith closes the session. If it has a stream, free first gives back what the caller has made.
func (s *session) closeWith(free func() error) (err error) {
	if s.frames == nil {
		return nil
	}
	if s.stream != nil {
		err = s.ctx.Do(free)
	}
	return cmp.Or(err, s.stream.Close(), s.frames.Close())
}
