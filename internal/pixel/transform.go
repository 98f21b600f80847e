package pixel

import (
	"math"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

// Transform takes the three samples of a pixel to those of another colour space. Gray counts as RGB with
// equal samples.
type Transform [3]row.Blend

// affine is a 3×3 matrix with the offsets in a fourth column.
type affine [3][4]float64

// NewTransform returns the transform from the colours of src to those of dst.
func NewTransform(dst, src frame.Layout) Transform {
	a := fromRGB(dst).after(toRGB(src))
	if IsGray(dst.Format) && src.Format.IsYUV() {
		// Y is the picture's own gray, whichever matrix made it, and needs no chroma.
		black, luma, _ := span(src.Range)
		y := [4]float64{1 / luma, 0, 0, -black / luma}
		a = affine{y, y, y}
	}
	var t Transform
	for i := range t {
		t[i] = quantize(a[i], a.bits(), src.Format.IsYUV())
	}
	return t
}

// IsGray reports whether a format has no colour.
func IsGray(f frame.Format) bool { return f == frame.Gray || f == frame.GrayFloat32 }

// bits returns the most fractional bits that let every weight fit 16 bits. All channels use the same, so
// that they round gray alike.
func (a affine) bits() int32 {
	bits := 15
	for _, w := range a {
		for math.Ldexp(max(math.Abs(w[0]), math.Abs(w[1]), math.Abs(w[2])), bits) > math.MaxInt16-2 {
			bits--
		}
	}
	return int32(bits)
}

func quantize(a [4]float64, bits int32, fromYUV bool) row.Blend {
	b := row.Blend{Shift: bits}
	fixed := func(v float64) int32 { return int32(math.Round(math.Ldexp(v, int(b.Shift)))) }
	b.Weights = [3]int32{fixed(a[0]), fixed(a[1]), fixed(a[2])}
	// Rounding must not give a colour to gray.
	if fromYUV {
		b.Bias = fixed(a[3]+128*(a[1]+a[2])) - 128*(b.Weights[1]+b.Weights[2])
	} else {
		b.Weights[2] = fixed(a[0]+a[1]+a[2]) - b.Weights[0] - b.Weights[1]
		b.Bias = fixed(a[3])
	}
	b.Bias += 1 << (b.Shift - 1)
	return b
}

// after returns the map that applies first and then a.
func (a affine) after(first affine) (product affine) {
	for i := range product {
		product[i][3] = a[i][3]
		for j := range product[i] {
			for k := range first {
				product[i][j] += float64(a[i][k] * first[k][j])
			}
		}
	}
	return product
}

var unchanged = affine{{0: 1}, {1: 1}, {2: 1}}

func toRGB(l frame.Layout) affine {
	if !l.Format.IsYUV() {
		return unchanged
	}
	r, g, b := lumaWeights(l.Matrix)
	black, luma, chroma := span(l.Range)
	centre := affine{{1 / luma, 0, 0, -black / luma}, {0, 1 / chroma, 0, -128 / chroma}, {0, 0, 1 / chroma, -128 / chroma}}
	return affine{{1, 0, 2 * (1 - r)}, {1, -2 * b * (1 - b) / g, -2 * r * (1 - r) / g}, {1, 2 * (1 - b), 0}}.after(centre)
}

func fromRGB(l frame.Layout) affine {
	if IsGray(l.Format) {
		r, g, b := lumaWeights(frame.BT601)
		return affine{{r, g, b}, {r, g, b}, {r, g, b}}
	}
	if !l.Format.IsYUV() {
		return unchanged
	}
	r, g, b := lumaWeights(l.Matrix)
	black, luma, chroma := span(l.Range)
	u, v := 0.5/(1-b), 0.5/(1-r)
	return affine{{luma, 0, 0, black}, {0, chroma, 0, 128}, {0, 0, chroma, 128}}.
		after(affine{{r, g, b}, {-r * u, -g * u, 0.5}, {0.5, -g * v, -b * v}})
}

func lumaWeights(m frame.Matrix) (r, g, b float64) {
	if m == frame.BT709 {
		return 0.2126, 0.7152, 0.0722
	}
	return 0.299, 0.587, 0.114
}

// span returns the value of black, and the shares of 0 to 255 that luma and chroma use.
func span(r frame.Range) (black, luma, chroma float64) {
	if r == frame.Full {
		return 0, 1, 1
	}
	return 16, 219.0 / 255, 224.0 / 255
}
