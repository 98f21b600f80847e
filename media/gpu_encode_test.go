package media_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/pixel"
	"github.com/penstock-go/penstock/internal/testkit/nvjpegtest"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestTheGPUEncodesWhatItCanAndTheCPUTheRest(t *testing.T) {
	colours := quarters(131, 77, shade(30), shade(220), shade(90), shade(160))
	for i := 0; i < len(colours.Pix); i += 4 {
		colours.Pix[i] = 255 - colours.Pix[i]/2
	}
	source := &frame.Frame{Layout: frame.Layout{Format: frame.RGBA, Width: 131, Height: 77}, Pix: colours.Pix}
	var frames []*frame.Frame
	for _, l := range []frame.Layout{
		{Format: frame.Gray}, {Format: frame.RGB}, {Format: frame.BGR, Stride: 400}, {Format: frame.I420, Range: frame.Full},
		{Format: frame.I444, Range: frame.Full}, {Format: frame.I420}, {Format: frame.NV12}, {Format: frame.RGBA},
	} {
		l.Width, l.Height = source.Width, source.Height
		f := &frame.Frame{Layout: l, Meta: frame.Meta{Name: l.String()}, Pix: make([]byte, l.Size())}
		pixel.Convert(f, source)
		frames = append(frames, f)
	}
	frames = append(frames, &frame.Frame{Layout: frame.Layout{Format: frame.RGB, Width: 1, Height: 1}, Pix: []byte{200, 100, 50}})
	encode := func(t *testing.T, quality int, parts ...gpustage.Part) (results []media.Picture, o outcome) {
		encoded := pipeline.Via(stage.FromSlice(frames).Via(copier(parts...)), media.Encode(media.JPEG(), media.Quality(quality)))
		o = execute(t, encoded.To(stage.ToSlice(&results)))
		require.NoError(t, o.err)
		require.Len(t, results, len(frames))
		return results, o
	}
	want, _ := encode(t, 95, onCPU)
	withEncoder(t, func(t *testing.T) {
		got, o := encode(t, 95)
		assert.Equal(t, 5, o.count(encodedOnGPU), o.notes())
		assert.Contains(t, o.notes(), "4 JPEGs encoded on the CPU")
		assertPicturesAlike(t, want, got)
		assert.Equal(t, "JFIF", string(got[0].Data[6:10]))
		rough, _ := encode(t, 10)
		assert.Less(t, len(rough[1].Data), len(got[1].Data))
	})
}

func TestTheGPUEncodesAnySize(t *testing.T) {
	for _, format := range []frame.Format{frame.Gray, frame.RGB, frame.I420, frame.I444} {
		random := rand.New(rand.NewPCG(3, 3))
		var frames []*frame.Frame
		for i := range 12 {
			l := frame.Layout{Format: format, Range: frame.Full, Width: 32 + random.IntN(1+i*20), Height: 32 + random.IntN(1+i*20)}.Packed()
			f := &frame.Frame{Layout: l, Pix: make([]byte, l.Size())}
			pixel.Resize(f, &frame.Frame{Layout: frame.Layout{Format: frame.RGB, Width: 2, Height: 1}, Pix: []byte{200, 90, 30, 90, 140, 160}})
			frames = append(frames, f)
		}
		t.Run(format.String(), func(t *testing.T) {
			withEncoder(t, func(t *testing.T) {
				var got []media.Picture
				o := execute(t, pipeline.Via(stage.FromSlice(frames).Via(copier()), media.Encode(media.JPEG())).To(stage.ToSlice(&got)))
				require.NoError(t, o.err)
				assert.Equal(t, len(frames), o.count(encodedOnGPU), o.notes())
				for i, f := range frames {
					want, err := media.EncodeFrame(f, media.JPEG())
					require.NoError(t, err)
					most, _ := difference(decoded(t, want.Data).Pix, decoded(t, got[i].Data).Pix)
					assert.LessOrEqual(t, most, 6, f.Layout)
				}
			})
		})
	}
}

// Black and white noise at the highest quality gives the longest codes, and the most bytes that need a zero after them.
// The largest picture takes more than one launch.
func TestTheGPUEncodesNoiseAsWellAsTheCPU(t *testing.T) {
	withoutTurbo(t)
	random := rand.New(rand.NewPCG(4, 4))
	for _, c := range []struct {
		layout  frame.Layout
		quality int
	}{
		{frame.Layout{Format: frame.Gray, Width: 2001, Height: 1601}, 30},
		{frame.Layout{Format: frame.Gray, Width: 200, Height: 100}, 100},
		{frame.Layout{Format: frame.I420, Range: frame.Full, Width: 208, Height: 112}, 100},
		{frame.Layout{Format: frame.I420, Range: frame.Full, Width: 16384, Height: 32}, 1},
		{frame.Layout{Format: frame.I420, Range: frame.Full, Width: 32, Height: 1024}, 85},
	} {
		noise := &frame.Frame{Layout: c.layout.Packed(), Pix: make([]byte, c.layout.Size())}
		for i := range noise.Pix {
			noise.Pix[i] = byte(255 * random.IntN(2))
		}
		want, err := media.EncodeFrame(noise, media.JPEG(), media.Quality(c.quality))
		require.NoError(t, err)
		_, wantError := difference(noise.Pix, decoded(t, want.Data).Pix)
		t.Run(fmt.Sprint(c.layout), func(t *testing.T) {
			withEncoder(t, func(t *testing.T) {
				var got []media.Picture
				frames := stage.FromSlice([]*frame.Frame{noise}).Via(copier())
				o := execute(t, pipeline.Via(frames, media.Encode(media.JPEG(), media.Quality(c.quality))).To(stage.ToSlice(&got)))
				require.Equal(t, 1, o.count(encodedOnGPU), o.notes())
				_, gotError := difference(noise.Pix, decoded(t, got[0].Data).Pix)
				assert.LessOrEqual(t, gotError, 1.02*wantError+0.02)
				assert.InEpsilon(t, len(want.Data), len(got[0].Data), 0.02)
			})
		})
	}
}

func TestFFmpegReadsTheGPUsJPEGWithoutAComplaint(t *testing.T) {
	ffmpeg := testenv.Program(t, "ffmpeg")
	withEncoder(t, func(t *testing.T) {
		got, o := recode(t, [][]byte{nvjpegtest.Picture{Width: 334, Height: 250, Sampling: yuv420}.Bytes()})
		require.Equal(t, 1, o.count(encodedOnGPU), o.notes())
		pixels, err := exec.CommandContext(t.Context(), ffmpeg, "-v", "warning", "-i", put(t, t.TempDir(), "a.jpg", got[0].Data), "-f", "rawvideo", "-").CombinedOutput()
		require.NoError(t, err)
		want := decoded(t, got[0].Data).Pix
		require.Len(t, pixels, len(want))
		most, _ := difference(want, pixels)
		assert.LessOrEqual(t, most, 2)
	})
}
