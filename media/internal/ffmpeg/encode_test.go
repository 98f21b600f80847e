package ffmpeg

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/penstock-go/penstock/frame"
)

func TestABuildWithoutX264GetsNoneOfItsOptions(t *testing.T) {
	assert.Contains(t, encodeArgs(program{x264: true}, frame.Layout{}, 1000), "-crf")
	assert.NotContains(t, encodeArgs(program{}, frame.Layout{}, 1000), "-crf")
}
