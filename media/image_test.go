package media_test

import (
	"image"
	"image/color"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media"
)

func TestImagesWithAnyOriginAndStrideKeepTheirPixels(t *testing.T) {
	random, r := rand.NewChaCha8([32]byte{}), image.Rect(-4, -2, 13, 9)
	type cuttable interface {
		image.Image
		SubImage(image.Rectangle) image.Image
	}
	gray, nrgba, gray16, cmyk := image.NewGray(r), image.NewNRGBA(r), image.NewGray16(r), image.NewCMYK(r)
	rgba := image.NewRGBA(r)
	images, samples := []cuttable{gray, nrgba, gray16, cmyk, rgba}, [][]byte{gray.Pix, nrgba.Pix, gray16.Pix, cmyk.Pix}
	for ratio := range image.YCbCrSubsampleRatio410 + 1 {
		img := image.NewYCbCr(r, ratio)
		images, samples = append(images, img), append(samples, img.Y, img.Cb, img.Cr)
	}
	for _, s := range samples {
		_, _ = random.Read(s)
	}
	for i := range r.Dx() * r.Dy() {
		rgba.Set(r.Min.X+i%r.Dx(), r.Min.Y+i/r.Dx(), color.NRGBA{byte(i), 200, 90, byte(128 + i%128)})
	}
	for _, whole := range images {
		for _, part := range []image.Rectangle{r, image.Rect(2, 2, 9, 7), image.Rect(1, 3, 12, 8), image.Rect(5, 5, 6, 6)} {
			img := whole.SubImage(part)
			f := frameOf(t, img, frame.Meta{})
			require.Equal(t, part.Size(), size(f))
			for i := range part.Dx() * part.Dy() {
				x, y := i%part.Dx(), i/part.Dx()
				want, _ := color.NRGBAModel.Convert(img.At(part.Min.X+x, part.Min.Y+y)).(color.NRGBA)
				if c, ok := img.(*image.NRGBA); ok {
					want = c.NRGBAAt(part.Min.X+x, part.Min.Y+y)
				}
				assertColour(t, want, f, x, y, 2)
			}
			f.Release()
		}
	}
}

func TestImagesAndFramesShareMemoryWhereTheLayoutAllows(t *testing.T) {
	img, _ := flat(8, 8, red).SubImage(image.Rect(2, 2, 5, 5)).(*image.NRGBA)
	f := frameOf(t, img, frame.Meta{})
	back, err := media.ToImage(f)
	require.NoError(t, err)
	img.SetNRGBA(4, 4, blue)
	assert.Equal(t, blue, back.At(2, 2))

	yuv := in(f, frame.Layout{Format: frame.I420, Range: frame.Full})
	back, err = media.ToImage(yuv)
	require.NoError(t, err)
	require.IsType(t, &image.YCbCr{}, back)
	assert.Same(t, &yuv.Pix[0], &back.(*image.YCbCr).Y[0])

	back, err = media.ToImage(in(f, frame.Layout{Format: frame.NV12, Matrix: frame.BT709}))
	require.NoError(t, err)
	assertColour(t, red, frameOf(t, back, frame.Meta{}), 0, 0, 2)
}

func TestEmptyImagesAndFramesAreErrors(t *testing.T) {
	for _, img := range []image.Image{nil, image.NewGray(image.Rectangle{}), image.NewUniform(red)} {
		_, err := media.FromImage(img)
		assert.Error(t, err)
	}
	_, err := media.ToImage(nil)
	assert.Error(t, err)
}

func TestPaddedFramesAreWrittenLikeTheirPackedCopies(t *testing.T) {
	dir, source := t.TempDir(), frameOf(t, quarters(7, 5, red, green, blue, sand), frame.Meta{})
	for format := frame.Gray; format <= frame.RGBFloat32; format++ {
		for _, ext := range []string{".png", ".jpg", ".y4m", ".npy"} {
			write(t, filepath.Join(dir, "packed"+ext), in(source, frame.Layout{Format: format, Range: frame.Full}))
			write(t, filepath.Join(dir, "padded"+ext), in(source, frame.Layout{Format: format, Range: frame.Full, Stride: 64}))
			assert.Equal(t, content(t, dir, "packed"+ext), content(t, dir, "padded"+ext), "%v%s", format, ext)
		}
	}
}
