package nvdec

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/internal/driver"
)

const (
	// maxSurfaces is the most that NVIDIA's decoder takes.
	maxSurfaces = 32
	// spareSurfaces are added to those that a stream needs, so that the parser can go on while shown pictures wait
	// to be converted.
	spareSurfaces = 4
	// outputSurfaces is how many surfaces can be mapped at once. With two, a kernel has finished long before its
	// surface is unmapped.
	outputSurfaces = 2
)

// A Setup describes a decoder's surfaces: their codec, depth, size and number. A decoder without surfaces has the zero
// Setup.
type Setup struct {
	codec         Codec
	bitDepth      int
	width, height int // as the parser gives them
	surfaces      int
}

// serves reports whether the surfaces of s will do where other is needed.
func (s Setup) serves(other Setup) bool {
	other.surfaces = max(other.surfaces, s.surfaces)
	return s == other
}

// Suits reports whether a decoder with this setup is likely to take a format without making new surfaces.
func (s Setup) Suits(f Format) bool {
	const largestBlock = 64
	near := func(a, b int) bool { return max(a-b, b-a) < largestBlock }
	return s.codec == f.Codec && s.bitDepth == f.BitDepth && near(s.width, f.Coded.X) && near(s.height, f.Coded.Y)
}

// rows is the height of the luma plane of a mapped surface, after which the chroma plane starts.
func (s Setup) rows() int { return even(s.height) }

func even(n int) int { return n + n&1 }

// Setup describes the decoder's present surfaces.
func (d *Decoder) Setup() Setup { return d.setup }

// Prepare creates the surfaces before the first packet comes, which takes tens of milliseconds. Call it for a decoder
// that joins others in decoding a file. The decoder must hold no pictures.
func (d *Decoder) Prepare(s Setup) error {
	if d.setup.serves(s) {
		return nil
	}
	if err := d.destroySurfaces(); err != nil {
		return err
	}
	// The whole coded picture is asked for at its own size, so that NVIDIA's code neither crops nor scales.
	width, height := even(s.width), s.rows()
	info := &createInfo{
		codec: uint32(s.codec), chroma: chroma420, extraBits: uint64(s.bitDepth - 8), flags: preferEngines,
		width: uint64(s.width), height: uint64(s.height), surfaces: uint64(s.surfaces),
		displayArea: [4]int16{0, 0, int16(width), int16(height)}, targetWidth: uint64(width), targetHeight: uint64(height),
		outputFormat: outputFormat(s.bitDepth), outputSurfaces: outputSurfaces,
	}
	return d.device.blocking(func() error {
		var handle uintptr
		err := d.device.lib.call(driver.CreateDecoder, uintptr(unsafe.Pointer(&handle)), uintptr(unsafe.Pointer(info)))
		if err == nil {
			d.handle, d.setup, d.decoded = handle, s, make([]picture, s.surfaces)
			lastCreated.Store(time.Now().UnixNano())
		}
		return err
	})
}

var lastCreated atomic.Int64 // in Unix nanoseconds

// LastCreated returns when the process last created a decoder. The driver creates them one at a time, so others
// may be waiting for their turn if that was a moment ago.
func LastCreated() time.Time { return time.Unix(0, lastCreated.Load()) }

func (d *Decoder) destroySurfaces() error {
	handle := d.handle
	if handle == 0 {
		return nil
	}
	d.handle, d.setup, d.decoded, d.warm = 0, Setup{}, nil, false
	return d.device.lib.driver.Gate.Blocking(func() error { return d.device.release(driver.DestroyDecoder, handle) })
}
