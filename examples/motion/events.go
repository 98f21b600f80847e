package main

import (
	"context"
	"fmt"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// An event ends after this many seconds without movement. A long one is cut, so that it is reported in time.
const quiet, longest = 1, 10

// An event is a stretch of movement, with the frame in which the most moved.
type event struct {
	Start    float64    `json:"start"` // in seconds
	End      float64    `json:"end"`
	Snapshot string     `json:"snapshot"`
	Moved    float64    `json:"moved"` // the share of the snapshot
	Boxes    [][4]int32 `json:"boxes"` // x, y, width and height in the snapshot

	Peak *frame.Frame `json:"-"`
}

func gatherEvents() pipeline.Stage[shot, event] {
	finish := func(_ context.Context, e *event, emit func(event) bool) error {
		if e.Peak != nil {
			emit(*e)
		}
		*e = event{}
		return nil
	}
	return stage.Stateful(func(ctx context.Context, e *event, s shot, emit func(event) bool) (err error) {
		now := s.Frame.Time.Seconds()
		if now-e.End > quiet || now-e.Start > longest {
			err = finish(ctx, e, emit)
		}
		if len(s.Boxes) == 0 {
			return err
		}
		if e.Peak == nil {
			e.Start = now
		}
		if e.End = now; s.Mask.Score > e.Moved {
			e.Peak, e.Moved, e.Snapshot, e.Boxes = s.Frame, s.Mask.Score, fmt.Sprintf("frame-%06d.jpg", s.Frame.Index), nil
			for _, b := range s.Boxes {
				e.Boxes = append(e.Boxes, [4]int32{b.X, b.Y, b.Width, b.Height})
			}
		}
		return err
	}, finish)
}
