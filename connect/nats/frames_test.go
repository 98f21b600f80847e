package nats_test

import (
	"bytes"
	"image"
	"image/jpeg"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/connect/nats"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/colour"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// The files are messages of version 1. They are never changed: every later version must read them.
func TestAMessageOfVersion1IsReadAndWrittenTheSame(t *testing.T) {
	t.Parallel()
	t.Run("square pixels", func(t *testing.T) { readAndWrite(t, "testdata/v1-frame.msg", frame.Meta{}) })
	t.Run("second instance", func(t *testing.T) { readAndWrite(t, "testdata/v1-frame-instance.msg", frame.Meta{Instance: 1}) })
	t.Run("wide pixels", func(t *testing.T) {
		readAndWrite(t, "testdata/v1-frame-aspect.msg", frame.Meta{PixelAspect: frame.Aspect{Width: 32, Height: 27}})
	})
	t.Run("page and profile", func(t *testing.T) {
		readAndWrite(t, "testdata/v1-frame-profile.msg", frame.Meta{Page: 2, Profile: "\x00\xffICC"})
	})
}

// readAndWrite takes the fields that the first samples lack in later.
func readAndWrite(t *testing.T, sample string, later frame.Meta) {
	wire, err := os.ReadFile(sample)
	require.NoError(t, err)
	split := bytes.Index(wire, []byte("\r\n\r\n")) + 4
	header, err := natsgo.DecodeHeadersMsg(wire[:split])
	require.NoError(t, err)
	s := newSite(t)
	s.keep(s.in)
	s.publish(header, wire[split:])

	frames := receive(s, s.in, nats.Frames())
	require.Len(t, frames, 1)
	f := frames[0]
	defer f.Release()
	assert.Equal(t, frame.Layout{Format: frame.I420, Matrix: frame.BT709, Range: frame.Full, Width: 3, Height: 3, Stride: 3}, f.Layout)
	assert.Equal(t, frame.Meta{
		Source: "photos/café #1.jpg", Name: "café #1.jpg", Codec: "jpeg", Index: 41, Time: 1368033333, Duration: 33366667,
		Rate: frame.Rate{Num: 30000, Den: 1001}, Captured: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), Score: 0.25,
		Origin:      frame.NewMapping([9]float64{2, 0, 10, 0, 2, 20.5, 0, 0, 1}),
		PixelAspect: later.PixelAspect, Instance: later.Instance, Page: later.Page, Profile: later.Profile,
	}, f.Meta)
	assert.Equal(t, "yyy", string(f.Row(0, 1)))
	assert.Equal(t, "vV", string(f.Row(2, 1)))

	send(s, s.out, nats.Frames(), f)
	written := s.message("OUT", 1)
	assert.Equal(t, wire[split:], written.Data)
	for key := range header {
		assert.Equal(t, header[key], written.Header[key], key)
	}
}

func TestAFrameWithALargeProfileIsSentInSRGBAndWithoutEXIF(t *testing.T) {
	testenv.ReleasesBuffers(t)
	f := &frame.Frame{Layout: frame.Layout{Format: frame.RGB, Width: 1, Height: 1}, Pix: []byte{201, 60, 50}}
	f.Profile, f.EXIF = colour.AdobeRGB()+string(make([]byte, 9000)), "The place"
	m, err := nats.Frames().Encode(f)
	require.NoError(t, err)
	assert.InDeltaSlice(t, []byte{233, 57, 46}, m.Body, 1)
	assert.NotContains(t, m.Fields.Encode(), "profile")
	assert.NotContains(t, m.Fields.Encode(), "place")
}

func TestAnOpThatNeedsSRGBGetsItFromFramesAndFromPictures(t *testing.T) {
	testenv.ReleasesBuffers(t)
	s := smallSite(t)
	f := &frame.Frame{Layout: frame.Layout{Format: frame.RGB, Width: 1, Height: 1}, Pix: []byte{201, 60, 50}}
	f.Profile = colour.AdobeRGB()
	picture, err := media.EncodeFrame(f, media.PNG())
	require.NoError(t, err)
	for through, want := range map[frame.Format][]byte{frame.RGBFloat32: {233, 57, 46}, frame.RGBA: f.Pix} {
		send(s, s.in, nats.Frames(), f)
		send(s, s.in, nats.Pictures(), picture)
		thereAndBack := gpustage.New(kernels.Convert(through), kernels.Convert(frame.RGB))
		var got []*frame.Frame
		s.run(nats.Source(s.in, nats.Frames(), never).Via(stage.Take[*frame.Frame](2)).Via(thereAndBack).To(stage.ToSlice(&got)))
		require.Len(t, got, 2)
		for _, result := range got {
			assert.InDeltaSlice(t, want, result.Row(0, 0), 1, through)
			assert.Equal(t, through == frame.RGBA, result.Profile != "", through)
			result.Release()
		}
	}
}

func TestFramesOfEveryFormatKeepTheirPixelsAndReturnTheirBuffers(t *testing.T) {
	testenv.ReleasesBuffers(t)
	s := smallSite(t)
	var sent []*frame.Frame
	for format := frame.Gray; format <= frame.RGBFloat32; format++ {
		for _, stride := range []int{0, 512} {
			f := frame.New(frame.Layout{Format: format, Width: 67, Height: 45, Stride: stride})
			defer f.Release()
			copy(f.Pix, noise(len(f.Pix)))
			f.Index = len(sent)
			sent = append(sent, f)
		}
	}
	send(s, s.in, nats.Frames(), sent...)

	// A worker that stops early has decoded frames to give back.
	var got []*frame.Frame
	s.run(nats.Source(s.in, nats.Frames(), never).Via(stage.Take[*frame.Frame](9)).To(stage.ToSlice(&got)))
	got = append(got, receive(s, s.in, nats.Frames())...)
	require.Len(t, got, len(sent))
	for _, f := range got {
		want := sent[f.Index].Clone()
		assert.Equal(t, want.Layout, f.Layout)
		assert.Equal(t, want.Meta, f.Meta)
		assert.True(t, bytes.Equal(want.Pix, f.Pix), f.Layout)
		want.Release()
		f.Release()
	}
}

func photo(t *testing.T, shade byte) []byte {
	img := image.NewGray(image.Rect(0, 0, 16, 8))
	copy(img.Pix, bytes.Repeat([]byte{shade}, len(img.Pix)))
	var data bytes.Buffer
	require.NoError(t, jpeg.Encode(&data, img, nil))
	return data.Bytes()
}

func filesIn(t *testing.T, root string) map[string][]byte {
	files := map[string][]byte{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(filepath.Join(root, path))
		}
		return err
	}))
	return files
}

func TestPicturesTravelCompressedAndARedeliveryReplacesItsOwnFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	from, to := t.TempDir(), t.TempDir()
	for i, name := range []string{"a cat.jpg", "b.jpg"} {
		require.NoError(t, os.WriteFile(filepath.Join(from, name), photo(t, byte(100*i)), 0o600))
	}
	s.run(media.OpenPictures(from).To(nats.Sink(s.in, nats.Pictures(), nats.Create())))
	assert.Equal(t, photo(t, 0), s.message("IN", 1).Data)
	assert.Equal(t, "image/jpeg", s.message("IN", 1).Header.Get("Content-Type"))

	branches := stage.FanOut(nats.Source(s.in, nats.Pictures(), never, nats.Idle(time.Second)), 2)
	stats := s.run(pipeline.Join(branches[0].To(failOnce[media.Picture]()), branches[1].To(media.CreatePictures(to+"/"))))
	assert.Equal(t, 1, counter(stats, "pull", "redelivered"))
	var contents [][]byte
	for _, data := range filesIn(t, to) {
		contents = append(contents, data)
	}
	assert.ElementsMatch(t, [][]byte{photo(t, 0), photo(t, 100)}, contents)
}

func TestEitherCodecReadsTheMessagesOfTheOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.keep(s.in)
	s.publish(nil, photo(t, 200)) // as any client can
	frames := receive(s, s.in, nats.Frames())
	require.Len(t, frames, 1)
	defer frames[0].Release()
	assert.Equal(t, "16x8 gray", frames[0].String())
	assert.InDelta(t, 200, frames[0].Pix[0], 1)

	frames[0].Name = "x.jpg"
	send(s, s.out, nats.Frames(), frames[0])
	pictures := receive(s, s.out, nats.Pictures(media.PNG()))
	require.Len(t, pictures, 1)
	assert.Equal(t, "x.jpg", pictures[0].Name)
	assert.Equal(t, "PNG", string(pictures[0].Data[1:4]))
}

func TestNamesStayNames(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.keep(nats.Endpoint{Stream: "IN", Subject: "jobs.>"})
	root := t.TempDir()
	names := []string{
		"../up.jpg", filepath.Join(root, "absolute.jpg"), "..", `..\up.jpg`, "a/../../b.jpg", "x.jpg\r\nNats-Rollup: all", " jobs.*.> ",
		"nul\x00.jpg", "\xff\xfe.jpg", "a&index=7;%41.jpg", strings.Repeat("長", 200) + ".jpg",
	}
	var pictures []media.Picture
	for _, name := range names {
		pictures = append(pictures, media.Picture{Data: photo(t, 1), Meta: frame.Meta{Name: name, Source: name}})
	}
	send(s, s.in, nats.Pictures(), pictures...)
	assert.Equal(t, pictures, receive(s, s.in, nats.Pictures()))
	for i := range names {
		assert.Equal(t, "jobs.in", s.message("IN", uint64(i+1)).Subject)
	}

	s.run(nats.Source(s.in, nats.Pictures(), briefly, nats.Consumer("files")).To(media.CreatePictures(filepath.Join(root, "deep", "out") + "/")))
	files := filesIn(t, root)
	assert.Len(t, files, len(names))
	for path := range files {
		assert.Equal(t, filepath.Join("deep", "out"), filepath.Dir(path))
	}
}

func TestAFrameWithHalfARateArrivesWithNone(t *testing.T) {
	for _, rate := range []frame.Rate{{Den: 1}, {Num: 25}} {
		m, err := nats.Pictures().Encode(media.Picture{Meta: frame.Meta{Rate: rate}})
		require.NoError(t, err)
		p, err := nats.Pictures().Decode(m)
		require.NoError(t, err)
		assert.Zero(t, p.Rate)
	}
}
