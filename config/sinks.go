package config

import (
	"errors"
	"path/filepath"
	"reflect"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/passthrough"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
)

func sinks() []Component {
	const doc = "Writes `x.png`, `x.jpg`, `x.webp` or `x.avif` (one picture), `x.mp4`, `x.mkv`, `x.webm`, `x.mov`, `x.ts`, `x.gif`, `x.y4m` or `x.mjpeg` (a video), " +
		"`x.npy` (an array), `-` (standard output) or a folder. " +
		"In `dir/` each picture is named after its input; a JPEG stays a JPEG and all else becomes PNG. " +
		"`dir/*.png`, `dir/*.jpg`, `dir/*.webp`, `dir/*.avif` and `dir/*.npy` choose the format, and the last makes a file of each batch. The frames of a video become `000001.png` onward. " +
		"The subfolders of a [tree](photos.md) are mirrored, and `dir/*.mp4` writes a video for each video."
	file := define(sinkRole, "file", doc, frames, nil, func(c fileSink, at *site) (piece, error) {
		if isJSONLines(c.Path) {
			return piece{}, errors.New("path names a file of JSON lines; use the sink jsonl for that")
		}
		return piece{sink: anySink(media.Create(c.Path, c.options(at)...))}, nil
	})
	batches := define(sinkRole, "file", doc, wants(reflect.TypeFor[[]*frame.Frame]()), nil, func(c fileSink, at *site) (piece, error) {
		return piece{sink: anySink(media.CreateBatches(c.Path, c.options(at)...))}, nil
	})
	compressed := define(sinkRole, "file", doc, pictures, nil, func(c fileSink, at *site) (piece, error) {
		if !c.takesAnyPicture() {
			return piece{sink: anySink(media.Decode(c.codecLimits.options(at)...).To(media.Create(c.Path, c.options(at)...)))}, nil
		}
		at.warnOfIdle("here, since the pictures are written as they are", "fps", "workers", "memory_mib", "bitrate", "preset", "keyframes")
		sink := media.CreatePictures(c.Path)
		if c.Metadata != "all" {
			sink = passthrough.NotePosition(sink, "metadata: none")
		}
		return piece{sink: anySink(sink)}, nil
	})
	compressed.variants[0].suits = func(c any) bool { return c.(*fileSink).takesAnyPicture() }
	return []Component{
		file.or(batches).or(compressed),
		recordSink(),
		clipsSink(),
		hlsSink(),
		writeSamples(media.CreateSamples[float32]).or(writeSamples(media.CreateSamples[int16])),
		define(sinkRole, "discard", "Counts items and keeps nothing, as for a measurement or a pipeline that is only watched.", nil, nil,
			func(_ struct{}, at *site) (piece, error) { return piece{sink: at.in.Discard()}, nil }),
	}
}

type fileSink struct {
	Path      string       `yaml:",required,short" doc:"What to write. An older file is replaced only once the new one is whole."`
	Quality   int          `min:"1" max:"100" doc:"The quality of JPEG, WebP, AVIF or encoded video; higher is better. Without it, 90, 80, 70 and 75."`
	Metadata  string       `choices:"none,keep,all" doc:"With keep, a picture carries over the date, the camera and the copyright. With all, it carries the position too. Without it, a new picture has none, but one that is written without being decoded keeps all of its metadata, and a note tells of a position."`
	FPS       float64      `default:"25" doc:"The frame rate of a video that is made of stills. To change the rate of a video, use the stage fps."`
	Codec     string       `doc:"h264, hevc, vp9, av1, or the name of any video encoder of the installed ffmpeg, such as h264_nvenc. Without it, vp9 for webm and otherwise h264."`
	Bitrate   *bitrate     `doc:"The mean size of a video in bits a second, such as 800k or 2.5M. Together with quality, it is the upper limit."`
	Preset    string       `doc:"How long the video encoder works on each frame, from ultrafast to veryslow as in x264, or one of the encoder's own presets. Without it, veryfast."`
	Keyframes *keyInterval `doc:"How far apart key frames are: a time such as 2s, or a number of frames. Without it, the encoder decides."`
	Audio     string       `choices:"copy,none" doc:"With copy, a video gets the sound of its source, which must be one file. Without it, none."`
	codecLimits
}

func (c fileSink) options(at *site) []media.Option {
	opts := c.codecLimits.options(at)
	switch c.Metadata {
	case "keep":
		opts = append(opts, media.KeepMetadata())
	case "all":
		opts = append(opts, media.KeepAllMetadata())
	}
	if at.has("fps") {
		opts = append(opts, media.FPS(c.FPS))
	}
	if c.Quality > 0 {
		opts = append(opts, media.Quality(c.Quality))
	}
	if c.Codec != "" {
		opts = append(opts, media.Codec(c.Codec))
	}
	if c.Bitrate != nil {
		opts = append(opts, media.Bitrate(c.Bitrate.perSecond))
	}
	if c.Preset != "" {
		opts = append(opts, media.Preset(c.Preset))
	}
	if c.Keyframes != nil {
		opts = append(opts, c.Keyframes.option)
	}
	if c.Audio == "copy" {
		opts = append(opts, media.CopyAudio())
	}
	return opts
}

// takesAnyPicture reports whether the sink is a folder that asks for no particular encoding. A picture that is
// written as it is has all of its metadata.
func (c fileSink) takesAnyPicture() bool {
	return c.Metadata != "none" && c.Metadata != "keep" && c.Quality == 0 && c.Codec == "" && c.Audio != "copy" && c.Path != "-" && filepath.Ext(c.Path) == ""
}

type samplesSink struct {
	Path string `yaml:",required,short" doc:"What to write."`
}

func writeSamples[T any](create func(string) pipeline.Sink[T]) Component {
	return Sink("samples", "Writes raw samples, in the machine's byte order, to a file, a pipe or `-`.",
		func(c samplesSink) (pipeline.Sink[T], error) { return create(c.Path), nil })
}
