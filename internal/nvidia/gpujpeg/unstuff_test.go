package gpujpeg

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUnstuffGivesBackWhatWasStuffed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		plain, often := make([]byte, random.IntN(100)), 1+random.IntN(40)
		for i := range plain {
			if plain[i] = byte(random.IntN(3)); random.IntN(often) == 0 {
				plain[i] = 0xff
			}
		}
		stuffed := bytes.ReplaceAll(plain, []byte{0xff}, []byte{0xff, 0})
		tail := slices.Concat([]byte{0xff, eoi}, make([]byte, random.IntN(40)))
		src := slices.Concat(stuffed, tail)
		dst := bytes.Repeat([]byte{7}, len(src)+16)
		n, rest := unstuff(dst[:len(src)], src)
		require.Equal(t, plain, dst[:n])
		require.Equal(t, tail, rest)
		require.Equal(t, bytes.Repeat([]byte{7}, 16), dst[len(src):], "it wrote past the end")

		for _, cut := range [][]byte{stuffed, src[:len(stuffed)+1]} {
			_, rest = unstuff(dst, cut)
			require.Nil(t, rest)
		}
	}
}
