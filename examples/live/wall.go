package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// A wall keeps a hub's sources in step with the command line and the list.
type wall struct {
	hub   *stage.Hub[*frame.Frame]
	fixed []string
	list  string
	names map[string]string // of the sources in the hub
	added int
}

func (w *wall) update() error {
	wanted := slices.Clone(w.fixed)
	if w.list != "" {
		text, err := os.ReadFile(w.list)
		if err == nil {
			text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
		}
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				wanted = append(wanted, line)
			}
		}
	}
	for source, name := range w.names {
		if !slices.Contains(wanted, source) {
			w.hub.Remove(name)
			delete(w.names, source)
		}
	}
	for _, source := range wanted {
		if w.names[source] == "" {
			w.added++
			name := fmt.Sprint("camera ", w.added) // Not its URL, which may hold a password.
			w.names[source] = name
			if err := w.hub.Add(name, camera(name, source)); err != nil {
				return err
			}
		}
	}
	return nil
}

// failure counts the sources that have failed. Each was logged when it did.
func (w *wall) failure() error {
	failed := slices.DeleteFunc(w.hub.Sources(), func(s stage.HubSource) bool { return s.Err == nil })
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d sources failed", len(failed), len(w.names))
}

// camera returns the frames of source with name as their Source, by which the page and the motion filter
// tell cameras apart. A file plays at its own pace, as if it were live.
func camera(name, source string) pipeline.Stream[*frame.Frame] {
	frames := media.Open(source, media.Patience(0))
	if source == "pattern" {
		frames = media.Pattern(1280, 720, 0, 30, media.Realtime())
	}
	start := sync.OnceValue(time.Now)
	return frames.Via(stage.Map(func(ctx context.Context, f *frame.Frame) (*frame.Frame, error) {
		captured := f.Captured
		if captured.IsZero() {
			select {
			case <-time.After(time.Until(start().Add(f.Time))):
				captured = time.Now()
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		f = f.Writable()
		f.Source, f.Name, f.Captured = name, "", captured
		return f, nil
	}))
}
