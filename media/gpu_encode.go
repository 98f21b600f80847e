package media

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
	"github.com/penstock-go/penstock/media/internal/still"
)

// A gpuEncoder is an encode stage that takes device frames. It copies back only those that the GPU cannot encode.
type gpuEncoder struct {
	*gpuCodec
	cpu *cpuEncoder
	gpu *gpujpeg.Encoder
}

// openGPUEncoder returns nil if the stage is to use only the CPU. It then gets only host frames.
func openGPUEncoder(cpu *cpuEncoder) *gpuEncoder {
	o, n := cpu.options, cpu.node
	how := o.encoderFor(still.JPEG)
	if how.Codec != still.JPEG || cpu.isPortable() {
		return nil
	}
	config, ok := gpuJPEGConfig(n.PreviousGPU())
	if !ok || !n.TakeDeviceItems() {
		return nil
	}
	encoder := gpujpeg.NewEncoder(config, how.UsedQuality())
	return &gpuEncoder{newGPUCodec(o, n, "encoded", encoder.Close), cpu, encoder}
}

func (e *gpuEncoder) encode(_ context.Context, f *frame.Frame) (Picture, error) {
	if !devmem.OnDevice(f) {
		if err := f.Check(); err != nil {
			return Picture{}, err
		}
	}
	how := e.cpu.encoderFor(f.Codec)
	if how.Codec != still.JPEG || e.cpu.isPortable() || how.Converts(f.Layout, f.Profile) {
		return e.fallBack(f)
	}
	if !gpujpeg.Takes(f.Layout) {
		p, err := e.fallBack(f)
		if err == nil {
			e.node.CountNote("codec", "JPEGs on the CPU", func(count int64) string {
				return fmt.Sprintf("%s encoded on the CPU: the GPU's encoder does not take frames such as %v", plural(count, "JPEG"), f.Layout)
			})
		}
		return p, err
	}
	data, err := e.gpu.Encode(e.node.Context(), f)
	switch {
	case errors.Is(err, gpujpeg.ErrRefused):
		e.noteRefusal(f.Meta, err)
		return e.fallBack(f)
	case err != nil:
		return Picture{}, gpuFailure(err)
	}
	if e.count() {
		e.noteUsed("on the GPU")
	}
	if !devmem.OnDevice(f) {
		e.node.Counter(devmem.CopiedIn).Add(1)
	}
	return encodedPicture(how.Complete(data, f), still.JPEG, f.Meta), nil
}

// fallBack encodes on the CPU.
func (e *gpuEncoder) fallBack(f *frame.Frame) (p Picture, err error) {
	err = e.onCPU(func() error {
		host := f
		if devmem.OnDevice(f) {
			if host, err = devmem.Download(f); err != nil {
				return gpuFailure(err)
			}
			defer host.Release()
			e.node.Counter(devmem.CopiedBack).Add(1)
		}
		p, err = e.cpu.encodeOnCPU(host)
		return err
	})
	return p, err
}
