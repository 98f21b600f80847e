package media

import (
	"context"
	"errors"
	"slices"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/colour"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/portable"
	"github.com/penstock-go/penstock/media/internal/still"
)

// A cpuDecoder is a decode stage as far as it works on the CPU.
type cpuDecoder struct {
	*options
	node    *flow.Node
	how     still.Decoder
	srgb    bool // a later op needs sRGB
	sawJPEG func(byTurbo bool)
}

func (o *options) openCPUDecoder(n *flow.Node) *cpuDecoder {
	d := &cpuDecoder{options: o, node: n}
	if o.cpuCodecs {
		portable.Mark(n)
	}
	d.how.Portable = o.portableIn(n)()
	d.sawJPEG = o.countJPEGs(n, "decoded")
	if next := n.SoleReader(); next != nil && next.GPU != nil {
		d.how.Reducible = next.GPU.Hints.Reducible
	}
	d.srgb = slices.ContainsFunc(n.LaterGPUs(), func(gpu *flow.GPU) bool { return gpu.Hints.SRGB })
	return d
}

// alone returns the function of a decode stage that does not use nvJPEG.
func (d *cpuDecoder) alone() func(context.Context, Picture) (*frame.Frame, error) {
	note := d.noteCPU(d.node, "decoded", checkNVJPEG)
	return func(_ context.Context, p Picture) (*frame.Frame, error) {
		if still.Sniff(p.Data) == still.JPEG {
			note()
		}
		return d.decodeOnCPU(p)
	}
}

func (d *cpuDecoder) decodeOnCPU(p Picture) (*frame.Frame, error) {
	f, details, err := d.decodeWith(d.how, p)
	if p.live {
		if omit := useOf(d.node, d.options).decodedLive(d.node, err); omit {
			return nil, flow.ErrOmit
		}
	}
	if err != nil || p.decoded != nil {
		return f, err
	}
	d.noteDetails(p, details)
	switch codec := still.Sniff(p.Data); {
	case codec == still.JPEG:
		d.sawJPEG(details.Turbo)
	case d.how.Portable && (codec == still.HEIC || codec == still.AVIF):
		d.node.Note("library", "HEIC and AVIF are decoded by the system's libheif, so their pixels may differ between machines although codecs is cpu")
	}
	if details.Factor > 1 {
		d.node.Counter("decoded at a reduced size").Add(1)
	}
	if d.srgb {
		defer f.Release()
		return colour.ToSRGB(f), nil
	}
	return f, nil
}

func (d *cpuDecoder) noteDetails(p Picture, details still.Details) {
	for _, note := range details.Notes {
		d.node.Note(note.Key, about(p.Meta, errors.New(note.Text)).Error())
	}
}

func (o *options) decodeWith(how still.Decoder, p Picture) (*frame.Frame, still.Details, error) {
	if p.decoded != nil {
		return p.decoded, still.Details{}, nil
	}
	h, err := p.page.ReadHeader(p.Data, o.maxPixels)
	if err != nil {
		return nil, still.Details{}, about(p.Meta, err)
	}
	f, details, err := how.Decode(p.Data, h)
	if err != nil {
		return nil, details, about(p.Meta, err)
	}
	f.Meta = decodedMeta(p, h.Codec, details)
	if details.Factor > 1 {
		whole, by := f.Layout, float64(details.Factor)
		whole.Width, whole.Height = f.Width*details.Factor, f.Height*details.Factor
		f.Reframe(whole, f.Layout, frame.NewMapping([9]float64{0: by, 4: by, 8: 1}))
	}
	return f, details, nil
}

func decodedMeta(p Picture, codec string, details still.Details) frame.Meta {
	m := p.Meta
	if m.PixelAspect == (frame.Aspect{}) {
		m.PixelAspect = details.PixelAspect
	}
	m.Profile, m.EXIF = "", string(details.EXIF)
	if details.Profile != nil {
		m.Profile = details.Profile.Bytes
	}
	if m.Codec = codec; ofVideo(m) {
		m.Codec = ""
	}
	return m
}
