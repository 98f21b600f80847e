package mjpeg_test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/media/internal/mjpeg"
)

func split(r io.Reader, maxBytes int) (pictures [][]byte) {
	s := mjpeg.NewSplitter(bufio.NewReader(r), maxBytes)
	for {
		p, err := s.Next()
		if err == nil {
			pictures = append(pictures, p)
		} else if !errors.Is(err, mjpeg.ErrDamaged) {
			return pictures
		}
	}
}

// FuzzSplitter checks that pictures are whole stretches of the input, in order and within the limit, however
// the bytes arrive.
func FuzzSplitter(f *testing.F) {
	const picture = "\xff\xd8\xff\xe1\x00\x06\xff\xd8\xff\xd9\xff\xda\x00\x02a\xff\x00b\xff\xd0c\xff\xff\xd9"
	const png = "\x89PNG\r\n\x1a\n\x00\x00\x00\x03IDAT\xff\xd8\xffcrc.\x00\x00\x00\x00IENDcrc."
	f.Add([]byte(png + picture + png + png[:20]))
	f.Add([]byte(picture + "\x00\x00" + picture))
	f.Add([]byte("--b\r\n\r\n" + picture[:16] + picture + "\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		pictures := split(bytes.NewReader(data), len(data))
		require.Equal(t, pictures, split(iotest.OneByteReader(bytes.NewReader(data)), len(data)))
		for _, p := range split(bytes.NewReader(data), 20) {
			require.LessOrEqual(t, len(p), 20)
		}
		for _, p := range pictures {
			isJPEG := bytes.HasPrefix(p, []byte(mjpeg.Magic)) && bytes.HasSuffix(p, []byte("\xff\xd9"))
			require.True(t, isJPEG || bytes.HasPrefix(p, []byte(png[:8])) && bytes.Contains(p, []byte("IEND")))
			var found bool
			_, data, found = bytes.Cut(data, p)
			require.True(t, found)
			completed := mjpeg.WithTables(p)
			require.Equal(t, completed, mjpeg.WithTables(completed))
		}
	})
}
