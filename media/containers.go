package media

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/redact"
	"github.com/penstock-go/penstock/media/internal/ffmpeg"
	"github.com/penstock-go/penstock/media/internal/npy"
	"github.com/penstock-go/penstock/media/internal/planes"
	"github.com/penstock-go/penstock/media/internal/y4m"
)

// lastWords is how long ffmpeg may take after a cancel to write the frames that it has. It is within the
// time that a run gives its stages to return.
const lastWords = 1500 * time.Millisecond

type mp4File struct {
	*outFile
	encoder *ffmpeg.Encoder
	rate    frame.Rate
	release func()
}

func (w *mp4File) begin(first frame.Layout, rate frame.Rate) (l frame.Layout, err error) {
	l, w.rate = ffmpeg.Layout(first), rate
	if (l.Width|l.Height)&1 != 0 {
		w.Note("padded", fmt.Sprintf("%dx%d is written as %dx%d, with the last row or column twice: players need even sizes",
			l.Width, l.Height, l.Width+l.Width&1, l.Height+l.Height&1))
	}
	ctx, kill := context.WithCancel(context.WithoutCancel(w.Context()))
	overdue := time.AfterFunc(time.Hour, kill)
	overdue.Stop()
	unwatch := context.AfterFunc(w.Context(), func() { overdue.Reset(lastWords) })
	w.release = func() {
		unwatch()
		overdue.Stop()
		kill()
	}
	if w.encoder, err = ffmpeg.Encode(ctx, w.file, l, rate); err != nil {
		w.release()
	}
	return l, err
}

func (w *mp4File) add(f *frame.Frame, at time.Duration) error { return w.encoder.Write(f, at) }

func (w *mp4File) end(whole bool) error {
	defer w.release()
	if err := w.encoder.Close(); err != nil || !whole || w.file.Direct() {
		return err
	}
	err := w.file.Rewrite(func(dst, src *os.File) error {
		return ffmpeg.Defragment(w.Context(), dst.Name(), src.Name(), w.rate)
	})
	if err != nil {
		w.Note("fragmented", fmt.Sprintf("%s is whole, but stays a fragmented mp4: %v", redact.Label(w.name()), err))
	}
	return nil
}

type y4mFile struct {
	*outFile
	clock  *clock
	layout frame.Layout
	header string
}

func (w *y4mFile) begin(first frame.Layout, rate frame.Rate) (frame.Layout, error) {
	w.layout = y4m.Layout(first)
	w.header = y4m.HeaderLine(w.layout, rate)
	_, err := w.file.Write([]byte(w.header))
	return w.layout, err
}

func (w *y4mFile) add(f *frame.Frame, _ time.Duration) error { return y4m.WriteFrame(w.file, f) }

// end keeps the duration of frames that did not come at their nominal rate, since Y4M has no times.
func (w *y4mFile) end(whole bool) error {
	perSecond, differs := w.clock.meanRate()
	if !differs {
		return nil
	}
	w.Note("rate", "Y4M has no times, so the frames are spaced evenly; mp4 keeps their times")
	rate, err := rateOf(perSecond)
	if err != nil || !whole || w.file.Direct() {
		return nil //nolint:nilerr // the nominal rate stays
	}
	return w.file.Rewrite(func(dst, src *os.File) error {
		if _, err := dst.WriteString(y4m.HeaderLine(w.layout, rate)); err != nil {
			return err
		}
		if _, err := src.Seek(int64(len(w.header)), io.SeekStart); err != nil {
			return err
		}
		_, err := io.Copy(dst, src)
		return err
	})
}

type npyFile struct {
	*outFile
	layout frame.Layout
}

func (w *npyFile) begin(first frame.Layout, _ frame.Rate) (frame.Layout, error) {
	if w.file.Direct() {
		return first, errors.New("an array starts with its length, so it must go to a file and not to a pipe or device")
	}
	w.layout = npy.Layout(first)
	_, err := w.file.Write(npy.Header(w.layout, 0))
	return w.layout, err
}

// add brings the count up to date each time, so that the file loads however the run ends.
func (w *npyFile) add(f *frame.Frame, _ time.Duration) error {
	if err := planes.Write(w.file, f); err != nil {
		return err
	}
	_, err := w.file.WriteAt(npy.Header(w.layout, w.items+1), 0)
	return err
}

func (w *npyFile) end(bool) error { return nil }
