package ffmpeg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media/internal/planes"
)

// Layout returns the layout in which ordinary players take pictures like l, but for the size: see Encode.
func Layout(l frame.Layout) frame.Layout {
	out := frame.Layout{Format: frame.I420, Matrix: planes.AssumedMatrix(l.Height), Width: l.Width, Height: l.Height}
	if l.Format.IsYUV() {
		out.Matrix = l.Matrix
	}
	return out
}

// Encoder writes a fragmented mp4, which plays however early it is cut off.
type Encoder struct {
	child  *child
	frames *os.File
	out    *recorder
	even   frame.Layout
	ticks  float64 // in a second
	period float64 // in ticks
	last   int64   // the tick of the latest frame
}

// recorder keeps the error of a writer, which says more than ffmpeg's complaint about a broken pipe.
type recorder struct {
	w   io.Writer
	err error
}

func (r *recorder) Write(p []byte) (n int, err error) {
	n, r.err = r.w.Write(p)
	return n, r.err
}

// Encode starts ffmpeg for frames in a layout that Layout returned. An odd side gets its last row or column
// twice, since H.264 in 4:2:0 has only even ones. The caller must Close the encoder; ending ctx kills it.
func Encode(ctx context.Context, w io.Writer, l frame.Layout, rate frame.Rate) (*Encoder, error) {
	p, err := find(ctx)
	if err != nil {
		return nil, err
	}
	stdin, frames, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	widen(frames)
	l.Width, l.Height = l.Width+l.Width&1, l.Height+l.Height&1
	ticks := timescale(rate)
	e := &Encoder{frames: frames, out: &recorder{w: w}, even: l, ticks: float64(ticks), last: -1}
	e.period = e.ticks / rate.PerSecond()
	if e.child, err = p.start(ctx, newLog(), stdin, e.out, encodeArgs(p, l, ticks)...); err != nil {
		return nil, errors.Join(err, frames.Close())
	}
	// If ffmpeg has died already, the next write finds out.
	_, _ = frames.Write(streamHeader(l, time.Duration(math.Round(float64(time.Second)/rate.PerSecond()))))
	return e, nil
}

// timescale returns a clock that is fine, and on whose ticks the frames of a constant rate fall exactly.
func timescale(rate frame.Rate) int {
	const most = 60000 // the MPEG-4 encoder, which stands in where H.264 is missing, takes 16 bits
	if rate.Num > most {
		return most
	}
	return most / rate.Num * rate.Num
}

func encodeArgs(p program, l frame.Layout, ticks int) []string {
	colours := "smpte170m"
	if l.Matrix == frame.BT709 {
		colours = "bt709"
	}
	return slices.Concat([]string{
		"-xerror", "-probesize", "32", "-analyzeduration", "0", "-f", "matroska", "-i", "pipe:0",
		// Frames and encoder get the same tags, or newer versions would convert from one to the other.
		"-vf", fmt.Sprintf("setparams=range=tv:colorspace=%[1]s:color_primaries=%[1]s:color_trc=%[1]s", colours),
		"-color_range", "tv", "-colorspace", colours, "-color_primaries", colours, "-color_trc", colours,
		p.syncFlag(), "passthrough", "-enc_time_base", "1/" + strconv.Itoa(ticks),
	}, p.qualityFlags(), []string{
		// With B-frames, mp4 gives uneven times a wrong duration and fragments a late start.
		"-bf", "0",
		"-movflags", "+empty_moov+default_base_moof", "-frag_duration", "500000", "-flush_packets", "1",
		"-f", "mp4", "pipe:1",
	})
}

// Write adds a frame at a time since the first. After an error, Close returns the same.
func (e *Encoder) Write(f *frame.Frame, at time.Duration) error {
	if f.Width != e.even.Width || f.Height != e.even.Height {
		f = padded(f, e.even)
		defer f.Release()
	}
	e.last = max(e.last+1, e.tick(at))
	_, err := e.frames.Write(frameHeader(time.Duration(float64(e.last)/e.ticks*float64(time.Second)), e.even.Size()))
	if err == nil {
		err = planes.Write(e.frames, f)
	}
	if err != nil {
		if cause := e.Close(); cause != nil {
			return cause
		}
		return fmt.Errorf("ffmpeg ended early%s", e.child.log.tail())
	}
	return nil
}

// tick returns the tick of a time. Matroska and FLV round times to milliseconds, which would make a constant
// rate uneven, so a time that close to a multiple of the period is taken for that.
func (e *Encoder) tick(at time.Duration) int64 {
	tick := at.Seconds() * e.ticks
	if exact := math.Round(tick/e.period) * e.period; math.Abs(exact-tick) < e.ticks/1000 {
		tick = exact
	}
	return int64(math.Round(tick))
}

func padded(f *frame.Frame, even frame.Layout) *frame.Frame {
	out := frame.New(even)
	for i := range even.Format.Planes() {
		for y := range even.Plane(i).Rows {
			dst, src := out.Row(i, y), f.Row(i, min(y, f.Plane(i).Rows-1))
			copy(dst, src)
			dst[len(dst)-1] = src[len(src)-1]
		}
	}
	return out
}

// Close lets ffmpeg finish the frames that it has, and waits for it.
func (e *Encoder) Close() error {
	_ = e.frames.Close() // a pipe, and perhaps for the second time
	err := e.child.wait()
	if e.out.err != nil {
		return e.out.err
	}
	return err
}

// Defragment copies a fragmented mp4 to a plain one with its index in front. Editors and some players
// need that to know its length and to seek. The rate says only how long the last frame lasts.
func Defragment(ctx context.Context, dst, src string, rate frame.Rate) error {
	p, err := find(ctx)
	if err != nil {
		return err
	}
	args := []string{"-xerror", "-f", "mp4", "-i", "file:" + src, "-c", "copy"}
	if !p.before51 { // ffmpeg would take the mean of the others
		args = append(args, "-bsf:v", fmt.Sprintf("setts=duration=round(%d/%d/TB)", rate.Den, rate.Num))
	}
	c, err := p.start(ctx, newLog(), nil, nil, append(args, "-movflags", "+faststart", "-y", "-f", "mp4", "file:"+dst)...)
	if err != nil {
		return err
	}
	return c.wait()
}
