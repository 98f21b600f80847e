package gpujpeg

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
)

//go:embed decode.ptx
var decodePTX string

// decoding is a session of a Decoder.
type decoding struct {
	session
	*handle                 // nil until the session has started
	decoder                 *Decoder
	module                  *cuda.Module
	checkScan, arrangePlane *cuda.Function
	args                    cuda.Args
	staging                 pinnedMemory
	scans, scratch          deviceMemory
}

// A picture is a JPEG on its way to a frame.
type picture struct {
	Header
	data        []byte
	orientation int
	layout      frame.Layout

	frame        *frame.Frame
	pix, scratch cuda.Ptr
	err          error // of this picture alone
}

// decodeBatch gives each picture a frame or an error. A picture may be left with both.
func (d *decoding) decodeBatch(batch []*picture) error {
	err := d.run(d.start, func() error { return d.decode(batch) })
	for _, p := range batch {
		if errors.Is(err, errUnsettled) && p.frame != nil {
			p.frame.Retain()
		}
	}
	return err
}

func (d *decoding) start() (err error) {
	if d.handle, err = acquire(d.device); err != nil {
		return err
	}
	d.decoder.engines.Store(int32(d.engines))
	if d.module, err = d.ctx.Load(decodePTX); err != nil {
		return err
	}
	if d.checkScan, err = d.module.Function("check_scan"); err != nil {
		return err
	}
	d.arrangePlane, err = d.module.Function("arrange")
	return err
}

func (d *decoding) decode(batch []*picture) error {
	failed := func(p *picture) bool { return p.err != nil }
	for _, p := range batch {
		p.frame, p.pix, p.err = d.frames.NewFrame(p.layout)
	}
	pictures := slices.DeleteFunc(slices.Clone(batch), failed)
	if len(pictures) == 0 {
		return nil
	}
	if err := d.check(pictures); err != nil {
		return err
	}
	pictures = slices.DeleteFunc(pictures, failed)
	for round := range slices.Chunk(pictures, cmp.Or(d.engines, usualEngines)) {
		if err := d.decodeInTurn(round); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoding) decodeInTurn(round []*picture) error {
	if d.engines > 0 { // otherwise the work is mostly on this core
		_ = d.turns.Acquire(context.Background(), int64(len(round))) // it waits for GPU work, which cannot be cancelled
		defer d.turns.Release(int64(len(round)))
	}
	return d.decodeRound(round)
}

// decodeRound leaves the stream empty, so that another round can have its state and the scratch memory.
func (d *decoding) decodeRound(round []*picture) error {
	size := 0
	for i := range round {
		size += round[i].scratchBytes()
	}
	if err := d.scratch.reserve(d.ctx, size); err != nil {
		return err
	}
	for i, at := 0, d.scratch.ptr; i < len(round); i++ {
		round[i].scratch, at = at, at.Add(round[i].scratchBytes())
	}
	state, err := d.takeState(len(round))
	if err == nil {
		err = d.submit(state, round)
	}
	if err != nil {
		return d.sortOut(round, state, err)
	}
	defer d.putState(len(round), state)
	for i := range round {
		if err == nil && !round[i].direct() {
			err = d.arrange(round[i])
		}
	}
	return cmp.Or(err, d.wait())
}

// sortOut finds the pictures that made a round fail, by trying each alone.
func (d *decoding) sortOut(round []*picture, state uintptr, why error) error {
	if err := d.destroy("nvjpegJpegStateDestroy", state); err != nil {
		return err
	}
	if len(round) == 1 {
		round[0].err = why
		return nil
	}
	for i := range round {
		if err := d.decodeRound(round[i : i+1]); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoding) submit(state uintptr, round []*picture) error {
	n := len(round)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	data, lengths, targets := make([]*byte, n), make([]uint64, n), make([]image, n)
	for i := range round {
		data[i], lengths[i], targets[i] = &round[i].data[0], uint64(len(round[i].data)), round[i].target()
		pinner.Pin(data[i])
	}
	return d.call("nvjpegDecodeBatched", d.ptr, state, uintptr(unsafe.Pointer(&data[0])),
		uintptr(unsafe.Pointer(&lengths[0])), uintptr(unsafe.Pointer(&targets[0])), d.stream.Handle())
}

// destroy destroys objects of the library with the named function. After a fault it leaves them, since nvJPEG
// aborts the process when it cannot free its memory.
func (d *decoding) destroy(function string, objects ...uintptr) (err error) {
	if err = d.stream.Synchronize(); errors.Is(err, cuda.ErrMustRestart) {
		return err
	}
	for _, object := range objects {
		if object != 0 {
			err = cmp.Or(err, d.call(function, object))
		}
	}
	return err
}

func (d *decoding) close() error {
	last := d.handle != nil && d.release(d.device)
	return d.closeWith(func() error {
		err := cmp.Or(d.staging.free(d.ctx), d.scans.free(d.ctx), d.scratch.free(d.ctx), d.module.Close())
		if last {
			for _, states := range d.idle {
				err = cmp.Or(err, d.destroy("nvjpegJpegStateDestroy", states...))
			}
			err = cmp.Or(err, d.destroy("nvjpegDestroy", d.ptr))
		}
		return err
	})
}
