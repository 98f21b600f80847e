package gpustage

import (
	"fmt"
	"unsafe"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
)

// A datum is where one item has one value.
type datum struct {
	len, used int // elements that there is room for, and that are in use

	host    []byte
	buf     *buffers.Buffer // that host lies in, if any
	frame   *frame.Frame
	owned   bool // the datum has a reference to buf
	spilled bool // host lies in the job's spill
	mapped  bool // ptr is in host memory
	settled bool // the host has learnt used from the device

	ptr, count     cuda.Ptr
	staged         []byte // pinned memory that it is being copied back to
	stagedCount    *uint32
	coded, encoded []byte
}

func (d *datum) buffer() Buffer { return Buffer{d.ptr, d.len, d.count, d.mapped} }

// allocate gives the datum host memory for n elements.
func (d *datum) allocate(v *value, n int) {
	switch {
	case v.bytes > 0:
		d.adopt(frame.New(v.shape.Layout))
	case v.plain:
		d.host = heapBytes(n * v.elemSize)
	default:
		d.buf, d.owned = buffers.New(n*v.elemSize), true
		d.host = d.buf.Bytes()
	}
}

func (d *datum) adopt(f *frame.Frame) {
	d.frame, d.host, d.buf, d.owned = f, f.Pix[:f.Size()], f.Buffer(), true
}

// use records how many elements an op gave.
func (d *datum) use(n int) error {
	if n < 0 || n > d.len {
		return fmt.Errorf("it gave %d elements where there is room for %d; raise the maximum, or have the op stop at it", n, d.len)
	}
	d.used = n
	return nil
}

// give returns the datum's buffer with a reference for the receiver.
func (d *datum) give() *buffers.Buffer {
	if !d.owned {
		d.buf.Retain()
	}
	d.owned = false
	return d.buf
}

func (d *datum) giveFrame(m *frame.Meta) *frame.Frame {
	if d.owned { // otherwise it came in like this, and may be shared
		d.frame.Meta = *m
	}
	d.give()
	return d.frame
}

func (d *datum) slice() rawSlice {
	return rawSlice{unsafe.Pointer(unsafe.SliceData(d.host)), d.used, d.used}
}

func (d *datum) release() {
	if d.owned {
		d.owned = false
		d.buf.Release()
	}
}
