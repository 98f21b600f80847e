package camera

import (
	"cmp"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/option"
	"github.com/penstock-go/penstock/media/internal/ffmpeg"
)

// An Option adjusts a sink of this package. Each sink lists the options that it takes, and any other is an error.
// An option that has no effect where the sink stands leaves a note in the stats, also in those of Plan. The zero
// Option changes nothing.
type Option option.Of[options]

// encodingOptions are the options of a sink that may have to encode frames.
var encodingOptions = []string{"Codec", "Quality", "Bitrate", "Preset", "Keyframes"}

// options holds the settings of all sinks. A field is zero unless its option was given.
type options struct {
	every, keep time.Duration
	maxSize     int64
	encoding    ffmpeg.Encoding

	before, after time.Duration

	given option.Names // the options that the caller gave
	err   error
}

// collect applies the options of a sink that takes only those named in allowed.
func collect(opts []Option, allowed ...string) *options {
	o := &options{}
	o.given, o.err = option.ApplyOnly(o, opts, allowed...)
	return o
}

// require refuses the options unless ok is true. The first refusal is the one that is reported.
func (o *options) require(ok bool, format string, args ...any) {
	o.err = cmp.Or(o.err, option.Require(ok, format, args...))
}

// Every sets the length of a segment, in the stream's time. A segment ends at the first key frame at or after this
// length. The default for [Record] is one minute.
func Every(length time.Duration) Option {
	return option.New[Option]("Every", option.Positive("every", length), func(o *options) { o.every = length })
}

// Keep makes [Record] delete each of its segments once the segment's end is this old. Without it, age deletes nothing.
func Keep(age time.Duration) Option {
	return option.New[Option]("Keep", option.Positive("keep", age), func(o *options) { o.keep = age })
}

// MaxSize makes [Record] delete its oldest segments while those of all cameras together take more than this many
// bytes. Without it, size deletes nothing.
func MaxSize(bytes int64) Option {
	return option.New[Option]("MaxSize", option.Positive("max_size", bytes), func(o *options) { o.maxSize = bytes })
}

// Codec chooses how a sink encodes frames, where it cannot copy the camera's packets: "h264", "hevc", "vp9", or the
// name of one of ffmpeg's encoders for these, such as "h264_nvenc". The default is H.264.
func Codec(name string) Option {
	return option.New[Option]("Codec", option.Require(name != "", "codec is empty"), func(o *options) {
		o.encoding.Codec = strings.ToLower(name)
		if o.encoding.Codec == "h265" {
			o.encoding.Codec = "hevc"
		}
	})
}

// Quality sets the quality of encoded frames, from 1 to 100. Higher is better, and gives larger files. The default
// is 75.
func Quality(q int) Option {
	return option.New[Option]("Quality", option.Within("quality", q, 1, 100), func(o *options) { o.encoding.Quality = q })
}

// Bitrate sets the mean size of each camera's encoded frames, in bits a second. Together with [Quality], it is the
// most that the encoder may spend on that quality.
func Bitrate(bitsPerSecond int64) Option {
	return option.New[Option]("Bitrate", ffmpeg.CheckBitrate(bitsPerSecond), func(o *options) { o.encoding.Bitrate = bitsPerSecond })
}

// Preset sets how long the encoder works on each frame, from "ultrafast" to "veryslow". A slower one gives smaller
// files. The default is "veryfast".
func Preset(name string) Option {
	err := option.Require(name != "", "preset is empty")
	return option.New[Option]("Preset", err, func(o *options) { o.encoding.Preset = strings.ToLower(name) })
}

// Keyframes makes the encoder write a key frame in each interval of this length. A segment can begin only at a key
// frame.
func Keyframes(every time.Duration) Option {
	err := ffmpeg.CheckKeyInterval(every)
	return option.New[Option]("Keyframes", err, func(o *options) { o.encoding.KeyInterval = every })
}
