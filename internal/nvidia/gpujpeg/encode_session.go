package gpujpeg

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"slices"
	"unsafe"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
)

//go:embed encode.ptx
var encodePTX string

// The constants and structs mirror encode.cu.
const segmentBlocks = 96

const (
	fromGray int32 = iota
	fromYUV420
	fromYUV444
	fromRGB
)

type (
	source struct {
		planes              [3]cuda.Ptr
		strides             [3]int32
		width, height, kind int32
	}
	encodedSegment struct {
		data [segmentBlocks * 52 * 4]byte
		size uint32
		_    [31]uint32
	}
)

// segmentsAtOnce is enough for a 1080p picture. It limits the pinned memory that the kernel writes to, in which each segment has
// room for the most bytes that it could take.
const segmentsAtOnce = 512

// encoding is a session of an Encoder.
type encoding struct {
	session
	quality          int
	colour, gray     template
	module           *cuda.Module
	kernel           *cuda.Function
	args             cuda.Args
	tables, uploaded deviceMemory
	segments         pinnedMemory
}

func (e *encoding) encodeFrame(f *frame.Frame) (data []byte, err error) {
	err = e.run(e.start, func() error {
		data, err = e.encode(f)
		return err
	})
	if errors.Is(err, errUnsettled) {
		f.Retain()
	}
	return data, err
}

func (e *encoding) start() (err error) {
	if e.colour, err = newTemplate(false, e.quality); err != nil {
		return err
	}
	if e.gray, err = newTemplate(true, e.quality); err != nil {
		return err
	}
	if e.module, err = e.ctx.Load(encodePTX); err != nil {
		return err
	}
	if e.kernel, err = e.module.Function("encode_segments"); err != nil {
		return err
	}
	const size = int(unsafe.Sizeof(encodeTables{}))
	if err := cmp.Or(e.tables.reserve(e.ctx, size), e.segments.reserve(e.ctx, size)); err != nil {
		return err
	}
	view[encodeTables](e.segments.bytes, 1)[0] = *e.colour.tables()
	return cmp.Or(e.stream.CopyIn(e.tables.ptr, e.segments.bytes[:size]), e.stream.Synchronize())
}

func (e *encoding) encode(f *frame.Frame) ([]byte, error) {
	t := &e.colour
	if f.Format == frame.Gray {
		t = &e.gray
	}
	h := t.Header
	h.width, h.height, h.restart = f.Width, f.Height, segmentBlocks/h.unitBlocks()
	count := h.segments()
	if err := e.segments.reserve(e.ctx, min(count, segmentsAtOnce)*int(unsafe.Sizeof(encodedSegment{}))); err != nil {
		return nil, err
	}
	pix, err := e.locate(f)
	if err != nil {
		return nil, err
	}
	data := t.header(h.width, h.height, h.restart)
	for first := 0; first < count; first += segmentsAtOnce {
		n := min(count-first, segmentsAtOnce)
		args := cuda.Value(e.args.Reset().Ptr(e.segments.mapped).Ptr(e.tables.ptr), sourceAt(pix, f.Layout)).Int32(int32(first))
		if err := e.stream.Launch(e.kernel, cuda.Shape{Grid: cuda.Dim{X: n}, Block: cuda.Dim{X: segmentBlocks}}, args); err != nil {
			return nil, err
		}
		if err := e.wait(); err != nil {
			return nil, err
		}
		data = appendSegments(data, view[encodedSegment](e.segments.bytes, n), first)
	}
	data[len(data)-1] = eoi // in the place of the last restart marker
	return data, nil
}

// locate returns where the frame's pixels are on the device. For a host frame it enqueues a copy.
func (e *encoding) locate(f *frame.Frame) (cuda.Ptr, error) {
	if pix, device := devmem.Locate(f); device >= 0 {
		return pix, nil
	}
	if err := e.uploaded.reserve(e.ctx, f.Size()); err != nil {
		return 0, err
	}
	return e.uploaded.ptr, e.stream.CopyIn(e.uploaded.ptr, f.Pix[:min(len(f.Pix), f.Size())])
}

// sourceKinds has the formats that the kernel reads.
var sourceKinds = map[frame.Format]int32{
	frame.Gray: fromGray, frame.I420: fromYUV420, frame.I444: fromYUV444, frame.RGB: fromRGB, frame.BGR: fromRGB,
}

func sourceAt(pix cuda.Ptr, l frame.Layout) source {
	s := source{width: int32(l.Width), height: int32(l.Height), kind: sourceKinds[l.Format]}
	for i := range l.Format.Planes() {
		p := l.Plane(i)
		s.planes[i], s.strides[i] = pix.Add(p.Offset), int32(p.Stride)
	}
	if s.kind == fromRGB {
		s.planes = [3]cuda.Ptr{pix, pix.Add(1), pix.Add(2)}
	}
	if l.Format == frame.BGR {
		slices.Reverse(s.planes[:])
	}
	return s
}

// appendSegments puts a zero after each 0xff of the segments, and a restart marker after each segment.
// first is the number of the first of them in its picture.
func appendSegments(data []byte, segments []encodedSegment, first int) []byte {
	size := 0
	for i := range segments {
		size += int(segments[i].size) + 2
	}
	data = slices.Grow(data, size+size/32)
	for i := range segments {
		for rest := segments[i].data[:segments[i].size]; ; {
			n := bytes.IndexByte(rest, 0xff) + 1
			if n == 0 {
				data = append(data, rest...)
				break
			}
			data, rest = append(append(data, rest[:n]...), 0), rest[n:]
		}
		data = append(data, 0xff, byte(rst0+(first+i)%8))
	}
	return data
}

func (e *encoding) close() error {
	return e.closeWith(func() error {
		return cmp.Or(e.tables.free(e.ctx), e.uploaded.free(e.ctx), e.segments.free(e.ctx), e.module.Close())
	})
}
