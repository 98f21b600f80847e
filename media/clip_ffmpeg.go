package media

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/penstock-go/penstock/media/internal/ffmpeg"
	"github.com/penstock-go/penstock/media/internal/still"
)

func (s *source) ffmpeg(ctx context.Context, in ffmpeg.Input) (*clip, error) {
	if !s.frames {
		return nil, permanent{errNotPictures}
	}
	in.Start, in.End, in.MaxPixels = s.start, s.end, s.maxPixels
	d, err := ffmpeg.Decode(ctx, in)
	if err != nil {
		return nil, permanent{err}
	}
	var known ffmpeg.Facts
	return &clip{close: d.Close, endless: func() bool { return known.Duration == 0 }, next: func() (Picture, error) {
		f, err := d.Next()
		if err != nil {
			return Picture{}, err
		}
		if f.Rate.Num > 0 {
			f.Duration = timeOf(1, f.Rate)
		}
		if facts := d.Facts(); facts != known {
			known = facts
			s.noteFacts(facts)
			s.expect(facts.Duration, f.Rate)
		}
		return Picture{decoded: f, Meta: f.Meta}, nil
	}}, nil
}

func (s *source) noteFacts(facts ffmpeg.Facts) {
	if facts.Audio {
		s.Note("audio", "audio is not carried over")
	}
	if facts.WideGamut {
		s.Note("colours", "the video's BT.2020 colours are read as BT.709, without tone mapping")
	}
	if facts.Stretched {
		s.Note("aspect", "the video's pixels are not square, and are read as they are stored: resize it to get its shape")
	}
	if facts.Damaged {
		s.Note("damaged", "the video is damaged in places, which the decoder has concealed")
	}
}

// ffmpegPipe passes on a stream whose start has been read already. stop ends a read of r that waits.
func (s *source) ffmpegPipe(ctx context.Context, r content, stop func()) (*clip, error) {
	head, _ := r.Peek(still.SniffBytes) // buffered already
	mp4 := isMP4(head)
	stdin, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	c, err := s.ffmpeg(ctx, ffmpeg.Pipe(stdin))
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		defer w.Close()
		_, _ = io.Copy(w, r) // ffmpeg complains of a stream that breaks off
	}()
	next, closeDecoder := c.next, c.close
	c.next = func() (Picture, error) {
		p, err := next()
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
