//go:build !purego

package row

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func noise(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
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

// Each case writes up to 3n bytes to the front of out.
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
	"Double": func(r *rand.Rand, out []byte, n int) { Double(out[:n], noise(r, (n+1)/2)) },
	"Halve":  func(r *rand.Rand, out []byte, n int) { Halve(out[:(n+1)/2], noise(r, n), noise(r, n)) },
	"Min":    func(r *rand.Rand, out []byte, n int) { copy(out, noise(r, n+3)); Min(out[:n], out, out[3:]) },
	"Max":    func(r *rand.Rand, out []byte, n int) { copy(out, noise(r, n+1)); Max(out[:n], out, out[1:]) },
	"Sobel":  func(r *rand.Rand, out []byte, n int) { Sobel(out[:n], noise(r, n+2), noise(r, n+2), noise(r, n+2)) },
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
}

func TestAssemblyEqualsPlainGoAndStaysInItsRow(t *testing.T) {
	if !useVectors {
		t.Skip("the processor has no AVX2")
	}
	t.Cleanup(func() { useVectors = true })
	for name, run := range cases {
		for n := 1; n < 300; n++ {
			var out [2][]byte
			for i := range out {
				useVectors, out[i] = i == 1, slices.Repeat([]byte{0xA5}, 3*n+64)
				run(rand.New(rand.NewPCG(uint64(n), 1)), out[i], n)
			}
			require.Equal(t, out[0], out[1], "%s of %d", name, n)
		}
	}
}
