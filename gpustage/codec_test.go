package gpustage_test

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/gpucodec"
	"github.com/penstock-go/penstock/pipeline"
)

// rawCodec "compresses" by leaving the pixels as they are. A picture's name says what goes wrong with it.
type rawCodec struct {
	encodes      bool
	missing      bool
	onGPU, onCPU atomic.Int32
}

type rawSession struct {
	*rawCodec
	stream *cuda.Stream
}

func (c *rawCodec) Open(s *cuda.Stream, _ func() error) (gpucodec.Session, error) {
	if c.missing {
		return nil, fmt.Errorf("no library: %w", gpucodec.ErrRefused)
	}
	return rawSession{c, s}, nil
}

func (c *rawCodec) Takes(_ frame.Layout, m *frame.Meta) bool { return m.Name != "png" }

func (c *rawCodec) Decode(p gpucodec.Picture) (*frame.Frame, error) {
	if c.onCPU.Add(1); p.Name == "broken" {
		return nil, errors.New("broken picture")
	}
	f := frame.New(p.Layout)
	copy(f.Pix, p.Data)
	return f, nil
}

func (c *rawCodec) Encode(f *frame.Frame) ([]byte, error) {
	c.onCPU.Add(1)
	return bytes.Clone(f.Pix), nil
}

func (*rawCodec) Missing() error { return nil }

func (*rawCodec) Memory() int { return 1 << 30 }

func (*rawCodec) Batch() int { return 16 }

func (rawSession) Close() error { return nil }

func (rawSession) String() string { return "raw" }

func (s rawSession) Run(batch []gpucodec.Task) (err error) {
	for i := range batch {
		switch task := &batch[i]; {
		case task.Meta.Name == "odd":
			task.Err = gpucodec.ErrRefused
		case task.Meta.Name == "broken":
			task.Err = errors.New("broken picture")
		case s.encodes:
			task.Data = make([]byte, task.Layout.Size())
			err = errors.Join(err, s.stream.CopyOut(task.Data, task.Pix), s.stream.Synchronize())
			s.onGPU.Add(1)
		default:
			err = errors.Join(err, s.stream.CopyIn(task.Pix, task.Data))
			s.onGPU.Add(1)
		}
	}
	return err
}

func TestCodecsWorkOnBatchesWithAnErrorPerPicture(t *testing.T) {
	type picture = gpucodec.Picture
	everywhere(t, func(t *testing.T, device gpustage.Part) {
		for _, mode := range []string{"installed", "missing", "told not to", "no ops"} {
			originals := frames(t, 20, small, small, large)
			var in []picture
			for i, f := range originals {
				f.Name = map[int]string{3: "odd", 4: "broken", 5: "odd", 6: "png"}[i]
				in = append(in, picture{Meta: f.Meta, Layout: f.Layout, Data: bytes.Clone(f.Pix)})
			}
			in[9] = picture{Frame: originals[9]}
			decoder, encoder := &rawCodec{missing: mode == "missing"}, &rawCodec{encodes: true, missing: mode == "missing"}
			parts, want := []gpustage.Part{add(1), device, gpustage.Batch(6, time.Second)}, added(originals, 1)
			switch mode {
			case "told not to":
				parts = append(parts, gpustage.Codecs(gpustage.CPU))
			case "no ops":
				parts, want = parts[1:], originals
			}
			st := gpustage.Of[picture, picture](append(parts, gpustage.WithCodecs(decoder, encoder))...)
			var got []*frame.Frame
			stats, err := try(t, in, st.OnError(pipeline.Skip), func(p picture) {
				if assert.Equal(t, p.Name == "png", p.Frame != nil); p.Frame != nil {
					p.Data = bytes.Clone(p.Frame.Pix)
				}
				got = append(got, &frame.Frame{Layout: p.Layout, Meta: p.Meta, Pix: p.Data})
			})
			require.NoError(t, err, mode)
			sameFrames(t, append(want[:4:4], want[5:]...), got)
			assert.EqualValues(t, 1, stats.Errors, mode)
			onGPU := int32(16)
			if stats.Device == "cpu" || mode == "missing" || mode == "told not to" {
				onGPU = 0
			}
			assert.Equal(t, []int32{onGPU, onGPU}, []int32{decoder.onGPU.Load(), encoder.onGPU.Load()}, mode)
			assert.Equal(t, 18-onGPU, encoder.onCPU.Load(), mode)
		}
	})
}
