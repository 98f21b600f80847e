package pixel

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel/row"
	"github.com/penstock-go/penstock/internal/testkit/pixeltest"
)

func TestTheQuickBlurOfRGBAGivesTheExactBytes(t *testing.T) {
	if row.NewAlphaBlur([]int16{1, 2, 1}, 14) == nil {
		t.Skip("there is no quick blur on this processor")
	}
	r := rand.New(rand.NewPCG(3, 5))
	bell := func(size int, sigma float64) (weights []float64) {
		for d := -size / 2; d <= size/2; d++ {
			weights = append(weights, math.Exp(-float64(d*d)/(2*sigma*sigma)))
		}
		return weights
	}
	// Each changes byte i of noise. The last three put many results on a half, or very near one.
	pictures := []func(v byte, i int) byte{
		func(v byte, _ int) byte { return v },
		func(v byte, i int) byte { return v | byte(255*(i%4/3)) },
		func(v byte, i int) byte { return v & byte(255*(i/200%2)) },
		func(v byte, i int) byte { return 254 | v | byte(i%4/3) },
		func(v byte, _ int) byte { return 254 | v },
		func(_ byte, i int) byte { return byte(255 * max(i/4%2, i%4/3)) },
	}
	for _, shape := range [][]float64{{1, 2, 1}, {1, 4, 6, 4, 1}, {2, 7, 14, 18, 14, 7, 2}, {1, 1, 1}, bell(5, 1.2), bell(15, 2.6), bell(31, 5)} {
		weights := make([]int16, len(shape))
		Quantize(weights, shape, 14)
		for _, change := range pictures {
			for _, size := range [][2]int{{len(weights) + row.BlurStep, 2}, {600 + r.IntN(16), 2*len(weights) + 6}} {
				l := frame.Layout{Format: frame.RGBA, Width: size[0], Height: size[1]}
				f, want, got := pixeltest.Noise(r, pixeltest.Strided(r, l)), pixeltest.Blank(l), pixeltest.Blank(l)
				for y := range l.Height {
					for i, v := range f.Row(0, y) {
						f.Row(0, y)[i] = change(v, i)
					}
				}
				// Opaque rows follow others, and others follow them.
				f.Row(0, 1)[7], f.Row(0, l.Height-1)[7] = 0, 9
				blur := NewBlur(l, f.Layout, weights, 14)
				require.NotNil(t, blur[0].blur)
				scratch := make([]byte, blur.Scratch())
				blur.Run(got.Pix, f.Pix, scratch)
				blur[0].blur = nil
				blur.Run(want.Pix, f.Pix, scratch)
				require.Equal(t, want.Pix, got.Pix, "%v on %v", weights, l)
			}
		}
	}
}
