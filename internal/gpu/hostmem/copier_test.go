package hostmem

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACopyOfAnySizeAndAlignmentWritesExactlyItsBytes(t *testing.T) {
	var c Copier
	defer c.Close()
	var task CopyTask
	random, noise := rand.New(rand.NewPCG(1, 1)), make([]byte, 3*copyShare)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for i := range 64 {
		src := noise[random.IntN(64):][:2*copyShare+random.IntN(copyPiece)*(i%4)]
		got, want := make([]byte, len(src)+128), make([]byte, len(src)+128)
		c.Copy(&task, got[i:][:len(src)], src)
		copy(want[i:], src)
		require.True(t, bytes.Equal(want, got), "%d bytes to offset %d", len(src), i)
	}
}
