package ffmpeg

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/option"
)

// Encoding is how the user wants a video to be encoded. A field that is zero was not set.
type Encoding struct {
	Muxer       *Muxer
	Codec       string // a key of encodersOf, or the name of an encoder
	Quality     int    // from 1 to 100
	Bitrate     int64  // in bits a second
	Preset      string
	KeyFrames   int           // from one key frame to the next
	KeyInterval time.Duration // the same as a time
}

// CheckBitrate returns an error unless an Encoding may have that Bitrate.
func CheckBitrate(bitsPerSecond int64) error {
	return option.Require(bitsPerSecond >= 1000 && bitsPerSecond <= 2e9,
		"bitrate must be from 1000 to 2000000000 bits a second (1k to 2000M), got %d", bitsPerSecond)
}

// CheckKeyInterval returns an error unless an Encoding may have that KeyInterval.
func CheckKeyInterval(every time.Duration) error {
	return option.Require(every >= time.Millisecond, "keyframes must be at least 1ms, got %v", every)
}

// plainWord matches text that ffmpeg can take neither for an option nor for a list.
var plainWord = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]*$`)

// candidates returns the encoders that may be used, the preferred one first.
func (e Encoding) candidates() []string {
	switch {
	case e.Codec == "":
		return e.Muxer.usual
	case encodersOf[e.Codec] != nil:
		return encodersOf[e.Codec]
	}
	return []string{e.Codec}
}

// Review finds what is wrong with the settings as far as their names tell, and starts no program. It also returns
// the settings that the encoder cannot follow, each with the reason.
func (e Encoding) Review() (idle map[string]string, err error) {
	if e.Codec != "" && !plainWord.MatchString(e.Codec) {
		return nil, fmt.Errorf("codec must be h264, hevc, vp9, av1 or the name of an encoder of ffmpeg, got %q", e.Codec)
	}
	if e.Preset != "" && !plainWord.MatchString(e.Preset) {
		return nil, fmt.Errorf("preset must be one word, such as fast or slow, got %q", e.Preset)
	}
	name := e.candidates()[0]
	return e.review(encoder{name, dialectOf(name)})
}

// An encoder is one of ffmpeg's, with what is known of it.
type encoder struct {
	name string
	dialect
}

func (e Encoding) review(enc encoder) (map[string]string, error) {
	if enc.codec != "" && !e.Muxer.holds(enc.codec) {
		return nil, fmt.Errorf("codec %s does not fit in a %s file: %s", cmp.Or(e.Codec, enc.name), e.Muxer.Ext, e.adviseCodec(enc.codec))
	}
	if _, ok := enc.presetValue(e.Preset); !ok && e.Preset != "" && enc.speeds != nil {
		return nil, fmt.Errorf("preset %s is unknown to the encoder %s: write one of %s", e.Preset, enc.name, strings.Join(presets, ", "))
	}
	idle := map[string]string{}
	with := "with the encoder " + enc.name
	switch {
	case e.Quality == 0:
	case enc.qualityFlag == "" && !enc.noBitrate:
		idle["quality"] = with + ": set bitrate instead"
	case enc.qualityFlag == "":
		idle["quality"] = with
	case e.Bitrate > 0 && enc.ceilingFlag == "" && !enc.noBitrate:
		idle["quality"] = "beside bitrate " + with
	}
	if e.Bitrate > 0 && enc.noBitrate {
		idle["bitrate"] = with
	}
	if e.Preset != "" && enc.presetFlag == "" && enc.codec != "" {
		idle["preset"] = with
	}
	if e.setsKeyframes() && e.Muxer.isGIF() {
		idle["keyframes"] = with
	}
	return idle, nil
}

func (e Encoding) setsKeyframes() bool { return e.KeyFrames > 0 || e.KeyInterval > 0 }

func (e Encoding) adviseCodec(codec string) string {
	other := ".mkv"
	if codec == "gif" {
		other = ".gif"
	}
	if e.Muxer.codecs == nil {
		return "write a " + other + " file, or choose another codec"
	}
	return fmt.Sprintf("write a %s file, or choose one of %s", other, strings.Join(e.Muxer.codecs, ", "))
}

// Try is Review with the installed ffmpeg. If the user has named a codec, it encodes one frame as a trial, since
// ffmpeg also lists encoders whose hardware is missing.
func (e Encoding) Try(ctx context.Context) (idle map[string]string, err error) {
	p, err := find(ctx)
	if err != nil {
		return nil, err
	}
	trial := Video{Layout: e.Muxer.Layout(frame.Layout{Width: 256, Height: 256}), Rate: frame.Rate{Num: 25, Den: 1}}
	enc, err := e.choose(ctx, p, trial.Layout)
	if err != nil {
		return nil, err
	}
	if idle, err = e.review(enc); err != nil || e.Codec == "" || e.Codec == "h264" && p.x264 {
		return idle, err
	}
	running, err := Encode(ctx, io.Discard, os.DevNull, e, trial)
	if err != nil {
		return nil, err
	}
	f := frame.New(trial.Layout)
	defer f.Release()
	clear(f.Pix)
	_, err = running.Write(f, 0)
	return idle, cmp.Or(err, running.Close())
}

// choose returns the first of the candidates that is installed and takes pictures of this size.
func (e Encoding) choose(ctx context.Context, p program, l frame.Layout) (encoder, error) {
	names := e.candidates()
	if names[0] == "libx264" && p.x264 || names[0] == "gif" {
		return encoder{names[0], dialectOf(names[0])}, nil
	}
	installed, err := p.encoders(ctx)
	if err != nil {
		return encoder{}, err
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !installed[name].video })
	if len(names) == 0 {
		return encoder{}, e.notInstalled()
	}
	if names[0] == "libsvtav1" && min(l.Width, l.Height) < 64 && len(names) > 1 {
		names = names[1:]
	}
	enc := encoder{names[0], dialectOf(names[0])}
	if enc.name == "libsvtav1" && p.before51 {
		enc.dialect = oldSVT()
	}
	enc.codec = installed[enc.name].codec
	if e.Preset != "" && enc.presetFlag == "" {
		help, err := p.output(ctx, "-h", "encoder="+enc.name)
		if err != nil {
			return encoder{}, err
		}
		if slices.Contains(strings.Fields(help), "-preset") {
			enc.presetFlag = "-preset"
		}
	}
	return enc, nil
}

func (e Encoding) notInstalled() error {
	if e.Codec != "" && encodersOf[e.Codec] == nil {
		return fmt.Errorf("codec %s is no video encoder of the installed ffmpeg: write h264, hevc, vp9 or av1, "+
			"or a name that ffmpeg -encoders lists", e.Codec)
	}
	what := "a " + e.Muxer.Ext + " file"
	if e.Codec != "" {
		what = "codec " + e.Codec
	}
	return fmt.Errorf("%s needs an ffmpeg that has the encoder %s", what, strings.Join(e.candidates(), " or "))
}

// args returns the options that choose the encoder and set it.
func (e Encoding) args(enc encoder, rate frame.Rate) []string {
	args := slices.Concat([]string{"-c:v", enc.name}, enc.always, e.sizeArgs(enc))
	if enc.presetFlag != "" {
		value, _ := enc.presetValue(cmp.Or(e.Preset, usualPreset))
		args = append(args, enc.presetFlag, value)
	}
	if enc.codec == "hevc" && e.Muxer.isQuickTime() {
		args = append(args, "-tag:v", "hvc1") // Apple's players do not open the other tag.
	}
	if !e.setsKeyframes() || e.Muxer.isGIF() {
		return args
	}
	frames := e.KeyFrames
	due := fmt.Sprintf("eq(mod(n,%d),0)", frames)
	if e.KeyInterval > 0 {
		// The first frame of each interval is a key frame. Half a millisecond allows for rounded times.
		frames = int(min(math.Ceil(e.KeyInterval.Seconds()*rate.PerSecond()-1e-6), math.MaxInt16))
		due = fmt.Sprintf("isnan(prev_forced_t)+gt(floor((t+0.0005)/%[1]g),floor((prev_forced_t+0.0005)/%[1]g))", e.KeyInterval.Seconds())
	}
	distance := strconv.Itoa(max(1, frames))
	if enc.countsKeys {
		return append(args, "-g", distance, "-keyint_min", distance)
	}
	return slices.Concat(args, enc.keyframes, []string{"-g", distance, "-force_key_frames", "expr:" + due})
}

// sizeArgs returns the options that trade the file's size against its quality.
func (e Encoding) sizeArgs(enc encoder) []string {
	bitrate := strconv.FormatInt(e.Bitrate, 10)
	limited := e.Bitrate > 0 && !enc.noBitrate
	if limited && (e.Quality == 0 || enc.ceilingFlag == "") {
		return []string{"-b:v", bitrate}
	}
	if enc.qualityFlag == "" {
		return nil
	}
	args := []string{enc.qualityFlag, enc.qualityValue(cmp.Or(e.Quality, usualQuality))}
	switch {
	case !limited:
		return append(args, enc.withQuality...)
	case enc.ceilingFlag == "-maxrate":
		return slices.Concat(args, enc.withQuality, []string{"-maxrate", bitrate, "-bufsize", bitrate})
	}
	return append(args, enc.ceilingFlag, bitrate)
}

// listedEncoder is a line of ffmpeg -encoders.
type listedEncoder struct {
	codec        string
	video, sound bool
}

var encoderLists sync.Map // by the program's path

// encoders returns the installed encoders by name.
func (p program) encoders(ctx context.Context) (map[string]listedEncoder, error) {
	known, _ := encoderLists.Load(p.path)
	if all, ok := known.(map[string]listedEncoder); ok {
		return all, nil
	}
	text, err := p.output(ctx, "-encoders")
	if err != nil {
		return nil, err
	}
	all := map[string]listedEncoder{}
	// A line is like "V....D libx265  libx265 H.265 / HEVC (codec hevc)". The end is missing if the names agree.
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) < 3 {
			continue
		}
		listed := listedEncoder{codec: words[1], video: words[0][0] == 'V', sound: words[0][0] == 'A'}
		if words[len(words)-2] == "(codec" {
			listed.codec = strings.TrimSuffix(words[len(words)-1], ")")
		}
		all[words[1]] = listed
	}
	encoderLists.Store(p.path, all)
	return all, nil
}

// output runs ffmpeg to its end, and returns what it wrote to standard output.
func (p program) output(ctx context.Context, args ...string) (string, error) {
	var out bytes.Buffer
	c, err := p.start(ctx, newLog(), nil, &out, args...)
	if err != nil {
		return "", err
	}
	err = c.wait()
	return out.String(), err
}
