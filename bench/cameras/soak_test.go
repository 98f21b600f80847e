//go:build linux

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/testkit/clips"
	"github.com/penstock-go/penstock/internal/testkit/onnxtest"
	"github.com/penstock-go/penstock/internal/testkit/rtsptest"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/media/camera"
)

// TestMain lets the test's program be the server too.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == serveCommand {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestTheSoakSeesItsEditsTakeEffect(t *testing.T) {
	s, err := startSoak(t.Context(), settings{
		video: clips.Get(t, "h264.mp4").Path, model: onnxtest.YOLOX(t, 1), detect: 5, cameras: 3, device: gpustage.CPU, folder: t.TempDir(),
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, s.close(t.Output(), nil)) }()

	require.NoError(t, s.addGuests(t.Context()))
	require.NoError(t, s.saveBrokenFile(t.Context()))
	assert.Equal(t, "version1", s.lines.version)
	assert.Contains(t, s.lines.latest, "camera-1-visit-0")
	assert.NoError(t, s.await(t.Context(), "an object and a segment", func() bool { return s.lines.objects > 0 && s.archive.segments > 0 }))
}

func TestTheSoakNoticesASegmentThatDoesNotGoOn(t *testing.T) {
	clip, folder := clips.Get(t, "h264.mp4"), t.TempDir()
	m, err := rtsptest.Load(clip.Path)
	require.NoError(t, err)
	for range 3 {
		require.NoError(t, media.Open(clip.Path).To(camera.Record(filepath.Join(folder, "door", "{index}.mp4"))).Run(t.Context()))
	}
	a := newArchive(folder, m, []soakCamera{{name: "door"}}, 1)
	require.NoError(t, a.checkClosed())
	assert.Equal(t, checked{segments: 2, frames: 2 * len(m.Video)}, *a.cameras["door"])
	assert.ErrorContains(t, a.checkSize(), "max_size is 1")

	*a.cameras["door"] = checked{segments: 1, frames: len(m.Video) - 1}
	assert.ErrorContains(t, a.checkClosed(), "segment 2 of door: frame")
}
