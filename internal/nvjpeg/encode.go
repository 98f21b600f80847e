package nvjpeg

import (
	"cmp"
	"unsafe"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/gpucodec"
)

// Encoder opens sessions that write baseline JPEG, in 4:2:0 or gray.
type Encoder struct {
	Quality int // from 1 to 100
}

// Takes reports whether nvJPEG can read frames of this layout as they are.
func Takes(l frame.Layout) bool {
	switch {
	case max(l.Width, l.Height) > mostSide:
		return false
	case l.Format == frame.I420 || l.Format == frame.I444:
		return l.Matrix == frame.BT601 && l.Range == frame.Full
	}
	return l.Format == frame.Gray || l.Format == frame.RGB || l.Format == frame.BGR
}

// Open returns a session on the stream.
func (e Encoder) Open(stream *cuda.Stream) (gpucodec.Session, error) {
	return &encoding{session: newSession(stream), quality: e.Quality}, nil
}

type encoding struct {
	session
	quality             int
	state, colour, gray uintptr // the last two are parameters
}

func (*encoding) String() string { return "nvJPEG" }

func (e *encoding) Run(batch []gpucodec.Task) error { return e.run(batch, e.start, e.encode) }

func (e *encoding) start() error {
	return cmp.Or(e.call("nvjpegEncoderStateCreate", e.ptr, uintptr(unsafe.Pointer(&e.state)), e.stream.Handle()),
		e.makeParams(&e.colour, css420), e.makeParams(&e.gray, cssGray))
}

func (e *encoding) makeParams(params *uintptr, sampling uintptr) error {
	stream := e.stream.Handle()
	if err := e.call("nvjpegEncoderParamsCreate", e.ptr, uintptr(unsafe.Pointer(params)), stream); err != nil {
		return err
	}
	return cmp.Or(e.call("nvjpegEncoderParamsSetQuality", *params, uintptr(e.quality), stream),
		e.call("nvjpegEncoderParamsSetSamplingFactors", *params, sampling, stream))
}

// encode goes picture by picture: nvJPEG is no faster with several under way on one stream.
func (e *encoding) encode(batch []gpucodec.Task) error {
	if err := e.wait(); err != nil {
		return err
	}
	for i := range batch {
		task := &batch[i]
		if task.Err = e.submit(task); task.Err == nil {
			task.Data, task.Err = e.retrieve()
		}
		if err := e.stream.Synchronize(); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoding) submit(task *gpucodec.Task) error {
	l := task.Layout
	function, params, kind := "nvjpegEncodeYUV", e.colour, uintptr(css420)
	switch l.Format {
	case frame.Gray:
		params, kind = e.gray, cssGray
	case frame.I444:
		kind = css444
	case frame.RGB:
		function, kind = "nvjpegEncodeImage", inputRGB
	case frame.BGR:
		function, kind = "nvjpegEncodeImage", inputBGR
	default:
	}
	source := imageAt(task.Pix, l)
	return e.call(function, e.ptr, e.state, params, uintptr(unsafe.Pointer(&source)), kind,
		uintptr(l.Width), uintptr(l.Height), e.stream.Handle())
}

// retrieve returns bytes that are whole once the stream is empty.
func (e *encoding) retrieve() ([]byte, error) {
	const function = "nvjpegEncodeRetrieveBitstream"
	var size uint64
	if err := e.call(function, e.ptr, e.state, 0, uintptr(unsafe.Pointer(&size)), e.stream.Handle()); err != nil {
		return nil, err
	}
	data := make([]byte, size)
	err := e.call(function, e.ptr, e.state, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(unsafe.Pointer(&size)), e.stream.Handle())
	return data, err
}

func (e *encoding) Close() error {
	if e.handle == nil {
		return nil
	}
	return e.close(cmp.Or(e.destroy("nvjpegEncoderParamsDestroy", e.colour), e.destroy("nvjpegEncoderParamsDestroy", e.gray),
		e.destroy("nvjpegEncoderStateDestroy", e.state)))
}
