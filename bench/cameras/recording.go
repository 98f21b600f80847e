package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/bluenviron/mediacommon/v2/pkg/formats/fmp4"

	"github.com/penstock-go/penstock/internal/testkit/rtsptest"
)

// recording is the segments of one camera, end to end.
type recording struct {
	video [][]byte
	sound int
}

// readRecording fails if a segment does not start with a key frame.
func readRecording(folder string) (recording, error) {
	paths, _ := filepath.Glob(filepath.Join(folder, "*.mp4"))
	return readSegments(paths...)
}

func readSegments(paths ...string) (r recording, err error) {
	const videoTrack, sizeField = 1, 4
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return r, err
		}
		var parts fmp4.Parts
		if err := parts.Unmarshal(data[max(0, bytes.Index(data, []byte("moof"))-sizeField):]); err != nil {
			return r, fmt.Errorf("%s: %w", path, err)
		}
		first := len(r.video)
		for _, part := range parts {
			for _, track := range part.Tracks {
				if track.ID != videoTrack {
					r.sound += len(track.Samples)
					continue
				}
				for _, sample := range track.Samples {
					if len(r.video) == first && sample.IsNonSyncSample {
						return r, fmt.Errorf("%s does not start with a key frame", path)
					}
					r.video = append(r.video, sample.Payload)
				}
			}
		}
	}
	return r, nil
}

// loops checks that the recording has the slices of a clip's frames, over and over.
func (r recording) loops(clip string) error {
	m, err := rtsptest.Load(clip)
	if err != nil {
		return err
	}
	return r.continues(m, 0)
}

// continues is like loops, for a part of a recording that has so many frames before it.
func (r recording) continues(m *rtsptest.Media, before int) error {
	for i, sample := range r.video {
		sent := m.Video[(before+i)%len(m.Video)].Data
		if slice := sent[bytes.LastIndex(sent, []byte{0, 0, 1})+3:]; !bytes.HasSuffix(sample, slice) {
			return fmt.Errorf("frame %d of the recording is not the one that was sent", before+i)
		}
	}
	return nil
}
