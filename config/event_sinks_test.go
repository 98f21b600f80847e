package config_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/config"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
)

const twoFrames = "source: {pattern: {width: 16, height: 16, frames: 2, fps: 100%s}}\n"

func linesIn(t *testing.T, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

func TestJSONLAppendsAfterALiveSourceUnlessToldOtherwise(t *testing.T) {
	for _, c := range []struct {
		source, sink string
		lines        int
	}{
		{"", "", 2},
		{"", ", append: true", 4},
		{", realtime: true", "", 4},
		{", realtime: true", ", append: false", 2},
	} {
		path := filepath.Join(t.TempDir(), "events.jsonl")
		for range 2 {
			newRig().run(t, fmt.Sprintf(twoFrames+"sink: {jsonl: {path: %q%s}}", c.source, path, c.sink))
		}
		lines := linesIn(t, path)
		require.Len(t, lines, c.lines, c)
		assert.Equal(t, c.source != "", strings.Contains(lines[0], `"captured"`), c)
	}
}

func TestOutChoosesTheSinkByItsPath(t *testing.T) {
	for _, c := range []struct{ sink, out, want string }{
		{"", "x.jsonl", "jsonl"},
		{"sink: {file: {path: x.mp4, quality: 50}}", "x.NDJSON", "jsonl"},
		{"sink: {webhook: 'http://example.test'}", "x.jsonl", "jsonl"},
		{"sink: {jsonl: x.jsonl}", "-", "jsonl"},
		{"sink: {jsonl: x.jsonl}", "x.log", "jsonl"},
		{"sink: {jsonl: x.jsonl}", "x.mp4", "write"},
		{"sink: {jsonl: x.jsonl}", "x.webp", "write"},
		{"sink: {jsonl: x.jsonl}", "out/*.avif", "write"},
		{"sink: {jsonl: x.jsonl}", "out/", "write"},
	} {
		names := stageNames(t, newRig().load(t, fmt.Sprintf(twoFrames, "")+c.sink, config.Out(c.out)))
		assert.Equal(t, c.want, names[len(names)-1], c)
	}
	assert.ErrorContains(t, findings(t, "sink: {file: x.jsonl}"), "use the sink jsonl")
}

func TestAWebhookSendsItsHeadersAsTheyAreWritten(t *testing.T) {
	got := make(chan string, 3)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got <- r.Header.Get("X-Id") + " " + r.Header.Get("X-On") + " " + string(body)
	}))
	defer server.Close()
	newRig().run(t, fmt.Sprintf("source: {numbers: [1, 2]}\nstages: [batch: 2]\nsink: {webhook: {url: %q, headers: {X-Id: 007, X-On: true}}, retry: 2, timeout: 1m}", server.URL))
	assert.Equal(t, "007 true [1,2]", <-got)
}

func TestNoFrameIsCopiedBackForALineOfJSON(t *testing.T) {
	testenv.ReleasesBuffers(t)
	fake := fakecuda.Install(t)
	for _, kernel := range []string{"gray", "morph"} {
		fake.Serve(kernel, func(*fakecuda.Launch) {})
	}
	fake.Serve("motion", func(l *fakecuda.Launch) { fakecuda.Slice[uint32](l, l.Ptr(3), 1)[0] = 64 })
	path := filepath.Join(t.TempDir(), "events.jsonl")
	run := newRig().load(t, fmt.Sprintf(`
source: {pattern: {width: 16, height: 16, frames: 8}}
stages:
  - erode
  - throttle: {rate: 1000, per_source: true}
  - motion: {output: picture}
  - sample: {every: 2, per_source: true}
  - take: {count: 3, per_source: true}
sink: {jsonl: %q}
gpu: cuda`, path)).Start(t.Context())
	require.NoError(t, run.Wait())
	counters := map[string]int64{}
	for _, stage := range run.Stats().Stages {
		for name, n := range stage.Counters {
			counters[name] += n
		}
	}
	assert.LessOrEqual(t, counters[devmem.CopiedIn], int64(8))
	assert.Zero(t, counters[devmem.CopiedBack])
	lines := linesIn(t, path)
	require.Len(t, lines, 3)
	assert.Contains(t, lines[2], `"index":4,`)
	assert.Contains(t, lines[2], `"score":0.25`)
}
