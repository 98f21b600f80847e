//go:build race

package pool

// poison overwrites released memory, so that a late read shows as wrong data or as a race.
func poison(mem []byte) {
	for n := copy(mem, "\xde\xad"); n < len(mem); n *= 2 {
		copy(mem[n:], mem[:n])
	}
}
