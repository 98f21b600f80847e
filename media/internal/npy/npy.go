// Package npy writes the header of NumPy's array files, version 1.0.
package npy

import (
	"fmt"
	"strings"

	"github.com/penstock-go/penstock/frame"
)

// size is that of every header, so that the count can be filled in once it is known. The format asks for a
// multiple of 64.
const size = 128

// Layout returns the layout in which an array holds pictures like l.
func Layout(l frame.Layout) frame.Layout {
	out := frame.Layout{Format: l.Format, Width: l.Width, Height: l.Height}
	if l.Format.IsYUV() {
		out.Format = frame.RGB
	}
	return out
}

// Header returns the header of count pictures in a layout that Layout returned: N×C×H×W for float32, and
// otherwise N×H×W×C, or N×H×W with one channel.
func Header(l frame.Layout, count int) []byte {
	kind, shape := "|u1", fmt.Sprintf("%d, %d", l.Height, l.Width)
	switch l.Format {
	case frame.GrayFloat32, frame.RGBFloat32:
		kind, shape = "<f4", fmt.Sprintf("%d, %s", l.Format.Planes(), shape)
	case frame.RGB, frame.BGR:
		shape += ", 3"
	case frame.RGBA:
		shape += ", 4"
	default:
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%d, %s), }", kind, count, shape)
	h := append([]byte("\x93NUMPY\x01\x00"), size-10, 0)
	return append(h, text+strings.Repeat(" ", size-len(h)-len(text)-1)+"\n"...)
}
