package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/gpustage"
)

func TestAWrongFrameEndsTheSoak(t *testing.T) {
	w, err := newWork(t.Context(), gpustage.CPU)
	require.NoError(t, err)
	w.want[w.pick(7)].Pix[0]++
	over, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	assert.ErrorContains(t, w.run(over, 0, false), "is not the expected frame 6")
	assert.EqualValues(t, 6, w.frames.Load())
}
