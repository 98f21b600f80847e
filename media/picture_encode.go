package media

import (
	"cmp"
	"context"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/media/internal/still"
)

// A cpuEncoder is an encode stage as far as it works on the CPU.
type cpuEncoder struct {
	*options
	node       *flow.Node
	isPortable func() bool
	sawJPEG    func(byTurbo bool)
}

func (o *options) openCPUEncoder(n *flow.Node) *cpuEncoder {
	return &cpuEncoder{o, n, o.portableIn(n), o.countJPEGs(n, "encoded")}
}

// alone returns the function of an encode stage that does not use a GPU.
func (e *cpuEncoder) alone() func(context.Context, *frame.Frame) (Picture, error) {
	note := e.noteCPU(e.node, "encoded", func() error { return nil }) // Encoding needs only the driver.
	return func(_ context.Context, f *frame.Frame) (Picture, error) {
		p, err := e.encodeOnCPU(f)
		if p.Codec == still.JPEG {
			note()
		}
		return p, err
	}
}

func (e *cpuEncoder) encodeOnCPU(f *frame.Frame) (Picture, error) {
	p, err := e.encode(f, e.isPortable())
	switch {
	case p.Codec == still.JPEG:
		e.sawJPEG(!e.isPortable() && still.TurboEncodes(f.Layout))
	case e.isPortable() && (p.Codec == still.WebP || p.Codec == still.AVIF):
		e.node.Note("library", "WebP and AVIF are encoded by the system's libraries, so their bytes may differ between machines although codecs is cpu")
	}
	return p, err
}

func (o *options) encode(f *frame.Frame, portable bool) (Picture, error) {
	if err := f.Check(); err != nil {
		return Picture{}, err
	}
	how := o.encoderFor(f.Codec)
	how.Portable = portable
	data, err := how.Encode(f)
	if err != nil {
		return Picture{}, about(f.Meta, err)
	}
	return encodedPicture(data, how.Codec, f.Meta), nil
}

// encodedPicture leaves the profile and the metadata to the bytes, which hold as much of them as is to be kept.
func encodedPicture(data []byte, codec string, m frame.Meta) Picture {
	m.Codec, m.Profile, m.EXIF = codec, "", ""
	return Picture{Data: data, Meta: m}
}

// encoderFor returns how a frame is written that came from a picture in the given codec.
func (o *options) encoderFor(input string) still.Encoder {
	return still.Encoder{Codec: o.codecFor(input), Quality: o.quality, Metadata: o.metadata, SRGB: o.srgb}
}

// codecFor returns the codec in which a frame is written that came from one in the given codec.
func (o *options) codecFor(input string) string {
	if input != still.JPEG {
		input = still.PNG
	}
	return cmp.Or(o.codec, input)
}
