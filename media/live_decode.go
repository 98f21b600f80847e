package media

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/nvidia/nvdec"
	"github.com/penstock-go/penstock/media/internal/demux"
	"github.com/penstock-go/penstock/media/internal/tap"
)

// This file decodes the packets of a live connection. A decoder that fails is replaced at a later key frame,
// and the connection goes on.

const (
	// minDecodeTime is how long a decoder may always take for a frame. That allows for starting it on a busy machine.
	minDecodeTime = 5 * time.Second
	// decoderBackoff is the least time between the starts of a decoder that has failed and of the next one.
	decoderBackoff = time.Second
	// The frame rate is measured from so many packets, or from those that come within this time.
	ratePackets, rateTime = 10, 500 * time.Millisecond
)

// A packetDecoder turns the packets of one connection into frames.
type packetDecoder struct {
	*remote
	queue  *tap.Queue
	rate   frame.Rate
	ahead  []tap.Packet  // taken from the queue, and to be read before it
	retry  time.Time     // key frames that came before this are passed over
	stalls int           // how many decoders in a row have been ended for giving no frame
	due    time.Duration // the least Time of the next frame
	came   time.Time     // the Captured of the latest frame
}

// run returns io.EOF when the queue has ended, or an error after which the connection is of no use.
func (d *packetDecoder) run(ctx context.Context) error {
	for {
		first, err := d.nextKey(ctx)
		if err != nil {
			return err
		}
		d.ahead = slices.Insert(d.ahead, 0, first)
		if d.rate.Num == 0 {
			d.measureRate(ctx)
		}
		begun := time.Now()
		switch err := d.decode(ctx, first.Format); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, io.EOF):
		case errors.Is(err, demux.ErrUnsupported): // The GPU has given up, and ffmpeg is next.
		default:
			d.retry = begun.Add(decoderBackoff)
			if err := d.undecodable(err); err != nil {
				return err
			}
		}
	}
}

// nextQueued returns the next packet of the connection, whether or not it can be decoded.
func (d *packetDecoder) nextQueued(ctx context.Context) (tap.Packet, error) {
	if len(d.ahead) == 0 {
		return d.queue.Next(ctx)
	}
	p := d.ahead[0]
	d.ahead = slices.Delete(d.ahead, 0, 1)
	return p, nil
}

// nextKey waits for a key frame at which to start a decoder.
func (d *packetDecoder) nextKey(ctx context.Context) (tap.Packet, error) {
	for {
		p, err := d.nextQueued(ctx)
		wanted := d.publisher.demand.Now()
		if err != nil || wanted && p.Key && !p.Captured.Before(d.retry) {
			return p, err
		}
		if wanted {
			d.feed.countDropped()
		}
	}
}

func (d *packetDecoder) measureRate(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, rateTime)
	defer cancel()
	for len(d.ahead) < ratePackets {
		p, err := d.queue.Next(ctx)
		if err != nil {
			break
		}
		d.ahead = append(d.ahead, p)
	}
	var times []time.Duration
	for _, p := range d.ahead {
		times = append(times, p.Time)
	}
	d.rate = demux.RateOf(times)
}

// decode gives the frames of one decoder. It returns io.EOF if the packets ended, and another error if the
// decoder failed.
func (d *packetDecoder) decode(ctx context.Context, format *tap.Format) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// The limit grows, because restarting decoders on a machine that is too busy to start one would only keep
	// it busy.
	limit := max(d.silence, minDecodeTime<<min(d.stalls, 3))
	if d.rate.Num > 0 {
		limit += timeOf(4, d.rate) // Reordering holds frames back.
	}
	stuck := fmt.Errorf("its %s has given no frame for %v", format.Video, limit.Round(time.Second))
	watchdog := watchDecoder(limit, nvdec.LastCreated, func() { stop(stuck) })
	defer watchdog.stop()
	defer func() {
		if errors.Is(context.Cause(ctx), stuck) {
			err = stuck
			d.stalls++
		}
	}()
	in := &packetInput{packetDecoder: d, format: format, progress: watchdog.reset}
	c, err := in.open(ctx)
	if err != nil {
		return err
	}
	if c.close != nil {
		defer c.close()
	}
	for {
		p, err := c.next()
		if err != nil {
			return err
		}
		// After lost packets, or a jump in time among B-frames, a decoder can give a frame that is earlier than its last.
		if p.Time < d.due {
			d.feed.Release(p)
			d.feed.countDropped()
			continue
		}
		d.due, d.stalls = p.Time+1, 0
		// B-frames come after the frame that follows them, but Captured must not go back.
		if came := cmp.Or(p.Captured, in.arrivals.take(p.Time)); came.After(d.came) {
			d.came = came
		}
		p.Captured = d.came
		watchdog.stop() // A wait for the pipeline is not the decoder's fault.
		if p.Rate = cmp.Or(d.rate, p.Rate); p.Rate.Num > 0 {
			p.Duration = timeOf(1, p.Rate)
		}
		if err := d.giveLive(ctx, p, cmp.Or(p.Duration, maxRoomWait)); err != nil {
			return err
		}
		watchdog.reset()
	}
}
