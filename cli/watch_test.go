//go:build unix

package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/bluenviron/mediacommon/v2/pkg/formats/fmp4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/internal/testkit/rtsptest"
)

// edit saves the job's file, and returns what the job prints up to the line that ends as given.
func (j *job) edit(text, end string) string {
	j.t.Helper()
	save(j.t, j.Dir+"/p.yaml", text)
	return j.until(end)
}

func (j *job) until(end string) (printed string) {
	j.t.Helper()
	for !strings.HasSuffix(printed, end+"\n") {
		line, err := j.stderr.ReadString('\n')
		require.NoError(j.t, err, printed)
		printed += line
	}
	return printed
}

func (j *job) stop() string {
	j.t.Helper()
	j.signalGroup(syscall.SIGINT)
	status, stderr := j.end()
	require.Zero(j.t, status, stderr)
	return stderr
}

func (j *job) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(j.Dir, pattern))
	require.NoError(j.t, err)
	return paths
}

func (j *job) read(path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(j.t, err)
	return data
}

func TestWatchKeepsACameraRecordingThroughBadAndGoodEdits(t *testing.T) {
	door := rtsptest.Start(t, rtsptest.Options{}).Add("door", rtsptest.Stream{Media: rtsptest.JPEGs(64, 48, 100), Speed: 2})
	with := func(stage string) string {
		return fmt.Sprintf("source: {cameras: {door: '%s'}}\nstages: [branch: {sink: {record: 'rec/{source}{index}.mp4'}}, %s]\nsink: discard", door.URL(), stage)
	}
	j := startJob(t, with("gray"), "--watch")
	j.await("metrics", `stage_out_total\{[^}]*stage="gray"[^}]*\} \d\d`)

	assert.Contains(t, j.edit(with("grey"), "not reloaded; the old pipeline goes on"), `p.yaml:2:63: unknown stage "grey"`)
	// This passes the check, and fails at the first frame.
	assert.Contains(t, j.edit(with("crop: {x: 500, y: 0, width: 8, height: 8}"), "the one before it runs again"), `stage "crop"`)
	j.edit(with("flip"), "p.yaml: reloaded")
	j.await("metrics", `stage_out_total\{[^}]*stage="flip"[^}]*\} \d\d`)
	j.await("pictures", `"Source":"door"`)
	j.await("readyz", "running")
	sentByNow := len(door.Sent()[0])
	assert.NotContains(t, j.stop(), "carried over")

	require.Len(t, door.Sent(), 1, "the camera was connected again")
	recorded := 0
	for _, path := range j.files("rec/*.mp4") {
		data := j.read(path)
		var parts fmp4.Parts
		require.NoError(t, parts.Unmarshal(data[bytes.Index(data, []byte("moof"))-4:]))
		for _, part := range parts {
			for _, sample := range part.Tracks[0].Samples {
				// RTP carries a JPEG without its headers.
				want := door.Sent()[0][recorded].Data
				require.True(t, bytes.HasSuffix(sample.Payload, want[bytes.Index(want, []byte("\xff\xda"))+14:]), "frame %d, in %s", recorded, path)
				recorded++
			}
		}
	}
	assert.Greater(t, recorded, sentByNow/2)
	assert.Len(t, j.files("rec/*.mp4"), 3, "the pipeline that failed has recorded")
}

func TestQuickReloadsKeepOnlyTheLatestVersionsAndTheOldest(t *testing.T) {
	current := &version{text: "0"}
	for i := range 9 {
		next := &version{text: fmt.Sprint(i + 1)}
		next.succeed(current)
		current = next
	}
	var kept []string
	for v := current; v != nil; v = v.before {
		kept = append(kept, v.text)
	}
	assert.Equal(t, []string{"9", "8", "0"}, kept)
}

func TestWatchLosesNoAckedItem(t *testing.T) {
	with := func(output string) string {
		return "source: numbers\nstages: [queue: 50, throttle: 2000]\nsink: {jsonl: " + output + "}"
	}
	j := startJob(t, with("a.jsonl"), "--watch")
	j.edit(with("p.yaml/b.jsonl"), "the one before it runs again")
	j.edit(with("b.jsonl"), "p.yaml: reloaded")
	j.await("metrics", `stage_out_total\{[^}]*stage="jsonl"[^}]*\} \d\d`)
	j.stop()
	first, second := string(j.read(j.Dir+"/a.jsonl")), string(j.read(j.Dir+"/b.jsonl"))
	assert.NotEmpty(t, first)
	assert.NotEmpty(t, second)
	assert.Equal(t, string(j.read(j.Dir+"/acked")), first+second)
}

func TestWatchKeepsWhatALiveSourceHasWritten(t *testing.T) {
	with := func(width int) string {
		return fmt.Sprintf("source: {pattern: {width: %d, height: 8, fps: 100, realtime: true}}\n", width) +
			"stages: [take: 3, branch: {sink: {file: out/}}]\nsink: {file: a.y4m}"
	}
	const waiting = "waiting for a change; press Ctrl-C to stop"
	j := startJob(t, with(8), "--watch")
	j.until(waiting)
	assert.Contains(t, j.edit(with(16), waiting), "is now a.1.y4m")
	assert.Contains(t, string(j.read(j.Dir+"/a.1.y4m")), " W8 ")
	assert.Contains(t, string(j.read(j.Dir+"/a.y4m")), " W16 ")
	assert.Len(t, j.files("out/*"), 6)

	// Files can be read again, so their outputs are replaced. A failure does not end the wait.
	assert.Contains(t, j.edit("source: {file: missing.png}\nsink: {file: a.y4m}", waiting), "missing.png")
	j.edit("source: {file: out/000001.png}\nsink: {file: a.y4m}", waiting)
	assert.Contains(t, string(j.read(j.Dir+"/a.y4m")), " W8 ")
	assert.Len(t, j.files("*.y4m"), 2)
	j.stop()
}

func TestWatchGoesOnWithStandardInputAtTheNextLine(t *testing.T) {
	with := func(output string) string { return "source: {jsonl: '-'}\nsink: {jsonl: " + output + "}" }
	j := startJob(t, with("a.jsonl"), "--watch")
	fmt.Fprint(j.stdin, "{\"n\":1}\n{\"n\"")
	j.await("metrics", `stage_out_total\{[^}]*\} 1`)
	j.edit(with("p.yaml/b.jsonl"), "the one before it runs again")
	fmt.Fprint(j.stdin, ":2}\n{\"n\":3}\n")
	j.await("metrics", `stage_out_total\{[^}]*\} 2`)
	j.stop()
	assert.Equal(t, "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n", string(j.read(j.Dir+"/a.jsonl")))
}
