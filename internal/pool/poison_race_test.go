//go:build race

package pool

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReleasedMemoryIsOverwritten(t *testing.T) {
	h := Get(1000)
	late := h.Bytes()
	clear(late)
	h.Count().Release()
	assert.Equal(t, bytes.Repeat([]byte{0xde, 0xad}, 500), late)
}
