package gpustage

import (
	"cmp"
	"slices"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/gpucodec"
)

var _ gpucodec.Stage = description{}

// Decoding returns the step that starts with the decoder, or nil if the decoder would not get a GPU.
func (d description) Decoding(decoder gpucodec.Decoder) *flow.Step {
	if d.program.key != nil || !d.program.suits(d.program.segments[0].from, decoder) {
		return nil
	}
	p := d.program.clone()
	p.decoder, p.segments[0].from, d.inlet = decoder, port{kind: picture}, openInlet[gpucodec.Picture]
	d.program = p
	return d.step()
}

// pair moves the encoder that next offers into this stage.
func (d description) pair(next *flow.Step) (this, other *flow.Step) {
	offer, ok := next.Payload.(gpucodec.Offer)
	if !ok || !d.program.suits(d.program.segments[0].to, offer.Encoder) {
		return nil, nil
	}
	p := d.program.clone()
	p.encoder, p.segments[0].to, d.outlet = offer.Encoder, port{kind: picture}, openOutlet[gpucodec.Picture]
	d.program = p
	return d.step(), offer.Rest
}

func (p *program) clone() *program {
	other := *p
	other.segments = slices.Clone(p.segments)
	return &other
}

// suits reports whether the codec would run on a GPU at one end of the program. What was told to use the CPU
// never gets as far as the driver.
func (p *program) suits(end port, codec gpucodec.Codec) bool {
	if p.target == CPU || p.cpuCodecs || p.fields || p.transport != Streams || end.kind != framePointer {
		return false
	}
	_, err := cuda.Devices()
	return err == nil && codec.Missing() == nil
}

// slotCount gives a stage with a decoder more slots, since each of its jobs spends much of its time on the host.
func (p *program) slotCount() int {
	if p.decoder != nil {
		return cmp.Or(p.slots, 2*defaultSlots)
	}
	return cmp.Or(p.slots, defaultSlots)
}

// codecMemory returns the limit on the bytes of the stage's pictures, or 0 for none.
func (p *program) codecMemory() int {
	switch {
	case p.decoder != nil:
		return p.decoder.Memory()
	case p.encoder != nil:
		return p.encoder.Memory()
	}
	return 0
}

// codecLimits returns how many pictures and bytes a job may have, so that every slot gets its share.
func (e *engine) codecLimits() (items, bytes int) {
	if e.decoder == nil {
		return 1, 0 // encoding gains nothing from a batch, and video would only grow stale in one
	}
	return e.decoder.Batch(), min(codecBytes, e.codecMemory()/e.lanes)
}

// awaitMemory waits, with the lock held, until the codec's limit has room for size more bytes, and counts
// them. A picture that is past the limit by itself goes through alone.
func (e *engine) awaitMemory(size int) {
	for limit := e.codecMemory(); limit > 0 && e.held > 0 && size > limit-e.held && !e.stopped.Load(); {
		if e.open != nil && len(e.order) == 1 { // while others hold memory it can still fill, and odd sizes are slow
			e.seal()
			e.pump() // which lets go of the lock, so look again
		} else {
			e.room.Wait()
		}
	}
	e.held += size
}
