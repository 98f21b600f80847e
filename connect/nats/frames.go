package nats

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/media"
)

const frameType = "application/x-penstock-frame"

// maxProfileBytes bounds a colour profile that goes into a message's header. Those of phones have about 500.
const maxProfileBytes = 8 << 10

// Frames returns a codec that sends frames with their exact pixels, and with all their Meta except EXIF. A frame
// whose colour profile is larger than 8 KiB is converted to sRGB first.
//
// The codec can also read the messages that [Pictures] wrote. It decodes those as [media.Decode] does with opts
// and [media.CPUCodecs].
func Frames(opts ...media.Option) Codec[*frame.Frame] {
	opts = append(slices.Clip(opts), media.CPUCodecs()) // A Codec cannot see whether the run asks for them.
	return Codec[*frame.Frame]{
		Encode: encodeFrame,
		Decode: func(m Message) (*frame.Frame, error) {
			if m.Type == frameType {
				return decodeFrame(m)
			}
			p, err := decodePicture(m)
			if err != nil {
				return nil, err
			}
			return media.DecodePicture(p, opts...)
		},
	}
}

// Pictures returns a codec that sends compressed pictures unchanged, with all their Meta. It can also read the
// messages that [Frames] wrote. It compresses those as [media.Encode] does with opts and [media.CPUCodecs].
func Pictures(opts ...media.Option) Codec[media.Picture] {
	opts = append(slices.Clip(opts), media.CPUCodecs())
	return Codec[media.Picture]{
		Encode: encodePicture,
		Decode: func(m Message) (media.Picture, error) {
			if m.Type != frameType {
				return decodePicture(m)
			}
			f, err := decodeFrame(m)
			if err != nil {
				return media.Picture{}, err
			}
			defer f.Release()
			return media.EncodeFrame(f, opts...)
		},
	}
}

func encodePicture(p media.Picture) (Message, error) {
	m := Message{Fields: metaFields(p.Meta), Body: p.Data}
	if p.Codec != "" && !notPlain.MatchString(p.Codec) {
		m.Type = "image/" + p.Codec
	}
	return m, addObjects(m.Fields, p.Meta)
}

func decodePicture(m Message) (media.Picture, error) {
	r := fieldReader{fields: m.Fields}
	p := media.Picture{Data: m.Body, Meta: r.meta()}
	return p, r.err
}

func encodeFrame(f *frame.Frame) (Message, error) {
	if err := f.Check(); err != nil {
		return Message{}, err
	}
	if len(f.Profile) > maxProfileBytes {
		converted := media.ToSRGB(f)
		defer converted.Release()
		f = &frame.Frame{Layout: converted.Layout, Meta: f.Meta, Pix: bytes.Clone(converted.Pix)}
		f.Profile = ""
	}
	m := Message{Type: frameType, Fields: metaFields(f.Meta), Body: f.Pix[:f.Size()]}
	if f.Profile != "" {
		m.Fields.Set("profile", base64.RawURLEncoding.EncodeToString([]byte(f.Profile)))
	}
	addLayout(m.Fields, f.Layout)
	if packed := f.Packed(); f.Stride != 0 && f.Layout != packed {
		m.Body = make([]byte, 0, packed.Size())
		for plane := range f.Format.Planes() {
			for y := range f.Plane(plane).Rows {
				m.Body = append(m.Body, f.Row(plane, y)...)
			}
		}
	}
	return m, addObjects(m.Fields, f.Meta)
}

func decodeFrame(m Message) (*frame.Frame, error) {
	r := fieldReader{fields: m.Fields}
	layout, meta := r.layout(), r.meta()
	r.read("profile", func(text []byte) error {
		profile, err := base64.RawURLEncoding.AppendDecode(nil, text)
		meta.Profile = string(profile)
		return err
	})
	if r.err != nil {
		return nil, r.err
	}
	if err := layout.Check(); err != nil {
		return nil, err
	}
	if len(m.Body) != layout.Size() {
		return nil, fmt.Errorf("a %v frame has %d bytes, but the message has %d", layout, layout.Size(), len(m.Body))
	}
	f := frame.New(layout)
	f.Meta = meta
	copy(f.Pix, m.Body)
	return f, nil
}

// withSRGB makes a decoder of frames convert them to sRGB if a later op needs that, as the decoder of files does.
func withSRGB[T any](n *flow.Node, decode decoder[T]) decoder[T] {
	frames, ok := any(decode).(decoder[*frame.Frame])
	if !ok || !slices.ContainsFunc(n.LaterGPUs(), func(gpu *flow.GPU) bool { return gpu.Hints.SRGB }) {
		return decode
	}
	converting := func(d *delivery, body []byte) (*frame.Frame, error) {
		f, err := frames(d, body)
		if err != nil || f == nil || f.Profile == "" {
			return f, err
		}
		defer f.Release()
		return media.ToSRGB(f), nil
	}
	return any(decoder[*frame.Frame](converting)).(decoder[T])
}
