package frame

import "fmt"

// maxSide keeps every size calculation far from overflow.
const maxSide = 1 << 24

// Layout says how to read a picture's bytes. It is comparable.
type Layout struct {
	Format        Format
	Matrix        Matrix // of YUV formats
	Range         Range  // of YUV formats
	Width, Height int
	// Stride is the distance in bytes between rows of the first plane; 0 means no padding. The other planes
	// follow from it: half of it, rounded up, in I420; rounded up to even in NV12; the same elsewhere.
	Stride int
}

// Plane locates one plane within a frame's bytes.
type Plane struct {
	Offset   int // of the first row
	Stride   int // from one row to the next
	RowBytes int // of a row without its padding
	Rows     int
}

// Plane locates plane i, counted from 0 up to l.Format.Planes().
func (l Layout) Plane(i int) Plane {
	p := Plane{RowBytes: l.Format.rowBytes(l.Width), Stride: l.Stride, Rows: l.Height}
	if p.Stride == 0 {
		p.Stride = p.RowBytes
	}
	if i == 0 {
		return p
	}
	first := p.Stride * p.Rows
	switch l.Format {
	case NV12:
		p = Plane{Stride: 2 * half(p.Stride), RowBytes: 2 * half(p.RowBytes), Rows: half(p.Rows)}
	case I420:
		p = Plane{Stride: half(p.Stride), RowBytes: half(p.RowBytes), Rows: half(p.Rows)}
	default:
	}
	p.Offset = first + (i-1)*p.Stride*p.Rows
	return p
}

// Size returns the bytes from the first sample to the last: the last row needs no padding.
func (l Layout) Size() int {
	p := l.Plane(l.Format.Planes() - 1)
	return p.Offset + (p.Rows-1)*p.Stride + p.RowBytes
}

// Packed returns the layout of the same picture without padding, with Stride filled in.
func (l Layout) Packed() Layout {
	l.Stride = l.Format.rowBytes(l.Width)
	return l
}

// Check reports what makes the layout impossible, if anything.
func (l Layout) Check() error {
	switch row := l.Format.rowBytes(l.Width); {
	case !formats.Valid(l.Format), !matrices.Valid(l.Matrix), !ranges.Valid(l.Range):
		return fmt.Errorf("frame has an unknown format, matrix or range: %v, %v, %v", l.Format, l.Matrix, l.Range)
	case l.Width < 1 || l.Height < 1 || l.Width > maxSide || l.Height > maxSide:
		return fmt.Errorf("frame size must be from 1 to %d a side, got %dx%d", maxSide, l.Width, l.Height)
	case l.Stride != 0 && (l.Stride < row || l.Stride > 8*maxSide):
		return fmt.Errorf("stride %d does not suit rows of %d bytes", l.Stride, row)
	case l.Format >= GrayFloat32 && l.Stride%4 != 0:
		return fmt.Errorf("stride of %v must be a multiple of 4, got %d", l.Format, l.Stride)
	}
	return nil
}

// String returns something like "1920x1080 nv12".
func (l Layout) String() string { return fmt.Sprintf("%dx%d %v", l.Width, l.Height, l.Format) }
