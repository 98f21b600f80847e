package config

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/config/internal/tree"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
)

func sources() []Component {
	const doc = "Reads a picture, a video, a folder or glob of pictures, a [tree](photos.md) such as `photos/**`, a URL, a camera such as /dev/video0, or `-` for standard input. " +
		"Cameras and network streams are live: they reconnect, and drop old frames rather than fall behind."
	file := define(sourceRole, "file", doc, nil, frames, func(c fileSource, at *site) (piece, error) {
		if isJSONLines(c.Path) {
			return piece{}, errors.New("path names a file of JSON lines; use the source jsonl for that")
		}
		resume, err := c.resuming(at)
		opts := slices.Concat(c.options(at), c.codecLimits.options(at), at.gpu.decoding(), resume)
		return piece{source: anyStream(media.Open(c.input(at), opts...))}, err
	})
	compressed := define(sourceRole, "file", doc, nil, pictures, func(c fileSource, at *site) (piece, error) {
		at.warnOfIdle("here, since the pictures are passed on without being decoded", "workers", "memory_mib")
		resume, err := c.resuming(at)
		return piece{source: anyStream(media.OpenPictures(c.Path, append(c.options(at), resume...)...))}, err
	})
	compressed.variants[0].suits = func(c any) bool { return holdsPictures(c.(*fileSource).Path) }
	return []Component{
		file.or(compressed),
		camerasSource(),
		sourceOf(frames, "pattern", "Draws a moving scene, the same on every machine.", pattern),
		define(sourceRole, "samples", "Reads raw samples, in the machine's byte order, from a file, a pipe or `-`.", nil, nil, readSamples).
			described("", "float32 or int16 samples"),
		define(sourceRole, "merge", "Passes on the items of several sources as they come, each source's in order.", nil, nil, merge).
			described("", "what its sources give"),
	}
}

// decoding returns the options with which a source follows the settings. The file may have no op for it to follow.
func (g gpuSettings) decoding() []media.Option {
	switch {
	case g.Codecs == "cpu":
		return []media.Option{media.CPUCodecs()}
	case g.Device == gpustage.CPU:
		return []media.Option{media.NoGPU()}
	}
	return nil
}

type fileSource struct {
	Path      string        `yaml:",required,short" doc:"What to read. A path that exists is never a glob or a URL."`
	Start     time.Duration `doc:"Leave out a video's frames before this time."`
	End       time.Duration `doc:"Leave out a video's frames from this time on."`
	FPS       float64       `default:"25" doc:"The frame rate of an MJPEG file, which has none of its own."`
	MaxPixels int           `default:"256000000" min:"1" doc:"A picture with more pixels is refused by its header."`
	Silence   time.Duration `default:"5s" doc:"How long a live source may send nothing before it is reconnected."`
	Patience  time.Duration `default:"10s" doc:"How long to try a live source that has never given a frame. 0 means for ever."`
	Realtime  bool          `default:"false" doc:"Play a video at its own pace, like a camera, and drop frames if the pipeline is slower."`
	Transport string        `default:"tcp" choices:"tcp,udp" doc:"How an RTSP camera sends its packets."`
	TLS       tlsSettings   `doc:"For a URL whose server has a private authority, or wants a client certificate."`

	Resume bool `default:"false" doc:"Leave out the files of a folder or a tree that are done and up to date, as --resume does."`

	Deinterlace bool `default:"true" doc:"Deinterlace the frames of a video that are marked as interlaced. The number of frames stays the same."`
	ToneMap     bool `default:"true" doc:"Convert video in HLG, PQ or BT.2020 to BT.709. Without that, it looks washed out."`
	codecLimits
}

type tlsSettings struct {
	CA       string `doc:"A file with the authorities to trust, in the place of the system's."`
	Cert     string `doc:"A file with the client's certificate."`
	Key      string `doc:"A file with its key."`
	Insecure bool   `default:"false" doc:"Accept any certificate. Anyone on the network can then pose as the server."`
}

func (c tlsSettings) options() (opts []media.Option) {
	if c.CA != "" {
		opts = append(opts, media.RootCAs(c.CA))
	}
	if c.Cert != "" || c.Key != "" {
		opts = append(opts, media.ClientCert(c.Cert, c.Key))
	}
	if c.Insecure {
		opts = append(opts, media.InsecureTLS())
	}
	return opts
}

type codecLimits struct {
	Workers   int   `min:"1" doc:"How many pictures are worked on at once. Without it, one for each core."`
	MemoryMiB int64 `yaml:"memory_mib" default:"512" min:"1" max:"1048576" doc:"The limit on the decoded pictures that are being worked on, in MiB."`
}

func (c codecLimits) options(at *site) (opts []media.Option) {
	if at.has("memory_mib") {
		opts = append(opts, media.Memory(c.MemoryMiB<<20))
	}
	if c.Workers > 0 {
		opts = append(opts, media.Workers(c.Workers))
	}
	return opts
}

func (c fileSource) options(at *site) []media.Option {
	opts := []media.Option{media.Start(c.Start), media.End(c.End), media.MaxPixels(c.MaxPixels)}
	// A default is not passed on, because media notes an option that has no effect on its input.
	if at.has("fps") {
		opts = append(opts, media.FPS(c.FPS))
	}
	if at.has("silence") {
		opts = append(opts, media.Silence(c.Silence))
	}
	if at.has("patience") {
		opts = append(opts, media.Patience(c.Patience))
	}
	if at.has("deinterlace") {
		opts = append(opts, media.Deinterlace(c.Deinterlace))
	}
	if at.has("tone_map") {
		opts = append(opts, media.ToneMap(c.ToneMap))
	}
	if c.Realtime {
		opts = append(opts, media.Realtime())
	}
	if c.Transport == "udp" {
		opts = append(opts, media.UDP())
	}
	if at.options.keepGoing && mayBeFolder(c.Path) {
		opts = append(opts, media.KeepGoing())
	}
	return append(opts, c.TLS.options()...)
}

// mayBeFolder reports whether a path may stand for several files when the run starts.
func mayBeFolder(path string) bool {
	if info, err := os.Stat(path); err == nil {
		return info.IsDir()
	}
	return path != "-" && (!strings.Contains(path, "://") || strings.HasPrefix(path, "file://"))
}

// holdsPictures has to go by the name, since nothing is opened yet. When in doubt it says no, because
// frames can be made of anything.
func holdsPictures(path string) bool {
	info, err := os.Stat(path)
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case err == nil && info.IsDir():
		return true
	case err != nil && strings.Contains(path, "://"):
		return false
	case err != nil && ext == "":
		return true // a glob, or a folder that is yet to be made
	default:
		return slices.Contains([]string{".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".mjpeg", ".mjpg"}, ext)
	}
}

type patternSource struct {
	Width    int     `default:"640" min:"1" doc:"In pixels."`
	Height   int     `default:"360" min:"1" doc:"In pixels."`
	Frames   int     `default:"0" min:"0" doc:"How many frames it gives. With 0 it never ends."`
	FPS      float64 `default:"30" doc:"The frame rate that the frames are marked with."`
	Realtime bool    `default:"false" doc:"Give frames at that rate, like a camera, rather than as fast as they are taken."`
}

func pattern(c patternSource) (pipeline.Stream[*frame.Frame], error) {
	var opts []media.Option
	if c.Realtime {
		opts = append(opts, media.Realtime())
	}
	return media.Pattern(c.Width, c.Height, c.Frames, c.FPS, opts...), nil
}

type samplesSource struct {
	Path string `yaml:",required,short" doc:"What to read."`
	Type string `default:"float32" choices:"float32,int16" doc:"The type of a sample."`
	Size int    `default:"65536" min:"1" doc:"How many samples make an item. The last may have fewer."`
}

func readSamples(c samplesSource, _ *site) (piece, error) {
	if c.Type == "int16" {
		return piece{source: anyStream(media.OpenSamples[int16](c.Path, c.Size)), out: shorts}, nil
	}
	return piece{source: anyStream(media.OpenSamples[float32](c.Path, c.Size)), out: floats}, nil
}

type mergeSource struct {
	Sources []*tree.Node `yaml:",required,short" ref:"source" doc:"Sources that give the same type of item."`
}

func merge(c mergeSource, at *site) (piece, error) {
	if len(c.Sources) == 0 {
		return piece{}, errors.New("sources is empty")
	}
	var streams []anyStream
	var out *kind
	before := len(*at.report)
	for _, e := range at.entries(sourceRole, c.Sources) {
		p := at.source(e, []*kind{cmp.Or(out, frames)})
		if out = cmp.Or(out, p.out); p.out != nil && !p.out.is(out) {
			at.report.Add(e.at, "%s gives %v, but the sources before it give %v", e.name, p.out, out)
		}
		streams = append(streams, p.source)
	}
	if out == nil || len(*at.report) > before {
		return piece{out: out}, errReported
	}
	return piece{source: out.Merge(streams), out: out}, nil
}
