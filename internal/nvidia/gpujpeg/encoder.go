package gpujpeg

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
)

// encoderSlots is enough to keep up with a decoder.
const encoderSlots = 4

// An Encoder writes baseline JPEG, in 4:2:0 or gray. It is safe for concurrent use, and must be closed.
type Encoder struct {
	config     Config
	slots      []*slots[*encoding]
	hostFrames atomic.Uint32 // counts them, so that the devices take them in turn
}

// NewEncoder does not touch a GPU yet. The quality is from 1 to 100.
func NewEncoder(c Config, quality int) *Encoder {
	c.Slots = cmp.Or(c.Slots, encoderSlots)
	return &Encoder{config: c, slots: newSlots(c, func(s session) *encoding { return &encoding{session: s, quality: quality} })}
}

// Takes reports whether the encoder can read frames of this layout as they are.
func Takes(l frame.Layout) bool {
	kind, known := sourceKinds[l.Format]
	if kind == fromYUV420 || kind == fromYUV444 {
		known = l.Matrix == frame.BT601 && l.Range == frame.Full
	}
	return known && min(l.Width, l.Height) >= leastSide && max(l.Width, l.Height) <= mostSide
}

// Calls returns how many calls at once keep every session busy, with one more ready.
func (e *Encoder) Calls() int { return len(e.slots)*e.config.Slots + 1 }

// Encode only borrows the frame, which must be valid and have a layout that [Takes] accepts. A device frame is
// encoded where it lies, and a host frame is first copied to a device.
//
// The error matches [ErrRefused] if the frame is one for the CPU.
func (e *Encoder) Encode(ctx context.Context, f *frame.Frame) (data []byte, err error) {
	_, device := devmem.Locate(f)
	rank := slices.Index(e.config.Devices, device)
	switch {
	case device < 0:
		rank = int(e.hostFrames.Add(1) % uint32(len(e.slots)))
	case rank < 0:
		return nil, refusal("it lies on another GPU")
	}
	err = e.slots[rank].use(ctx, func(s *encoding) error {
		data, err = s.encodeFrame(f)
		return err
	})
	return data, err
}

// Close must come after the last call has returned.
func (e *Encoder) Close() error { return closeAll(e.slots) }
