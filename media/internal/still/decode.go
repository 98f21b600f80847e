package still

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"strings"

	"github.com/bep/imagemeta"
	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media/internal/limit"
	"github.com/penstock-go/penstock/media/internal/mjpeg"
)

// ErrBad marks bytes that cannot be decoded.
var ErrBad = errors.New("bad picture")

// The decoders are named here because image.Decode would use whichever the program has registered.
var decoders = map[string]struct {
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
}{
	JPEG: {jpeg.DecodeConfig, jpeg.Decode},
	PNG:  {png.DecodeConfig, png.Decode},
	GIF:  {gif.DecodeConfig, gif.Decode},
	WebP: {webp.DecodeConfig, webp.Decode},
	BMP:  {bmp.DecodeConfig, bmp.Decode},
	TIFF: {tiff.DecodeConfig, tiff.Decode},
}

// Header is what can be known of a picture without decoding it.
type Header struct {
	Codec         string
	Width, Height int // as stored, before any turn that EXIF asks for
}

// ReadHeader returns the header of a picture. Its errors wrap ErrBad or limit.ErrTooLarge.
func ReadHeader(data []byte, maxPixels int) (Header, error) {
	codec := Sniff(data)
	decoder, known := decoders[codec]
	switch {
	case len(data) == 0:
		return Header{}, fmt.Errorf("%w: it is empty", ErrBad)
	case codec == "":
		return Header{}, fmt.Errorf("%w: it is not PNG, JPEG, WebP, BMP, TIFF or GIF", ErrBad)
	case !known:
		return Header{}, notSupported(strings.ToUpper(codec))
	}
	config, err := decoder.config(bytes.NewReader(data))
	if err != nil {
		return Header{}, explain(codec, data, err)
	}
	if err = limit.Check(config.Width, config.Height, maxPixels); err != nil && !errors.Is(err, limit.ErrTooLarge) {
		err = fmt.Errorf("%w: %w", ErrBad, err)
	}
	return Header{codec, config.Width, config.Height}, err
}

// Decode returns the picture whose header is h: upright, pooled and without Meta. Of an animation it is the
// first frame. Its errors wrap ErrBad.
func Decode(data []byte, h Header) (f *frame.Frame, err error) {
	defer func() {
		// The decoders have had panics on crafted files, and one upload must not end a service.
		if p := recover(); p != nil {
			f, err = nil, fmt.Errorf("%w: the %s decoder gave up: %v", ErrBad, h.Codec, p)
		}
	}()
	if h.Codec == JPEG {
		data = mjpeg.WithTables(data)
	}
	img, err := decoders[h.Codec].decode(bytes.NewReader(data))
	if err != nil {
		return nil, explain(h.Codec, data, err)
	}
	if canvas := image.Rect(0, 0, h.Width, h.Height); h.Codec == GIF && img.Bounds() != canvas {
		whole := image.NewNRGBA(canvas)
		draw.Draw(whole, img.Bounds(), img, img.Bounds().Min, draw.Src)
		img = whole
	}
	if gray, ok := img.(*image.Gray); ok && h.Codec == TIFF && isNegativeFax(data) {
		for i, v := range gray.Pix {
			gray.Pix[i] = ^v
		}
	}
	span := frame.Full
	if h.Codec == WebP {
		span = frame.Limited
	}
	return upright(Copy(img, span), Orientation(data, h.Codec)), nil
}

// isNegativeFax recognises a TIFF in a fax code whose tags say that its "white" runs are black, as Pillow writes
// them. Go's decoder takes them for white whatever the tags say.
func isNegativeFax(data []byte) bool {
	const group3, group4, blackIsZero = 3, 4, 1
	code := number(data, TIFF, "Compression")
	return (code == group3 || code == group4) && number(data, TIFF, "PhotometricInterpretation") == blackIsZero
}

// Animated reports whether a GIF or PNG has frames that Decode leaves out.
func Animated(data []byte, codec string) bool {
	format, ok := map[string]imagemeta.ImageFormat{GIF: imagemeta.GIF, PNG: imagemeta.PNG}[codec]
	if !ok {
		return false
	}
	result, err := imagemeta.Decode(imagemeta.Options{R: bytes.NewReader(data), ImageFormat: format, Sources: imagemeta.CONFIG})
	return err == nil && result.ImageConfig.FrameCount > 1
}

func notSupported(feature string) error {
	return fmt.Errorf("%w: %s is not supported; convert it to PNG or an ordinary JPEG", ErrBad, feature)
}

func explain(codec string, data []byte, err error) error {
	if feature := unsupported(codec, data, err); feature != "" {
		return notSupported(feature)
	}
	text := err.Error()
	for _, sign := range []string{"EOF", "short Huffman data", "not enough", "short chunk"} {
		if strings.Contains(text, sign) {
			return fmt.Errorf("%w: the %s data is truncated (%w)", ErrBad, strings.ToUpper(codec), err)
		}
	}
	if strings.Contains(text, "unsupported") {
		return fmt.Errorf("%w: %w; convert it to PNG or an ordinary JPEG", ErrBad, err)
	}
	return fmt.Errorf("%w: %w", ErrBad, err)
}
