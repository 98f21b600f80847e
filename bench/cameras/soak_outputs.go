package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/penstock-go/penstock/internal/testkit/rtsptest"
)

// lineReader follows the soak's file of JSON lines as it grows.
type lineReader struct {
	path                   string
	offset                 int64
	count, looked, objects int

	version         string               // the mark of the version that wrote the last line
	latest          map[string]time.Time // when each camera's last frame in that version was captured
	lookedInVersion bool
}

func newLineReader(path string) *lineReader {
	return &lineReader{path: path, latest: map[string]time.Time{}}
}

// read takes in the whole lines that are new.
func (r *lineReader) read() error {
	file, err := os.Open(r.path)
	if errors.Is(err, fs.ErrNotExist) && r.offset == 0 {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(r.offset, io.SeekStart); err != nil {
		return err
	}
	text, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	r.offset += int64(len(text))
	for line := range bytes.Lines(text) {
		if err := r.note(line); err != nil {
			return fmt.Errorf("line %d of the output: %w", r.count, err)
		}
	}
	return nil
}

func (r *lineReader) note(text []byte) error {
	var line struct {
		Source   string
		Captured time.Time
		Looked   bool
		Objects  []struct{}
		Lines    map[string]struct{}
	}
	r.count++
	if err := json.Unmarshal(text, &line); err != nil {
		return err
	}
	for mark := range line.Lines {
		if mark != r.version {
			r.version, r.lookedInVersion = mark, false
			clear(r.latest)
		}
	}
	r.latest[line.Source] = line.Captured
	if line.Looked {
		r.looked++
		r.objects += len(line.Objects)
		r.lookedInVersion = true
	}
	return nil
}

// archive checks the segments of the steady cameras as they are closed, before max_size deletes them.
type archive struct {
	folder   string
	clip     *rtsptest.Media
	maxSize  int64
	cameras  map[string]*checked
	segments int
}

// checked is how far a camera's recording has been checked.
type checked struct {
	segments, frames int
	sent             int // the frames that the recording must have in the end
}

func newArchive(folder string, clip *rtsptest.Media, cameras []soakCamera, maxSize int64) *archive {
	a := &archive{folder: folder, clip: clip, maxSize: maxSize, cameras: map[string]*checked{}}
	for _, c := range cameras {
		a.cameras[c.name] = new(checked)
	}
	return a
}

// path returns the segment that has so many before it. The first has the number 1.
func (a *archive) path(camera string, before int) string {
	return filepath.Join(a.folder, camera, fmt.Sprintf("%06d.mp4", before+1))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// checkClosed checks that each new segment goes on with the frame that the camera sent next. A segment is closed once the
// next one exists.
func (a *archive) checkClosed() error {
	for name, c := range a.cameras {
		for exists(a.path(name, c.segments+1)) {
			r, err := readSegments(a.path(name, c.segments))
			if err == nil {
				err = r.continues(a.clip, c.frames)
			}
			if err != nil {
				return fmt.Errorf("segment %d of %s: %w", c.segments+1, name, err)
			}
			c.frames += len(r.video)
			c.segments++
			a.segments++
		}
	}
	return nil
}

// checkSize allows half as much again as max_size, because open segments grow between two deletions.
func (a *archive) checkSize() error {
	if size := bytesIn(a.folder); size > a.maxSize*3/2 {
		return fmt.Errorf("the segments take %d bytes, and max_size is %d", size, a.maxSize)
	}
	return nil
}

func (a *archive) hasDeleted() bool {
	for name := range a.cameras {
		if exists(a.path(name, 0)) {
			return false
		}
	}
	return true
}

func (a *archive) complete() bool {
	for _, c := range a.cameras {
		if c.frames < c.sent {
			return false
		}
	}
	return true
}
