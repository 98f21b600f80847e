package gpujpeg

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/penstock-go/penstock/frame"
)

const (
	// usualEngines is how many pictures a hardware decoder is taken to work on at once, until it has said.
	usualEngines = 7
	// decoderSlots is large because a batch spends much of its time on the host.
	decoderSlots = 8
)

// A Decoder makes device frames of JPEGs. It is safe for concurrent use, and must be closed.
type Decoder struct {
	config  Config
	slots   []*slots[*decoding]
	batcher batcher
	engines atomic.Int32 // of the hardware decoder; 0 without one, and before the first picture
}

// NewDecoder does not touch a GPU yet. Once ctx has ended, calls no longer wait for a session.
func NewDecoder(ctx context.Context, c Config) *Decoder {
	c.Slots = cmp.Or(c.Slots, decoderSlots)
	d := &Decoder{config: c}
	d.slots = newSlots(c, func(s session) *decoding { return &decoding{session: s, decoder: d} })
	d.batcher = batcher{size: d.batchSize, running: make([]int, len(c.Devices)), run: func(rank int, pictures []*picture) error {
		return d.slots[rank].use(ctx, func(s *decoding) error { return s.decodeBatch(pictures) })
	}}
	return d
}

// batchSize gives each engine of a hardware decoder one picture. They go in step, so any other number leaves
// some of them idle.
func (d *Decoder) batchSize() int {
	size := cmp.Or(int(d.engines.Load()), usualEngines)
	if d.config.Batch > 0 {
		return min(size, d.config.Batch)
	}
	return size
}

// Calls returns how many calls at once keep every session busy, with one more batch ready.
func (d *Decoder) Calls() int { return (len(d.slots)*d.config.Slots + 1) * d.batchSize() }

// Decode returns a device frame whose layout is h.Layout(orientation). The header must have been read from
// data, and orientation is the picture's EXIF orientation, from 1 to 8.
//
// The error matches [ErrRefused] if the picture is one for the CPU, and is devmem.ErrFull if its frame has no room.
func (d *Decoder) Decode(data []byte, h Header, orientation int) (*frame.Frame, error) {
	p := &picture{Header: h, data: data, orientation: orientation, layout: h.Layout(orientation)}
	err := d.batcher.do(p)
	if err = cmp.Or(err, p.err); err == nil {
		return p.frame, nil
	}
	if p.frame != nil {
		p.frame.Release()
	}
	return nil, err
}

// String names the decoder for the stats. It knows of the hardware once a picture has been decoded.
func (d *Decoder) String() string {
	if d.engines.Load() > 0 {
		return "nvJPEG, on the hardware decoder"
	}
	return "nvJPEG"
}

// Close must come after the last call has returned. The frames stay valid.
func (d *Decoder) Close() error { return closeAll(d.slots) }
