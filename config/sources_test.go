package config_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/internal/testkit/clips"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/nvdectest"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
)

func TestTheGPUSettingsReachTheDecoderOfAFileWithoutOps(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	clip := clips.Get(t, "h264.mp4")
	library := nvdectest.Install(t, fakecuda.Install(t))
	for _, gpu := range []string{"cpu", "{codecs: cpu}"} {
		run := newRig().load(t, fmt.Sprintf("gpu: %s\nsource: {file: %q}\nsink: discard", gpu, clip.Path)).Start(t.Context())
		require.NoError(t, run.Wait())
		assert.Contains(t, run.Stats().Stages[0].Notes["decoder"], "decoded by ffmpeg", gpu)
	}
	assert.Empty(t, library.Calls())
}
