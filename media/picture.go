package media

import (
	"context"
	"fmt"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/aspect"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/media/internal/limit"
	"github.com/penstock-go/penstock/media/internal/planes"
	"github.com/penstock-go/penstock/media/internal/still"
	"github.com/penstock-go/penstock/pipeline"
)

// Picture is a still as a file holds it. Data is all that [Decode] needs, and is never changed.
type Picture struct {
	Data []byte
	frame.Meta

	// Only within Open, which cannot know before the run whether its input needs decoding:
	decoded *frame.Frame // in the place of Data
	page    still.Page   // which picture of Data it is
	live    bool         // from a stream in which a damaged frame is no reason to stop
}

// The errors of a picture itself, as errors.Is finds them. An HTTP service answers them with 400 and 413.
var (
	// ErrBadPicture says that bytes are not a picture, are damaged, or use a feature that is not supported.
	ErrBadPicture = still.ErrBad
	// ErrTooLarge says that a picture is past [MaxPixels].
	ErrTooLarge = limit.ErrTooLarge
)

// Decode turns PNG, JPEG, WebP, HEIC, AVIF, BMP, TIFF and GIF into upright frames of 8 bits, by content and not by
// name. JPEG and lossy WebP stay YUV; others become Gray, RGB, or RGBA if something shows through. Of an animation or
// a TIFF of several pages it gives the first. Meta is kept, with Codec, Profile and EXIF set. It takes [MaxPixels],
// [Memory], [Workers] and [CPUCodecs].
//
// HEIC and AVIF need the system's libheif. JPEG is decoded by libturbojpeg where that is installed, and at a reduced
// size if nothing but a resize sees the frames.
//
// If a GPU stage is the next to read the frames, plain JPEGs are decoded on its GPU where nvJPEG is installed,
// and stay there. gpustage.Codecs(gpustage.CPU) keeps to Go's own JPEG codec. [Encode] does the same.
func Decode(opts ...Option) pipeline.Stage[Picture, *frame.Frame] {
	return pipeline.Stage[Picture, *frame.Frame](decodeStage(collect(opts, decoding...)))
}

// DecodePicture does to one picture what [Decode] does, on the calling goroutine. The caller may Release
// the frame. It takes the options of both [Decode] and [Encode], so that one list serves a round trip.
func DecodePicture(p Picture, opts ...Option) (*frame.Frame, error) {
	o := collect(opts, coding...)
	if o.err != nil {
		return nil, o.err
	}
	f, _, err := o.decodeWith(still.Decoder{Portable: o.cpuCodecs}, p)
	return f, err
}

func decodeStage(o *options) flow.Stage[Picture, *frame.Frame] {
	step := o.codecStep("decode")
	step.Download = devmem.DownloadBefore
	return flow.NewStage(step, func(n *flow.Node, out flow.Out[*frame.Frame]) (flow.In[Picture], error) {
		cpu := o.openCPUDecoder(n)
		parallel, decode := o.decoders(), cpu.alone()
		if d := openGPUDecoder(cpu); d != nil {
			parallel, decode = d.parallel(), d.decode
		}
		start := func() flow.In[Picture] { return flow.Map(n, parallel, decode, out) }
		if !o.decodes() {
			return start(), nil
		}
		return bypassForVideo(start, out), nil
	})
}

// bypassForVideo passes on frames that are decoded already, so that video pays for no hop to a worker. It starts the
// workers only for the first picture that needs them. On a cancel they end the stream by themselves, and that must not
// happen while a frame is going past them.
func bypassForVideo(start func() flow.In[Picture], out flow.Out[*frame.Frame]) flow.In[Picture] {
	workers := flow.In[Picture]{End: out.End}
	return flow.In[Picture]{
		Push: func(p Picture, t *flow.Ticket) {
			if workers.Push == nil && p.decoded != nil {
				out.Push(p.decoded, t)
				return
			}
			if workers.Push == nil {
				workers = start()
			}
			workers.Push(p, t)
		},
		End: func() { workers.End() },
	}
}

func (o *options) decoders() flow.Parallel[Picture] {
	return flow.Parallel[Picture]{Workers: o.workers, Capacity: 2 * o.workers, MaxWeight: o.memory, Weight: o.decodedBytes}
}

func (o *options) codecStep(kind string) flow.Step {
	step := o.step(kind)
	step.Fallible, step.Retries = true, true
	return step
}

func (o *options) decodedBytes(p Picture) (bytes int64) {
	if h, err := p.page.ReadHeader(p.Data, o.maxPixels); err == nil {
		bytes = 4 * int64(h.Width) * int64(h.Height)
	}
	if p.live {
		return max(bytes, o.memory/2) // what waits here can no longer be dropped for something newer
	}
	return bytes + int64(len(p.Data))
}

// Encode turns frames into pictures: JPEG for what came from one and PNG for all else, unless told [JPEG], [PNG],
// [WebP] or [AVIF]. JPEG goes over white, and the others keep alpha. A frame's colour profile goes into the picture.
// Meta is kept, with Codec set, and with Profile and EXIF empty. It also takes [Quality], [KeepMetadata],
// [KeepAllMetadata], [Memory], [Workers] and [CPUCodecs].
func Encode(opts ...Option) pipeline.Stage[*frame.Frame, Picture] {
	return pipeline.Stage[*frame.Frame, Picture](encodeStage(collect(opts, encoding...)))
}

// EncodeFrame does to one frame what [Encode] does, on the calling goroutine. It only borrows the frame.
// It takes the options of [DecodePicture].
func EncodeFrame(f *frame.Frame, opts ...Option) (Picture, error) {
	o := collect(opts, coding...)
	if o.err != nil {
		return Picture{}, o.err
	}
	return o.encode(f, o.cpuCodecs)
}

func encodeStage(o *options) flow.Stage[*frame.Frame, Picture] {
	return flow.NewStage(o.codecStep("encode"), func(n *flow.Node, out flow.Out[Picture]) (flow.In[*frame.Frame], error) {
		if err := still.CheckEncoder(o.codec); err != nil {
			return flow.In[*frame.Frame]{}, err
		}
		cpu := o.openCPUEncoder(n)
		workers, encode := o.workers, cpu.alone()
		if e := openGPUEncoder(cpu); e != nil {
			workers, encode = max(workers, e.gpu.Calls()), e.encode
		}
		parallel := flow.Parallel[*frame.Frame]{Workers: workers, Capacity: 2 * workers, MaxWeight: o.memory, Weight: frameBytes}
		watch := o.watchStills(n)
		return flow.Map(n, parallel, func(ctx context.Context, f *frame.Frame) (Picture, error) {
			noteLostAspect(n, f)
			p, err := encode(ctx, f)
			if err == nil {
				watch.saw(p)
			}
			return p, err
		}, out), nil
	})
}

// noteLostAspect is for a frame that goes into a still, which does not keep the shape of its pixels.
func noteLostAspect(n *flow.Node, f *frame.Frame) {
	if f == nil || !planes.Stretched(f.PixelAspect.Width, f.PixelAspect.Height) {
		return
	}
	a := f.PixelAspect
	n.Note("aspect", fmt.Sprintf("the output cannot say that its pixels have the shape %d:%d, so it looks distorted: "+
		"resize it to %.0fx%d for square pixels", a.Width, a.Height, max(1, float64(f.Width)*aspect.Ratio(a)), f.Height))
}

func frameBytes(f *frame.Frame) int64 {
	switch {
	case f == nil:
		return 0
	case devmem.OnDevice(f):
		return int64(f.Size())
	}
	return int64(len(f.Pix))
}

// ofVideo tells a frame of a video from a still, which need not have a name.
func ofVideo(m frame.Meta) bool {
	return m.Name == "" && (m.Rate != frame.Rate{} || !m.Captured.IsZero())
}

// HasPosition reports whether the EXIF in the picture's bytes says where it was taken. It decodes no pixels.
func (p Picture) HasPosition() bool { return still.HasPosition(p.Data) }
