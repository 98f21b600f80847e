package media_test

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media"
)

func TestMJPEGIsSplitBySegmentsWithoutTablesAndPastPadding(t *testing.T) {
	thumbnail := exifSegment(append(exif(binary.BigEndian, 1), jpegOf(t, flat(8, 8, sand))...))
	stream := slices.Concat(
		afterStart(jpegOf(t, flat(16, 16, red)), thumbnail), make([]byte, 40_000),
		withoutTables(jpegOf(t, flat(16, 16, green))), []byte("\xff\xff\xff"),
		afterStart(withoutTables(jpegOf(t, flat(16, 16, blue))), thumbnail), []byte("\r\n"))
	for _, file := range []string{"a.mjpeg", "a.MJPG", "no extension"} {
		dir := t.TempDir()
		require.NoError(t, convert(t, put(t, dir, file, stream), dir+"/out").err)
		frames := open(t, dir+"/out")
		require.Equal(t, []string{"000001.png", "000002.png", "000003.png"}, each(frames, name))
		assertCorners(t, frames[0], 3, red)
		assertCorners(t, frames[1], 3, green)
		assertCorners(t, frames[2], 3, blue)
	}
}

func TestAPhotoWithCompanionPicturesIsOneStill(t *testing.T) {
	photo := afterStart(jpegOf(t, flat(16, 16, red)), segment(0xe2, []byte("MPF\x00")))
	assertCorners(t, openOne(t, put(t, t.TempDir(), "photo", append(photo, jpegOf(t, flat(8, 8, blue))...))), 3, red)
}

func TestDamagedMJPEGGivesItsWholeFramesThenAnError(t *testing.T) {
	one := jpegOf(t, quarters(64, 64, red, green, blue, sand))
	cut := one[:len(one)-30]
	for want, stream := range map[string][]byte{"truncated": slices.Concat(one, one, cut), "breaks off": slices.Concat(one, cut, one)} {
		o := gather(t, media.Open(put(t, t.TempDir(), "a.mjpeg", stream)))
		assert.Len(t, o.frames, 2)
		assert.ErrorContains(t, o.err, want)
	}
}

func TestMJPEGIsWrittenAsOneJPEGAfterTheOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.mjpeg")
	write(t, path, timedFrames(t, 0, 40, 80)...)
	assert.Equal(t, 3, bytes.Count(content(t, path), []byte("\xff\xd8\xff")))
	assertCorners(t, open(t, path)[2], 1, shade(40))
}

func TestPicturesThatFollowEachOtherInAStreamAreAllRead(t *testing.T) {
	a, b, c := pngOf(t, flat(4, 4, red)), jpegOf(t, flat(8, 8, green)), pngOf(t, flat(2, 2, blue))
	width := func(f *frame.Frame) int { return f.Width }
	assert.Equal(t, []int{4, 8, 2, 4}, each(open(t, put(t, t.TempDir(), "piped", slices.Concat(a, b, c, a))), width))
	assert.Equal(t, []int{8, 4}, each(open(t, put(t, t.TempDir(), "piped", slices.Concat(b, a))), width))
	assert.Equal(t, "png", openOne(t, put(t, t.TempDir(), "piped", slices.Concat(a, []byte("\n")))).Codec, "one stays a still")

	o := gather(t, media.Open(put(t, t.TempDir(), "piped", slices.Concat(a, c[:len(c)-5]))))
	assert.Len(t, o.frames, 1)
	assert.ErrorContains(t, o.err, "truncated")
}
