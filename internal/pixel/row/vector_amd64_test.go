//go:build !purego

package row

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// room gives the memory of the inputs.
var room = func(n int) []byte { return make([]byte, n) }

func noise(r *rand.Rand, n int) []byte {
	b := room(n)
	for i := range b {
		b[i] = Clamp(r.IntN(400) - 72) // with plenty of both extremes
	}
	return b
}

// randomWeights returns an even number of weights, some negative, that add up to about 1<<14.
func randomWeights(r *rand.Rand, taps int) []int16 {
	w := make([]int16, taps)
	for i := range w {
		w[i] = int16((r.IntN(1<<15) - 1<<11) / taps)
	}
	return w
}

func randomSums(r *rand.Rand, n int) []int16 {
	s := make([]int16, n)
	for i := range s {
		s[i] = int16(r.IntN(22000) - 3000)
	}
	return s
}

// rgba returns n pixels whose alpha changes about once in the given number, often to 0 or 255.
func rgba(r *rand.Rand, n, run int) []byte {
	pix := noise(r, 4*n)
	for x := 7; x < len(pix); x += 4 {
		if r.IntN(run) > 0 {
			pix[x] = pix[x-4]
		}
	}
	return pix
}

func randomWarp(r *rand.Rand, channels int) *Warp {
	w := &Warp{Width: 1 + r.IntN(200), Height: 1 + r.IntN(20), Channels: channels, Fill: [4]byte(noise(r, 4)), Nearest: r.IntN(3) == 0}
	w.Stride = w.Width*channels + 4*r.IntN(2)
	// Sixteenths put positions exactly on edges, and on the horizon.
	between := func(from, to int) float64 { return float64(16*from+r.IntN(16*(to-from))) / 16 }
	w.Matrix = [9]float64{between(0, 2), 0.3, between(-20, 5), r.NormFloat64() / 8, between(0, 2), between(-3, 3), 0, 0, 1}
	if r.IntN(3) == 0 {
		w.Matrix[6] = between(-1, 1) / 16
	}
	return w
}

// randomWindow returns the squares around n pixels.
func randomWindow(r *rand.Rand, n, channels int) Window {
	size := []int{3, 3, 3, 3, 5, 5, 5, 5, 7, 7, 15, 17, 31}[r.IntN(13)]
	if n > 100 {
		size = min(size, 7) // Plain Go would take long.
	}
	pitch := (n + size - 1) * channels
	w := Window{Pix: noise(r, size*pitch), Lines: r.Perm(size), Channels: channels}
	for k := range w.Lines {
		w.Lines[k] *= pitch
	}
	for i, least := 0, byte(r.IntN(256)>>r.IntN(3)); i < len(w.Pix); i++ {
		w.Pix[i] = max(w.Pix[i], least) // so that counts get large
	}
	return w
}

// Each case writes up to 4n bytes to the front of out.
var cases = map[string]func(r *rand.Rand, out []byte, n int){
	"Mix": func(r *rand.Rand, out []byte, n int) {
		weight := func() int32 { return r.Int32N(1<<16) - 1<<15 }
		blend := Blend{[3]int32{weight(), weight(), weight()}, weight() << 7, 13 + r.Int32N(3)}
		Mix(out[:n], noise(r, n), noise(r, n), noise(r, n), &blend)
	},
	"Split3": func(r *rand.Rand, out []byte, n int) { Split3(out[:n], out[n:], out[2*n:], noise(r, 3*n)) },
	"Merge3": func(r *rand.Rand, out []byte, n int) { Merge3(out[:3*n], noise(r, n), noise(r, n), noise(r, n)) },
	"Split2": func(r *rand.Rand, out []byte, n int) { Split2(out[:n], out[n:], noise(r, 2*n)) },
	"Merge2": func(r *rand.Rand, out []byte, n int) { Merge2(out[:2*n], noise(r, n), noise(r, n)) },
	"Split4": func(r *rand.Rand, out []byte, n int) {
		Split4(out[:n], out[n:], out[2*n:], out[3*n:], noise(r, 4*n), noise(r, 4*n))
	},
	"Merge4": func(r *rand.Rand, out []byte, n int) {
		Merge4(out[:4*n], noise(r, n), noise(r, n), noise(r, n), noise(r, n), noise(r, 4*n))
	},
	"Double": func(r *rand.Rand, out []byte, n int) { Double(out[:n], noise(r, (n+1)/2)) },
	"Halve":  func(r *rand.Rand, out []byte, n int) { Halve(out[:(n+1)/2], noise(r, n), noise(r, n)) },
	"Least": func(r *rand.Rand, out []byte, n int) {
		Least(out[:n], noise(r, n), noise(r, n+8), r.Perm(9)[:r.IntN(10)])
	},
	"Greatest": func(r *rand.Rand, out []byte, n int) {
		Greatest(out[:n], noise(r, n), noise(r, n+8), r.Perm(9)[:r.IntN(10)])
	},
	"Unsharp": func(r *rand.Rand, out []byte, n int) {
		copy(out, noise(r, n))
		Unsharp(out[:n], noise(r, n), r.IntN(1<<15)>>r.IntN(8), r.IntN(256)>>r.IntN(8))
	},
	"Cover": func(r *rand.Rand, out []byte, n int) {
		copy(out, noise(r, n))
		Cover(out[:n], noise(r, n), noise(r, n))
	},
	"Sobel": func(r *rand.Rand, out []byte, n int) { Sobel(out[:n], noise(r, n+2), noise(r, n+2), noise(r, n+2)) },
	"Weigh": func(r *rand.Rand, out []byte, n int) {
		taps, sums := 2+2*r.IntN(4), make([]int16, n)
		Weigh(sums, noise(r, n+taps), r.Perm(taps), randomWeights(r, taps), 14+r.IntN(9))
		for i, s := range sums {
			out[2*i], out[2*i+1] = byte(s), byte(s>>8)
		}
	},
	"Stencil": func(r *rand.Rand, out []byte, n int) {
		taps := 2 + 2*r.IntN(8)
		Stencil(out[:n], noise(r, n+taps), r.Perm(taps), randomWeights(r, taps), r.Int32N(1<<22)-1<<21, 4+r.IntN(12))
	},
	"Slide": func(r *rand.Rand, out []byte, n int) {
		taps, step := 2+2*r.IntN(4), 1+r.IntN(3)
		Slide(out[:n], randomSums(r, n+(taps-1)*step), step, randomWeights(r, taps), 14)
	},
	"Resample": func(r *rand.Rand, out []byte, n int) {
		taps, channels := 2+2*r.IntN(4), 1+r.IntN(3)
		starts, weights := make([]int32, n), []int16{}
		for x := range starts {
			starts[x], weights = r.Int32N(100), append(weights, randomWeights(r, taps)...)
		}
		slices.Sort(starts)
		Resample(out[:n*channels], randomSums(r, (100+taps)*channels+Slack), channels, starts, weights, 14+r.IntN(4))
	},
	"CountAlpha": func(r *rand.Rand, out []byte, n int) {
		binary.LittleEndian.PutUint32(out, uint32(CountAlpha(rgba(r, n, 1), byte(255*r.IntN(2)))))
	},
	"Opaque": func(r *rand.Rand, out []byte, n int) {
		pix := noise(r, 4*n)
		KeepAlpha(pix, slices.Repeat([]byte{255}, 4*n))
		if pix[4*r.IntN(n)+3] -= byte(r.IntN(2)); Opaque(pix) {
			out[0] = 1
		}
	},
	"Visible":   func(r *rand.Rand, out []byte, n int) { Visible(out[:4*n], rgba(r, n, 1), rgba(r, n, 1)) },
	"KeepAlpha": func(r *rand.Rand, out []byte, n int) { copy(out, rgba(r, n, 1)); KeepAlpha(out[:4*n], rgba(r, n, 1)) },
	"OverWhite": func(r *rand.Rand, out []byte, n int) { copy(out, noise(r, n)); OverWhite(out[:n], noise(r, n)) },
	"KeepAlphaAndHidden": func(r *rand.Rand, out []byte, n int) {
		copy(out, rgba(r, n, 1))
		KeepAlphaAndHidden(out[:4*n], rgba(r, n, 1))
	},
	"WeighByAlpha and ResampleByAlpha": func(r *rand.Rand, out []byte, n int) {
		down, across, width := 2+2*r.IntN(4), 1+r.IntN(7), 8+r.IntN(60)
		pix, offsets, sums := rgba(r, width+down, 1+r.IntN(9)), r.Perm(down), make([]float64, 4*width)
		for k := range offsets {
			offsets[k] *= 4
		}
		WeighByAlpha(sums, pix, offsets, randomWeights(r, down), 14+r.IntN(2))
		starts, weights := make([]int32, n), make([]float64, n*across)
		for i := range weights {
			starts[i/across], weights[i] = r.Int32N(int32(width-across+1)), float64((r.IntN(1<<15)-1<<13)/across)
		}
		slices.Sort(starts)
		ResampleByAlpha(out[:4*n], sums, starts, weights, 14, pix)
	},
	"Median": func(r *rand.Rand, out []byte, n int) {
		w := randomWindow(r, n, 1+r.IntN(4))
		Median(out[:n*w.Channels], w, make([]byte, MedianScratch(len(w.Lines))))
	},
	"MedianOfRows": func(r *rand.Rand, out []byte, n int) {
		channels := 1 + r.IntN(4)
		length := (n + 2) * channels
		w := Window{Pix: noise(r, 3*length), Lines: []int{length, 2 * length, 0}, Channels: channels}
		MedianOfRows(out[r.IntN(32):][:length], w)
	},
	"VisibleMedian": func(r *rand.Rand, out []byte, n int) {
		w := randomWindow(r, n, 4)
		for x := 3; x < len(w.Pix); x += 4 * (1 + r.IntN(4)) {
			w.Pix[x] = 0
		}
		VisibleMedian(out[:4*n], w, make([]byte, MedianScratch(len(w.Lines))))
		KeepAlpha(out[:4*n], w.Pix)
	},
	"Warp": func(r *rand.Rand, out []byte, n int) {
		w := randomWarp(r, 1+r.IntN(3))
		w.Row(out[:n*w.Channels], noise(r, w.Stride*w.Height), r.IntN(10))
	},
	"Warp of RGBA": func(r *rand.Rand, out []byte, n int) {
		w := randomWarp(r, 4)
		w.Row(out[:4*n], rgba(r, w.Stride*w.Height/4, 500), r.IntN(10))
	},
	"Reorder": func(r *rand.Rand, out []byte, n int) {
		o := Order{From: [3]byte{2, 1, 0}, Dst: 3 + r.IntN(2), Src: 3 + r.IntN(2)}
		Reorder(out[:n*o.Dst], noise(r, n*o.Src), o)
	},
	"Reverse": func(r *rand.Rand, out []byte, n int) {
		channels := 1 + r.IntN(4)
		Reverse(out[:n*channels], noise(r, n*channels), channels)
	},
	"Demosaic": func(r *rand.Rand, out []byte, n int) {
		Demosaic(out[:n], out[n:], out[2*n:], noise(r, n+2), noise(r, n+2), noise(r, n+2), r.IntN(2))
	},
	"Follow": func(r *rand.Rand, out []byte, n int) {
		background := make([]int32, n)
		for x := range background {
			background[x] = r.Int32N(256) << LevelBits >> r.IntN(2)
		}
		count := Follow(out[:n], noise(r, n), background, r.Int32N(256), r.Int32N(1<<RateBits+1))
		for x, v := range background {
			out[n+3*x], out[n+3*x+1], out[n+3*x+2] = byte(v), byte(v>>8), byte(v>>16)
		}
		binary.LittleEndian.PutUint32(out[4*n:], uint32(count))
	},
}

func TestAssemblyEqualsPlainGoAndStaysInItsRow(t *testing.T) { compareWithPlainGo(t) }

func compareWithPlainGo(t *testing.T) {
	if !useVectors {
		t.Skip("the processor has no AVX2")
	}
	t.Cleanup(func() { useVectors = true })
	for name, run := range cases {
		for n := 1; n < 300; n++ {
			var out [2][]byte
			for i := range out {
				useVectors, out[i] = i == 1, slices.Repeat([]byte{0xA5}, 4*n+64)
				run(rand.New(rand.NewPCG(uint64(n), 1)), out[i], n)
			}
			require.Equal(t, out[0], out[1], "%s of %d", name, n)
		}
	}
}
