package media

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media/internal/demux"
	"github.com/penstock-go/penstock/media/internal/ffmpeg"
	"github.com/penstock-go/penstock/media/internal/video"
)

// A softwareDecoding says what ffmpeg is to decode, and why it is ffmpeg that does.
type softwareDecoding struct {
	start time.Duration
	why   error
}

// onlyThisVideo marks the lack of ffmpeg on a machine whose GPU can decode other videos.
type onlyThisVideo struct{ error }

func (e onlyThisVideo) Unwrap() error { return e.error }

func (s *source) ffmpeg(ctx context.Context, in ffmpeg.Input, how softwareDecoding) (*pictureReader, error) {
	if !s.frames {
		return nil, permanent{errNotPictures}
	}
	in.Start, in.End, in.MaxPixels = how.start, s.end, s.maxPixels
	in.Filters = s.filters
	d, err := ffmpeg.Decode(ctx, in)
	if errors.Is(err, ffmpeg.ErrMissing) && !errors.Is(how.why, ffmpeg.ErrMissing) {
		err = fmt.Errorf("it is not decoded on a GPU (%v), so %w", how.why, err) //nolint:errorlint // The reason is only text, and must not match in errors.Is.
		if s.noGPU == nil && video.Available() == nil {
			err = onlyThisVideo{err}
		}
	}
	if err != nil {
		return nil, permanent{err}
	}
	var known ffmpeg.Facts
	note := sync.OnceFunc(func() { s.node.Note(decoderNote, "the video is decoded by ffmpeg: "+how.why.Error()) })
	return &pictureReader{close: d.Close, endless: func() bool { return known.Duration == 0 }, next: func() (Picture, error) {
		p, err := d.Next()
		if errors.Is(err, io.EOF) {
			s.noteFacts(d.Facts()) // Damage may come to light after the last frame.
		}
		if err != nil {
			return Picture{}, err
		}
		note()
		if facts := d.Facts(); facts != known {
			known = facts
			s.noteFacts(facts)
			s.expect(facts.Duration, p.Frame.Rate)
		}
		return videoPicture(p.Frame), nil
	}}, nil
}

func videoPicture(f *frame.Frame) Picture {
	if f.Rate.Num > 0 {
		f.Duration = timeOf(1, f.Rate)
	}
	return Picture{decoded: f, Meta: f.Meta}
}

func (s *source) noteFacts(facts ffmpeg.Facts) {
	if facts.Audio {
		s.noteSound()
	}
	s.noteTraits(facts.Traits)
	if facts.Early > 0 {
		s.node.Counter(earlyFrames).Store(int64(facts.Early))
	}
	s.noteLeftOut(facts.LeftOut, facts.Bits)
	if facts.Damaged {
		s.node.Note("damaged", "the video is damaged in places, which the decoder has concealed")
	}
}

// ffmpegFile decodes a regular file.
func (s *source) ffmpegFile(ctx context.Context, path string, how softwareDecoding) (*pictureReader, error) {
	c, err := s.ffmpeg(ctx, demux.FileInput(ctx, path, how.start, s.end), how)
	if err != nil {
		return nil, err
	}
	next := c.next
	c.next = func() (Picture, error) {
		p, err := next()
		if errors.Is(err, ffmpeg.ErrInputEnded) {
			err = cmp.Or(demux.CheckEnding(path), err)
		}
		return p, err
	}
	return c, nil
}

// ffmpegPipe passes on a stream whose start has been read already. stop ends a read of r that waits.
func (s *source) ffmpegPipe(ctx context.Context, r io.Reader, mp4 bool, stop func(), how softwareDecoding) (*pictureReader, error) {
	stdin, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	in := ffmpeg.Pipe(stdin)
	in.Contents, r = demux.SurveyStream(r)
	c, err := s.ffmpeg(ctx, in, how)
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	copied := make(chan struct{})
	var midFrame atomic.Bool
	go func() {
		defer close(copied)
		defer w.Close()
		midFrame.Store(demux.EndsMidFrame(io.TeeReader(r, w)))
		_, _ = io.Copy(w, r) // ffmpeg complains of a stream that breaks off.
	}()
	next, closeDecoder := c.next, c.close
	c.next = func() (Picture, error) {
		p, err := next()
		if errors.Is(err, ffmpeg.ErrInputEnded) && midFrame.Load() {
			err = demux.ErrMidFrame
		}
		if mp4 && s.given == 0 && ffmpeg.Unreadable(err) {
			err = errors.New("an mp4 that is damaged or has its index at the end cannot be read from a pipe: give it as a file")
		}
		return p, err
	}
	c.close = func() {
		stop()
		closeDecoder()
		<-copied
	}
	return c, nil
}
