package media

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"runtime"
	"strings"

	"github.com/penstock-go/penstock/media/internal/ffmpeg"
	"github.com/penstock-go/penstock/media/internal/mjpeg"
)

func (s *source) planURL() (func(context.Context) error, error) {
	u, err := url.Parse(s.path)
	switch {
	case err != nil: // whose text may quote the password
		return nil, errors.New("not a valid URL; signs such as # / ? and % in a password must be percent-encoded")
	case u.Scheme == "file":
		if s.path = u.Path; runtime.GOOS == "windows" {
			s.path = strings.TrimPrefix(u.Path, "/")
		}
		s.name = s.path
		return s.plan()
	case u.Scheme == "http" || u.Scheme == "https":
		if u.Host == "" {
			return nil, errors.New("the URL has no host")
		}
		return s.planRemote(s.web), nil
	}
	return s.planRemote(func(ctx context.Context, _ func()) (*clip, error) { return s.stream(ctx, ffmpeg.URL(s.path)) }), nil
}

func (s *source) camera(ctx context.Context, _ func()) (*clip, error) {
	return s.stream(ctx, ffmpeg.Camera(s.path))
}

// stream connects to something that is always live.
func (s *source) stream(ctx context.Context, in ffmpeg.Input) (*clip, error) {
	c, err := s.ffmpegRemote(ctx, in)
	if err == nil {
		c.endless = always
	}
	return c, err
}

func always() bool { return true }

func (s *source) ffmpegRemote(ctx context.Context, in ffmpeg.Input) (*clip, error) {
	c, err := s.ffmpeg(ctx, in)
	if err != nil {
		return nil, err
	}
	next := c.next
	c.next = func() (Picture, error) {
		p, err := next()
		if ffmpeg.Refused(err) {
			err = permanent{err}
		}
		return p, err
	}
	return c, nil
}

// web reads pictures, MJPEG and Y4M itself, and leaves the rest to ffmpeg, which may have to seek.
func (s *source) web(ctx context.Context, progress func()) (*clip, error) {
	response, err := s.get(ctx) //nolint:bodyclose // below, or by the clip
	if err != nil {
		return nil, err
	}
	c, err := s.body(response, progress)
	if err == nil {
		c.close = func() { _ = response.Body.Close() }
		return c, nil
	}
	_ = response.Body.Close()
	if !errors.Is(err, errNeedsFFmpeg) {
		return nil, err
	}
	c, err = s.ffmpegRemote(ctx, ffmpeg.URL(s.path))
	playlist := strings.Contains(strings.ToLower(response.Header.Get("Content-Type")), "mpegurl") ||
		strings.HasSuffix(response.Request.URL.Path, ".m3u8") || strings.HasSuffix(response.Request.URL.Path, ".mpd")
	if err == nil && response.StatusCode == http.StatusOK && response.ContentLength >= 0 && !playlist {
		c.endless = nil
	}
	return c, err
}

func (s *source) get(ctx context.Context) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.path, nil)
	if err != nil {
		return nil, permanent{errors.New("not a valid URL")}
	}
	// Without keep-alives no connection, and no goroutine, outlives the run.
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // without the URL
	}
	return response, err
}

func (s *source) body(response *http.Response, progress func()) (*clip, error) {
	kind := strings.ToLower(response.Header.Get("Content-Type"))
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized && response.Request.URL.User != nil &&
		strings.HasPrefix(response.Header.Get("WWW-Authenticate"), "Digest"):
		return nil, errNeedsFFmpeg
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return nil, fmt.Errorf("the server answers %d %s", code, http.StatusText(code))
	case code != http.StatusOK:
		return nil, permanent{fmt.Errorf("the server answers %d %s", code, http.StatusText(code))}
	case strings.HasPrefix(kind, "multipart/"):
		c := s.mjpeg(mjpeg.NewSplitter(bufio.NewReaderSize(response.Body, readerSize), s.maxBytes()), nil)
		c.endless = always
		return c, nil
	}
	body := &watched{Reader: response.Body, progress: progress}
	in := content{bufio.NewReaderSize(body, readerSize), path.Base("/" + response.Request.URL.Path), response.ContentLength}
	if in.name == "/" {
		in.name = ""
	}
	c, err := s.recognise(in)
	switch {
	case errors.Is(err, errNeedsFFmpeg) && strings.HasPrefix(kind, "text/html"):
		return nil, permanent{errors.New("it is a web page: give the URL of the stream or picture itself")}
	case errors.Is(err, errNotPictures), errors.Is(err, errNotVideo):
		return nil, permanent{err}
	case err == nil && in.size < 0 && !c.still:
		c.endless, body.progress = always, func() {}
	}
	return c, err
}

// watched reports each read that brings something.
type watched struct {
	io.Reader
	progress func()
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if n > 0 {
		w.progress()
	}
	return n, err
}
