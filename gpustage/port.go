package gpustage

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/gpucodec"
)

// A port is a place in an item where data for the ops lies. Ports let all the machinery be free of the
// item's type without putting anything in an interface.
type port struct {
	kind   kind
	elem   reflect.Type // of slices and scalars
	offset uintptr
}

type kind uint8

const (
	framePointer kind = iota
	pooledSlice
	plainSlice
	scalar
	picture // a gpucodec.Picture
	tickNumber
)

// A tick is the input of a source: the number of the item to make.
type tick int

// rawSlice has the layout of every slice, and rawPooled that of every buffers.Slice.
type (
	rawSlice struct {
		data     unsafe.Pointer
		len, cap int
	}
	rawPooled struct {
		rawSlice
		buf *buffers.Buffer
	}
)

func portOf[T any](offset uintptr) (port, error) {
	t, pooled := reflect.TypeFor[T](), reflect.TypeFor[buffers.Slice[byte]]()
	p := port{offset: offset}
	switch {
	case t == reflect.TypeFor[*frame.Frame]():
		return p, nil
	case t == reflect.TypeFor[gpucodec.Picture]():
		p.kind = picture
		return p, nil
	case t == reflect.TypeFor[tick]():
		p.kind = tickNumber
		return p, nil
	case t.Kind() == reflect.Slice:
		p.kind, p.elem = plainSlice, t.Elem()
	case t.PkgPath() == pooled.PkgPath() && strings.HasPrefix(t.Name(), "Slice["):
		p.kind, p.elem = pooledSlice, t.Field(0).Type.Elem()
	default:
		return p, fmt.Errorf("a GPU stage works on *frame.Frame, buffers.Slice[T] or []T, not on %v; for a struct use Field", t)
	}
	return p, checkElem(p.elem)
}

// offsetOf finds out which field of S the function points to.
func offsetOf[S, F any](field func(*S) *F) (offset uintptr, err error) {
	err = fmt.Errorf("a field function must return the address of a field of the %v itself, not of one behind a pointer",
		reflect.TypeFor[S]())
	defer func() { _ = recover() }() // a nil function, or one that follows a nil pointer
	s := new(S)
	f := field(s)
	offset = uintptr(unsafe.Pointer(f)) - uintptr(unsafe.Pointer(s))
	if offset >= unsafe.Sizeof(*s) || offset+unsafe.Sizeof(*f) > unsafe.Sizeof(*s) {
		return 0, err
	}
	return offset, nil
}

// accepts reports whether data of this shape can be stored at the port.
func (p port) accepts(s Shape) bool { return s.elem == p.elem && (s.elem != nil || s.IsFrame()) }

func (p port) String() string {
	if p.elem == nil {
		return "frames"
	}
	return "[]" + p.elem.String()
}

// holdsFrames reports whether the shape at the port can differ from item to item.
func (p port) holdsFrames() bool { return p.kind == framePointer || p.kind == picture }

// shape checks the data at the port and returns its shape.
func (p port) shape(item unsafe.Pointer) (Shape, error) {
	if !p.holdsFrames() {
		return Shape{elem: p.elem}, nil
	}
	f, coded := p.frame(item)
	if coded != nil {
		if len(coded.Data) == 0 {
			return Shape{}, errors.New("the picture is empty")
		}
		return Frames(coded.Layout), coded.Layout.Check()
	}
	if err := f.Check(); err != nil {
		return Shape{}, err
	}
	return Frames(f.Layout), nil
}

// frame returns the frame at the port, or else the picture that has yet to be decoded.
func (p port) frame(item unsafe.Pointer) (*frame.Frame, *gpucodec.Picture) {
	at := unsafe.Add(item, p.offset)
	if p.kind == framePointer {
		return *(**frame.Frame)(at), nil
	}
	pic := (*gpucodec.Picture)(at)
	if pic.Frame != nil {
		return pic.Frame, nil
	}
	return nil, pic
}

// load points d at the data of the port, which has passed shape. It takes no reference.
func (p port) load(item unsafe.Pointer, v *value, d *datum) {
	at := unsafe.Add(item, p.offset)
	switch p.kind {
	case framePointer, picture:
		d.len = v.bytes
		if f, coded := p.frame(item); coded != nil {
			d.coded = coded.Data
		} else {
			d.host, d.buf, d.frame = f.Pix[:v.bytes], f.Buffer(), f
		}
	case pooledSlice:
		d.buf = (*rawPooled)(at).buf
		fallthrough
	case plainSlice:
		s := (*rawSlice)(at)
		d.len, d.host = s.len, unsafe.Slice((*byte)(s.data), s.len*v.elemSize)
	case scalar:
		d.len, d.host = 1, unsafe.Slice((*byte)(at), v.elemSize)
	case tickNumber:
	}
	d.used = d.len
}

// loadMeta reads what the data at the port says of itself.
func (p port) loadMeta(item unsafe.Pointer, m *frame.Meta) {
	switch p.kind {
	case framePointer, picture:
		if f, coded := p.frame(item); coded != nil {
			*m = coded.Meta
		} else {
			*m = f.Meta
		}
	case tickNumber:
		*m = frame.Meta{Index: int(*(*tick)(item))}
	default:
		*m = frame.Meta{}
	}
}

// source returns the Source of the frame at the port. Each still is its own, so for those it is their folder.
func (p port) source(item unsafe.Pointer) string {
	f, coded := p.frame(item)
	if coded != nil {
		return strings.TrimSuffix(coded.Source, coded.Name)
	}
	return strings.TrimSuffix(f.Source, f.Name)
}

// store writes the finished datum d to the port, which takes a reference of its own.
func (p port) store(item unsafe.Pointer, v *value, d *datum, m *frame.Meta) {
	at := unsafe.Add(item, p.offset)
	switch p.kind {
	case framePointer:
		*(**frame.Frame)(at) = d.giveFrame(m)
	case picture:
		pic := (*gpucodec.Picture)(at)
		*pic = gpucodec.Picture{Meta: *m, Layout: v.shape.Layout, Data: d.encoded}
		if d.encoded == nil {
			pic.Frame = d.giveFrame(m)
		}
	case pooledSlice:
		*(*rawPooled)(at) = rawPooled{d.slice(), d.give()}
	case plainSlice:
		if d.buf != nil { // a plain slice cannot hold a buffer
			heap := datum{used: d.used, host: heapBytes(d.used * v.elemSize)}
			copy(heap.host, d.host)
			d = &heap
		}
		*(*rawSlice)(at) = d.slice()
	case scalar:
		copy(unsafe.Slice((*byte)(at), v.elemSize), d.host)
	case tickNumber:
	}
}

// release drops the reference that the item has at the port.
func (p port) release(item unsafe.Pointer) {
	switch p.kind {
	case framePointer, picture:
		if f, _ := p.frame(item); f != nil {
			f.Release()
		}
	case pooledSlice:
		(*rawPooled)(unsafe.Add(item, p.offset)).buf.Release()
	default:
	}
}

// heapBytes returns ordinary memory that is aligned for any element.
func heapBytes(size int) []byte { return Bytes(make([]uint64, (size+7)/8))[:size] }
