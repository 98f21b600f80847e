package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

const frameType = "application/x-penstock-frame"

// Frames sends frames with their exact pixels and all their Meta. It reads the messages of [Pictures] too,
// which it decodes on the CPU as [media.Decode] does with opts.
func Frames(opts ...media.Option) Codec[*frame.Frame] {
	decode := media.Decode(append(slices.Clone(opts), media.Workers(1))...)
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
			return once(p, decode)
		},
	}
}

// Pictures sends compressed pictures as they are, with all their Meta. It reads the messages of [Frames] too,
// which it encodes as [media.Encode] does with opts.
func Pictures(opts ...media.Option) Codec[media.Picture] {
	encode := media.Encode(append(slices.Clone(opts), media.Workers(1))...)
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
			return once(f, encode)
		},
	}
}

// once runs one item through a stage. Starting a run takes microseconds, and a picture milliseconds.
func once[A, B any](item A, st pipeline.Stage[A, B]) (result B, err error) {
	var results []B
	err = pipeline.Via(stage.FromSlice([]A{item}), st).To(stage.ToSlice(&results)).Run(context.Background())
	if inner, ok := errors.AsType[*pipeline.Error](err); ok {
		err = inner.Err
	}
	if err != nil {
		return result, err
	}
	return results[0], nil
}

func encodePicture(p media.Picture) (Message, error) {
	m := Message{Fields: metaFields(p.Meta), Body: p.Data}
	if p.Codec != "" && !notPlain.MatchString(p.Codec) {
		m.Type = "image/" + p.Codec
	}
	return m, nil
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
	m := Message{Type: frameType, Fields: metaFields(f.Meta), Body: f.Pix[:f.Size()]}
	addLayout(m.Fields, f.Layout)
	if packed := f.Packed(); f.Stride != 0 && f.Layout != packed {
		m.Body = make([]byte, 0, packed.Size())
		for plane := range f.Format.Planes() {
			for y := range f.Plane(plane).Rows {
				m.Body = append(m.Body, f.Row(plane, y)...)
			}
		}
	}
	return m, nil
}

func decodeFrame(m Message) (*frame.Frame, error) {
	r := fieldReader{fields: m.Fields}
	layout, meta := r.layout(), r.meta()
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
