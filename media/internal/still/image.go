package still

import (
	"image"
	"image/color"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel"
	"github.com/penstock-go/penstock/media/internal/planes"
)

var steps = map[image.YCbCrSubsampleRatio]image.Point{
	image.YCbCrSubsampleRatio444: {1, 1}, image.YCbCrSubsampleRatio422: {2, 1}, image.YCbCrSubsampleRatio420: {2, 2},
	image.YCbCrSubsampleRatio440: {1, 2}, image.YCbCrSubsampleRatio411: {4, 1}, image.YCbCrSubsampleRatio410: {4, 2},
}

// View returns a frame on the memory of img, or nil if no format matches it.
func View(img image.Image) *frame.Frame {
	size := img.Bounds().Size()
	view := func(format frame.Format, pix []byte, stride int) *frame.Frame {
		return &frame.Frame{Layout: frame.Layout{Format: format, Width: size.X, Height: size.Y, Stride: stride}, Pix: pix}
	}
	switch img := img.(type) {
	case *image.Gray:
		return view(frame.Gray, img.Pix, img.Stride)
	case *image.NRGBA:
		return view(frame.RGBA, img.Pix, img.Stride)
	case *image.RGBA:
		if img.Opaque() { // only then are its colours the same as without premultiplied alpha
			return view(frame.RGBA, img.Pix, img.Stride)
		}
	}
	return nil
}

// Copy returns a picture that is not empty as a pooled frame, which has alpha only if something shows
// through. YCbCr stays YUV, and is taken to span the given range.
func Copy(img image.Image, span frame.Range) *frame.Frame {
	r := img.Bounds()
	switch img := img.(type) {
	case *image.YCbCr:
		if f := copyYCbCr(img, span); f != nil {
			return f
		}
	case *image.NYCbCrA:
		if f := copyYCbCr(&img.YCbCr, span); f != nil {
			defer f.Release()
			return planes.WithAlpha(f, img.A, img.AStride)
		}
	}
	f := frame.New(frame.Layout{Format: formatFor(img), Width: r.Dx(), Height: r.Dy()})
	if view := View(img); view != nil {
		pixel.Convert(f, view)
		return f
	}
	at := colours(img)
	size, _ := pixel.Grid(f.Format, 0)
	for y := range f.Height {
		row := f.Row(0, y)
		for x := range f.Width {
			c := at(r.Min.X+x, r.Min.Y+y)
			copy(row[x*size:][:size], []byte{c.R, c.G, c.B, c.A})
		}
	}
	return f
}

func formatFor(img image.Image) frame.Format {
	if m := img.ColorModel(); m == color.GrayModel || m == color.Gray16Model {
		return frame.Gray
	}
	if img, ok := img.(interface{ Opaque() bool }); ok && img.Opaque() {
		return frame.RGB
	}
	return frame.RGBA
}

// colours returns a function that reads a pixel, without an allocation where img allows it. It keeps away
// from premultiplied values where it can, since they lose the colour of faint pixels.
func colours(img image.Image) func(x, y int) color.NRGBA {
	switch img := img.(type) {
	case *image.Paletted:
		var palette [256]color.NRGBA
		for i, c := range img.Palette[:min(256, len(img.Palette))] {
			palette[i], _ = color.NRGBAModel.Convert(c).(color.NRGBA)
		}
		return func(x, y int) color.NRGBA { return palette[img.ColorIndexAt(x, y)] }
	case *image.NRGBA64:
		return func(x, y int) color.NRGBA {
			c := img.NRGBA64At(x, y)
			return narrow(uint32(c.R), uint32(c.G), uint32(c.B), uint32(c.A), 0xffff)
		}
	case image.RGBA64Image:
		return func(x, y int) color.NRGBA {
			r, g, b, a := img.RGBA64At(x, y).RGBA()
			return narrow(r, g, b, a, a)
		}
	}
	return func(x, y int) color.NRGBA {
		r, g, b, a := img.At(x, y).RGBA()
		return narrow(r, g, b, a, a)
	}
}

// narrow rounds 16-bit samples to 8 bits. Colours run up to white.
func narrow(r, g, b, a, white uint32) color.NRGBA {
	white = max(white, 1)
	scale := func(v, top uint32) uint8 { return uint8(min(255, (v*255+top/2)/top)) }
	return color.NRGBA{R: scale(r, white), G: scale(g, white), B: scale(b, white), A: scale(a, 0xffff)}
}

// copyYCbCr returns nil for negative coordinates, at which package image rounds chroma the other way.
func copyYCbCr(img *image.YCbCr, span frame.Range) *frame.Frame {
	step, known := steps[img.SubsampleRatio]
	r := img.Rect
	if !known || r.Min.X < 0 || r.Min.Y < 0 {
		return nil
	}
	yuv := planes.YUV{Y: img.Y, U: img.Cb, V: img.Cr, YStride: img.YStride, CStride: img.CStride,
		StepX: step.X, StepY: step.Y, PhaseX: r.Min.X % step.X, PhaseY: r.Min.Y % step.Y}
	f := frame.New(frame.Layout{Format: yuv.Format(), Range: span, Width: r.Dx(), Height: r.Dy()})
	yuv.Fill(f)
	return f
}

// ImageLayout returns the layout nearest to l that package image has a type for.
func ImageLayout(l frame.Layout) frame.Layout {
	out := frame.Layout{Format: frame.RGBA, Width: l.Width, Height: l.Height}
	switch {
	case pixel.IsGray(l.Format):
		out.Format = frame.Gray
	case (l.Format == frame.I420 || l.Format == frame.I444) && l.Matrix == frame.BT601 && l.Range == frame.Full:
		out.Format, out.Range = l.Format, frame.Full
	}
	return out
}

// Image returns an image on the memory of f, whose layout is one that ImageLayout returns.
func Image(f *frame.Frame) image.Image {
	r, first := image.Rect(0, 0, f.Width, f.Height), f.Plane(0)
	switch f.Format {
	case frame.Gray:
		return &image.Gray{Pix: f.Pix[:f.Size()], Stride: first.Stride, Rect: r}
	case frame.RGBA:
		return &image.NRGBA{Pix: f.Pix[:f.Size()], Stride: first.Stride, Rect: r}
	default:
	}
	u, v := f.Plane(1), f.Plane(2)
	img := &image.YCbCr{Y: f.Pix[:u.Offset], Cb: f.Pix[u.Offset:v.Offset], Cr: f.Pix[v.Offset:f.Size()],
		YStride: first.Stride, CStride: u.Stride, Rect: r}
	if f.Format == frame.I420 {
		img.SubsampleRatio = image.YCbCrSubsampleRatio420
	}
	return img
}
