package still

import (
	"bytes"
	"fmt"
	"image/jpeg"
	"image/png"
	"sync"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel"
	"github.com/penstock-go/penstock/media/internal/planes"
)

// The default level takes several times as long for files that are about a tenth smaller.
var pngEncoder = png.Encoder{CompressionLevel: png.BestSpeed, BufferPool: &pngBuffers{}}

type pngBuffers struct{ pool sync.Pool }

func (p *pngBuffers) Get() *png.EncoderBuffer {
	b, _ := p.pool.Get().(*png.EncoderBuffer)
	return b
}

func (p *pngBuffers) Put(b *png.EncoderBuffer) { p.pool.Put(b) }

// Encode returns f as PNG, or as JPEG of a quality from 1 to 100.
func Encode(f *frame.Frame, codec string, quality int) ([]byte, error) {
	l := frame.Layout{Format: frame.RGBA, Width: f.Width, Height: f.Height}
	switch {
	case codec == JPEG && max(f.Width, f.Height) > 0xffff:
		return nil, fmt.Errorf("JPEG holds at most 65535 pixels a side, got %dx%d; write PNG", f.Width, f.Height)
	case pixel.IsGray(f.Format):
		l.Format = frame.Gray
	case codec == JPEG:
		l.Format, l.Range = frame.I420, frame.Full
	}
	f = planes.As(f, l)
	defer f.Release()
	var (
		out bytes.Buffer
		err error
	)
	if codec == JPEG {
		err = jpeg.Encode(&out, Image(f), &jpeg.Options{Quality: quality})
	} else {
		err = pngEncoder.Encode(&out, Image(f))
	}
	return out.Bytes(), err
}
