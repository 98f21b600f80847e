package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/config"
	"github.com/penstock-go/penstock/media"
)

func TestGivesTheSameBytesAsThePipelineFile(t *testing.T) {
	dir := t.TempDir()
	in, fromGo, fromFile := filepath.Join(dir, "in.y4m"), filepath.Join(dir, "go.y4m"), filepath.Join(dir, "yaml.y4m")
	require.NoError(t, run(media.Pattern(160, 90, 3, 30).To(media.Create(in))))
	require.NoError(t, run(edges(in, fromGo)))

	file, err := config.NewRegistry().Load("../edges.yaml", config.In(in), config.Out(fromFile))
	require.NoError(t, err)
	p, err := file.Pipeline()
	require.NoError(t, err)
	require.NoError(t, run(p))

	want, err := os.ReadFile(fromGo)
	require.NoError(t, err)
	got, err := os.ReadFile(fromFile)
	require.NoError(t, err)
	assert.Greater(t, len(want), 3*160*90)
	assert.Equal(t, want, got)
}
