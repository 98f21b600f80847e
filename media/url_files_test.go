package media_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/testkit/clips"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/stage"
)

// serveChunked is a handler with neither lengths nor ranges. header has names and values in turn.
func serveChunked(data []byte, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		sendPart(w, "", data)
	}
}

func compressed[W io.WriteCloser](t *testing.T, writer func(io.Writer) W, data []byte) []byte {
	var b bytes.Buffer
	w := writer(&b)
	_, err := w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.Bytes()
}

const someDate = "Mon, 01 Jan 2024 00:00:00 GMT"

func TestAFileWithoutALengthIsReadOnce(t *testing.T) {
	t.Parallel()
	video := smallY4M(3)
	for about, handler := range map[string]http.HandlerFunc{
		"gzip":       serveChunked(compressed(t, gzip.NewWriter, video), "Content-Encoding", "gzip"),
		"deflate":    serveChunked(compressed(t, zlib.NewWriter, video), "Content-Encoding", "deflate"),
		"a tag":      serveChunked(video, "ETag", `"1"`, "Cache-Control", "no-cache"),
		"a date":     serveChunked(video, "Last-Modified", someDate),
		"ranges":     serveChunked(video, "Accept-Ranges", "bytes"),
		"a download": serveChunked(video, "Content-Disposition", `attachment; filename="a.y4m"`),
	} {
		o := gather(t, media.Open(serve(t, handler)).Via(stage.Take[*frame.Frame](4)))
		require.NoError(t, o.err, about)
		assert.Equal(t, []int{0, 100, 200}, each(o.frames, millis), about)
	}
}

func TestAStreamWithADateIsLiveIfItForbidsCaching(t *testing.T) {
	t.Parallel()
	w := watch(t, serve(t, serveChunked(smallY4M(1), "Last-Modified", someDate, "Cache-Control", "no-store")))
	w.await(t, 2)
	assert.NotZero(t, w.stop(t)[1].Captured)
}

func TestABadCompressionIsNamed(t *testing.T) {
	t.Parallel()
	whole := compressed(t, gzip.NewWriter, smallY4M(100))
	for want, handler := range map[string]http.HandlerFunc{
		"Content-Encoding: br: only gzip and deflate": serveChunked([]byte("anything"), "Content-Encoding", "br"),
		"gzip: invalid header":                        serveChunked(smallY4M(1), "Content-Encoding", "gzip"),
		"truncated":                                   serveChunked(whole[:len(whole)-8], "Content-Encoding", "gzip"),
	} {
		assert.ErrorContains(t, gather(t, media.Open(serve(t, handler), media.Patience(0))).err, want)
	}
}

func TestFFmpegReadsACompressedVideoOnceAndNoticesItsLostEnd(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	c := clips.Get(t, "h264.ts")
	whole := compressed(t, gzip.NewWriter, content(t, c.Path))
	read := func(data []byte) described {
		url := serve(t, serveChunked(data, "Content-Encoding", "gzip"))
		return describe(t, media.Open(url, media.CPUCodecs()).Via(stage.Take[*frame.Frame](len(c.Frames)+1)))
	}
	d := read(whole)
	require.NoError(t, d.err)
	assertFrames(t, c.Frames, d.frames)
	assert.ErrorContains(t, read(whole[:len(whole)-8]).err, "the download broke off")
}

func TestAnMP4WithItsIndexLastIsReadWithoutRanges(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	c := clips.Get(t, "h264.mp4")
	data, temporary := content(t, c.Path), t.TempDir()
	for _, name := range []string{"TMPDIR", "TMP"} {
		t.Setenv(name, temporary)
	}
	for about, handler := range map[string]http.HandlerFunc{
		"it claims ranges": serveChunked(data, "Accept-Ranges", "bytes"),
		"gzip":             serveChunked(compressed(t, gzip.NewWriter, data), "Content-Encoding", "gzip"),
	} {
		const start = 200 * time.Millisecond
		d := describe(t, media.Open(serve(t, handler), media.CPUCodecs(), media.Start(start)))
		require.NoError(t, d.err, about)
		assertFrames(t, between(c.Frames, start, time.Hour), d.frames, about)
		assert.Contains(t, d.notes(), "downloaded first", about)
		assert.Empty(t, list(t, temporary), about)
	}
}

func TestAnMP4ThatIsTooLargeToDownloadIsRefusedByItsStart(t *testing.T) {
	t.Parallel()
	const fileType = "\x00\x00\x00\x10ftypisom\x00\x00\x00\x00"
	for _, c := range []struct{ length, frames string }{
		{length: "5000000000", frames: "\x00\x00\x00\x00mdat"},
		{frames: "\x00\x00\x00\x01mdat\x00\x00\x00\x02\x00\x00\x00\x00"},
	} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if c.length != "" {
				w.Header().Set("Content-Length", c.length)
			}
			sendPart(w, fileType+c.frames, make([]byte, 1000))
			<-r.Context().Done() // The rest never comes.
		})
		assert.ErrorContains(t, gather(t, media.Open(url, media.Patience(0))).err, "larger than the limit of 4 GiB")
	}
}
