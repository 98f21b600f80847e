//go:build !purego

package row

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Each input lies against a page that cannot be read, first at its end and then at its start.
func TestAssemblyReadsNothingOutsideItsInputs(t *testing.T) {
	const size = 1 << 16
	var regions [8][]byte
	for i := range regions {
		page := os.Getpagesize()
		mem, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, unix.Munmap(mem)) })
		regions[i] = mem[page:][:size:size]
		require.NoError(t, unix.Mprotect(regions[i], unix.PROT_READ|unix.PROT_WRITE))
	}
	ordinary, taken := room, 0
	t.Cleanup(func() { room = ordinary })
	for _, atEnd := range []int{1, 0} {
		room = func(n int) []byte {
			taken++
			return regions[taken%len(regions)][atEnd*(size-n):][:n:n]
		}
		compareWithPlainGo(t)
	}
}
