package media

import (
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/option"
	"github.com/penstock-go/penstock/media/internal/ffmpeg"
)

// Codec sets the codec with which [Create] encodes a video. The name is "h264", "hevc", "vp9", "av1", or the
// name of any video encoder of the installed ffmpeg, such as "h264_nvenc". The default is VP9 for a .webm file,
// and H.264 for other containers.
//
// If the container cannot hold the codec, or ffmpeg cannot start it, the run fails before any frame is read.
func Codec(name string) Option {
	return option.New[Option]("Codec", option.Require(name != "", "codec is empty"), func(o *options) {
		o.encoding.Codec = strings.ToLower(name)
		if o.encoding.Codec == "h265" {
			o.encoding.Codec = "hevc"
		}
	})
}

// Bitrate sets the average bitrate of the video that [Create] writes, in bits a second. If [Quality] is also
// given, it is the highest bitrate that the encoder may use to reach that quality.
func Bitrate(bitsPerSecond int64) Option {
	return option.New[Option]("Bitrate", ffmpeg.CheckBitrate(bitsPerSecond), func(o *options) { o.encoding.Bitrate = bitsPerSecond })
}

// Preset sets how much time the video encoder of [Create] spends on each frame. A slower preset gives a smaller
// file. The default is "veryfast".
//
// These names work with every codec: ultrafast, superfast, veryfast, faster, fast, medium, slow, slower and
// veryslow. An encoder also accepts its own presets, such as NVENC's "p4".
func Preset(name string) Option {
	err := option.Require(name != "", "preset is empty")
	return option.New[Option]("Preset", err, func(o *options) { o.encoding.Preset = strings.ToLower(name) })
}

// Keyframes makes [Create] write a key frame in each interval of this length. A player can start only at a key
// frame. Without this option or [KeyframesByCount], the encoder decides.
func Keyframes(every time.Duration) Option {
	err := ffmpeg.CheckKeyInterval(every)
	return option.New[Option]("Keyframes", err, func(o *options) { o.encoding.KeyInterval, o.encoding.KeyFrames = every, 0 })
}

// KeyframesByCount is like [Keyframes], but the interval is a number of frames.
func KeyframesByCount(frames int) Option {
	err := option.Require(frames >= 1 && frames <= 1e6, "keyframes must be from 1 to 1000000 frames, got %d", frames)
	return option.New[Option]("Keyframes", err, func(o *options) { o.encoding.KeyInterval, o.encoding.KeyFrames = 0, frames })
}

// CopyAudio makes [Create] add the source's sound to the video, from the first frame that is written to the
// last. The sound is encoded again only if the container cannot hold it as it is.
//
// The frames must come from a single [Open] of a file, and must keep their Meta. The output must be a file too,
// because the sound is added after the video is complete. Anything else is an error. If the source has no
// sound, the sink only writes a note in its stats.
func CopyAudio() Option {
	return option.New[Option]("CopyAudio", nil, func(o *options) { o.copyAudio = true })
}
