package media_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/colour"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
	"github.com/penstock-go/penstock/internal/pixel"
	"github.com/penstock-go/penstock/internal/testkit/nvjpegtest"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

const decodedByTurbo, encodedByTurbo, reduced = "decoded by libturbojpeg", "encoded by libturbojpeg", "decoded at a reduced size"

var goCodecs = gpustage.Codecs(gpustage.CPU)

func pixels(f *frame.Frame) []byte { return f.Pix }

func TestAJPEGWithoutItsEndHasTheSamePixels(t *testing.T) {
	restarts := nvjpegtest.Picture{Width: 96, Height: 64, Sampling: yuv420, Restart: 4}.Bytes()
	var wholes, files [][]byte
	for _, whole := range [][]byte{plainJPEG(1), restarts, fixture(t, "progressive.jpg")} {
		for _, rest := range []string{"", "\xff", "\x00\x00Q\x0c\x14\x00Image_UTC_Data16\xff\xe1\xff\xffSEFT", string(plainJPEG(2)), string(make([]byte, 300))} {
			wholes, files = append(wholes, whole), append(files, slices.Concat(whole[:len(whole)-2], []byte(rest)))
		}
	}
	for _, codecs := range []gpustage.Part{gpustage.Codecs(gpustage.Auto), goCodecs} {
		got := decodeAll(t, files, onCPU, codecs)
		require.Empty(t, got.failed)
		assert.Equal(t, each(decodeAll(t, wholes, onCPU, codecs).frames, pixels), each(got.frames, pixels))
	}
	assert.Equal(t, decoded(t, wholes[0]).Pix, openOne(t, put(t, t.TempDir(), "no extension", files[0])).Pix)
	withNVJPEG(t, func(t *testing.T) {
		got := decodeAll(t, files)
		assertAlike(t, decodeAll(t, wholes, onCPU).frames, got.frames)
		assert.GreaterOrEqual(t, got.count(decodedOnGPU), 4)
	})
}

func TestAJPEGThatLacksPixelsIsStillRefused(t *testing.T) {
	whole, progressive := plainJPEG(1), fixture(t, "progressive.jpg")
	files := [][]byte{
		whole[:len(whole)-6],
		slices.Concat(whole[:len(whole)-400], make([]byte, 20_000)),
		progressive[:bytes.LastIndex(progressive, []byte{0xff, 0xc4})],
	}
	assert.Len(t, decodeAll(t, files, onCPU).failed, len(files))
	assert.Len(t, decodeAll(t, files, onCPU, goCodecs).failed, len(files))
	withNVJPEG(t, func(t *testing.T) { assert.Len(t, decodeAll(t, files).failed, len(files)) })
}

func TestJPEGsThatGosDecoderRefusesAreDecoded(t *testing.T) {
	odd := []byte{0x22, 0x21, 0x12}
	asRGB := segment(0xee, []byte("Adobe\x00\x64\x00\x00\x00\x00\x00"))
	files := [][]byte{
		blockJPEG(false, odd, []int{82, 104, 212}, []int{68, 208, 101}),
		blockJPEG(true, odd, []int{82, 104, 212}, []int{68, 208, 101}),
		afterStart(blockJPEG(false, odd, []int{200, 30, 40}, []int{30, 60, 210}), asRGB),
		blockJPEG(false, []byte{0x11, 0x11, 0x11, 0x11}, []int{200, 30, 40, 255}, []int{30, 60, 210, 255}),
	}
	check := func(t *testing.T, parts ...gpustage.Part) {
		o := decodeAll(t, files, parts...)
		require.Empty(t, o.failed)
		for _, f := range o.frames {
			assertCorners(t, f, 2, red, red, blue, blue)
		}
		assert.Contains(t, o.notes(), "3.jpg: a CMYK JPEG without Adobe's marker")
	}
	check(t, onCPU)
	withNVJPEG(t, func(t *testing.T) { check(t) })
}

func TestLibturbojpegGivesGosFramesAtAnySize(t *testing.T) {
	needLibraries(t)
	random := rand.New(rand.NewPCG(4, 4))
	var files [][]byte
	for _, sampling := range [][]byte{grayOnly, yuv444, yuv422, yuv440, yuv420} {
		for i := range 12 {
			p := nvjpegtest.Picture{Width: 1 + random.IntN(1+8*i), Height: 1 + random.IntN(1+8*i), Sampling: sampling, Seed: random.Uint64()}
			files = append(files, afterStart(p.Bytes(), exifSegment(exif(binary.BigEndian, uint16(1+i%8)))))
		}
	}
	want, got := decodeAll(t, files, onCPU, goCodecs), decodeAll(t, files, onCPU)
	assert.Equal(t, []int{0, len(files)}, []int{want.count(decodedByTurbo), got.count(decodedByTurbo)})
	assertAlike(t, want.frames, got.frames)

	for _, f := range want.frames {
		fast, err := media.EncodeFrame(f, media.Quality(100))
		require.NoError(t, err)
		portable, err := media.EncodeFrame(f, media.Quality(100), media.CPUCodecs())
		require.NoError(t, err)
		most, _ := difference(decoded(t, fast.Data).Pix, decoded(t, portable.Data).Pix)
		assert.LessOrEqual(t, most, 3, f.Layout)
	}
}

func TestCPUCodecsGiveTheBytesOfGosCodec(t *testing.T) {
	needLibraries(t)
	data := plainJPEG(1)
	img, err := jpeg.Decode(bytes.NewReader(data))
	require.NoError(t, err)
	var want bytes.Buffer
	require.NoError(t, jpeg.Encode(&want, img, &jpeg.Options{Quality: 90}))

	got, _ := recode(t, [][]byte{data}, onCPU, goCodecs)
	assert.Equal(t, want.Bytes(), got[0].Data)
	dir := t.TempDir()
	require.NoError(t, convert(t, put(t, dir, "in.jpg", data), dir+"/out.jpg", media.CPUCodecs()).err)
	assert.Equal(t, want.Bytes(), content(t, dir, "out.jpg"))

	o := convert(t, dir+"/in.jpg", dir+"/out.jpg", media.NoGPU())
	assert.Equal(t, []int{1, 1}, []int{o.count(decodedByTurbo), o.count(encodedByTurbo)})
}

// smoothJPEG has gradients, in which a shift shows as a difference.
func smoothJPEG(t testing.TB, width, height int, orientation uint16) []byte {
	coarse := &frame.Frame{Layout: frame.Layout{Format: frame.RGB, Width: 8, Height: 6}, Pix: make([]byte, 8*6*3)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(coarse.Pix)
	l := frame.Layout{Format: frame.RGB, Width: width, Height: height}
	f := &frame.Frame{Layout: l, Pix: make([]byte, l.Size())}
	pixel.Resize(f, coarse)
	p, err := media.EncodeFrame(f, media.JPEG())
	require.NoError(t, err)
	return afterStart(p.Data, exifSegment(exif(binary.BigEndian, orientation)))
}

func TestAReducedDecodeGivesTheSameResultButForRounding(t *testing.T) {
	needLibraries(t)
	files := [][]byte{
		smoothJPEG(t, 400, 296, 1), smoothJPEG(t, 400, 296, 6), smoothJPEG(t, 404, 302, 1),
		smoothJPEG(t, 404, 302, 3), smoothJPEG(t, 401, 300, 1),
	}
	for i, c := range []struct {
		op      gpustage.Op
		reduced int
	}{
		{kernels.Resize(30, 0), 3},
		{kernels.Resize(0, 61, kernels.Lanczos), 3},
		{kernels.Resize(50, 20, kernels.Stretch), 3},
		{kernels.Resize(40, 40, kernels.Letterbox), 3},
		{kernels.Resize(40, 40, kernels.Cover), 2}, // The third's part starts at an odd column.
		{kernels.Resize(160, 0), 0},
		{kernels.Resize(900, 0, kernels.ShrinkOnly()), 0},
		{kernels.Resize(30, 0, kernels.Nearest), 0},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			frames := pipeline.Via(pictures(files), media.Decode())
			want := gather(t, frames.Via(gpustage.New(onCPU, goCodecs, c.op)))
			got := gather(t, frames.Via(stage.Queue[*frame.Frame](2)).Via(gpustage.New(onCPU, c.op)))
			assert.Equal(t, []int{0, c.reduced}, []int{want.count(reduced), got.count(reduced)})
			require.Equal(t, each(want.frames, layout), each(got.frames, layout))
			for k, f := range got.frames {
				wantOrigin, gotOrigin := want.frames[k].Origin.Matrix(), f.Origin.Matrix()
				assert.InDeltaSlice(t, wantOrigin[:], gotOrigin[:], 1e-9)
				rgb := frame.Layout{Format: frame.RGB}
				_, mean := difference(in(want.frames[k], rgb).Pix, in(f, rgb).Pix)
				assert.Less(t, mean, 2.0, f.Name)
			}
		})
	}
}

func TestNothingButAResizeEverSeesAReducedFrame(t *testing.T) {
	needLibraries(t)
	frames := pipeline.Via(pictures([][]byte{smoothJPEG(t, 400, 296, 1)}), media.Decode())
	resize := kernels.Resize(30, 0)
	shrink := gpustage.New(onCPU, resize)
	ignore := stage.ForEach(func(context.Context, *frame.Frame) error { return nil })
	var seen []image.Point
	look := stage.Map(func(_ context.Context, f *frame.Frame) (*frame.Frame, error) {
		seen = append(seen, size(f))
		return f, nil
	})
	wrapped := resize
	wrapped.Plan = func(in gpustage.Shape) (gpustage.Plan, error) { return resize.Plan(in) }
	branches := stage.FanOut(frames, 2)
	for kind, p := range map[string]*pipeline.Pipeline{
		"a function":         frames.Via(look).Via(shrink).To(ignore),
		"a crop":             frames.Via(gpustage.New(onCPU, kernels.Crop(0, 0, 200, 200), resize)).To(ignore),
		"a changed resize":   frames.Via(gpustage.New(onCPU, wrapped)).To(ignore),
		"a branch":           pipeline.Join(branches[0].Via(shrink).To(ignore), branches[1].Via(look).To(ignore)),
		"a dead-letter sink": frames.Via(shrink.DeadLetter(stage.Discard[pipeline.Failed[*frame.Frame]]())).To(ignore),
	} {
		o := execute(t, p)
		require.NoError(t, o.err, kind)
		assert.Equal(t, []int{1, 0}, []int{o.count(decodedByTurbo), o.count(reduced)}, kind)
	}
	assert.Equal(t, []image.Point{{400, 296}, {400, 296}}, seen)
}

func TestAHandfulOfFilesDoesNotStartNVJPEG(t *testing.T) {
	_, lib := fakeGPU(t)
	t.Cleanup(gpujpeg.StartForAny(false))
	dir := t.TempDir()
	run := func(files int) outcome {
		for i := range files {
			put(t, dir, fmt.Sprint(i, ".jpg"), nvjpegtest.Picture{Width: 32, Height: 32, Sampling: yuv420}.Bytes())
		}
		out := t.TempDir()
		o := execute(t, media.Open(dir).Via(copier()).To(media.Create(out)))
		require.NoError(t, o.err)
		assert.Len(t, list(t, out), files)
		return o
	}
	o := run(5)
	assert.Equal(t, 1, strings.Count(o.notes(), "nvJPEG would take longer to start"), o.notes())
	require.NoError(t, execute(t, media.Open(dir+"/0.jpg").Via(copier()).To(media.Create(t.TempDir()))).err)
	assert.Empty(t, lib.Calls())

	many := int(gpujpeg.FewPictures()) + 1
	o = run(many)
	assert.Equal(t, []int{many, many}, []int{o.count(decodedOnGPU), o.count(encodedOnGPU)})
	assert.NotContains(t, o.notes(), "longer to start")
}

func TestNVJPEGKeepsTheProfileAndTheMetadata(t *testing.T) {
	photo := afterStart(adobeJPEG(t), exifSegment(photoTags(binary.BigEndian)))
	withNVJPEG(t, func(t *testing.T) {
		var got []media.Picture
		frames := pipeline.Via(pictures([][]byte{photo}), media.Decode()).Via(copier())
		o := execute(t, pipeline.Via(frames, media.Encode(media.KeepMetadata())).To(stage.ToSlice(&got)))
		require.NoError(t, o.err)
		assert.Equal(t, []int{1, 1}, []int{o.count(decodedOnGPU), o.count(encodedOnGPU)})
		f := decoded(t, got[0].Data)
		assert.Equal(t, []any{image.Pt(48, 64), colour.AdobeRGB()}, []any{size(f), f.Profile})
		assert.Contains(t, f.EXIF, "The owner")
		assert.NotContains(t, string(got[0].Data), "The place")
		assertCorners(t, shown(f), 4, shownRed)

		clip := t.TempDir() + "/a.mjpeg"
		require.NoError(t, execute(t, frames.To(media.Create(clip))).err)
		assertCorners(t, openOne(t, clip), 4, shownRed)
	})
}
