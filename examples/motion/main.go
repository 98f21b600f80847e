// Motion finds movement on a shrunken copy of a video, draws boxes on the original, and writes a line to
// events.jsonl and a snapshot for each event.
//
//	go run ./examples/motion                    # a drawn scene
//	go run ./examples/motion -video boxes.mp4 traffic.mp4
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// A shot is a frame and what is found out about it. The pipeline looks after the buffers in it.
type shot struct {
	Frame, Mask *frame.Frame
	Boxes       []kernels.Outline
}

func frameOf(s *shot) **frame.Frame      { return &s.Frame }
func maskOf(s *shot) **frame.Frame       { return &s.Mask }
func boxesOf(s *shot) *[]kernels.Outline { return &s.Boxes }

type settings struct{ out, video, device string }

func main() {
	log.SetFlags(0)
	var s settings
	flag.StringVar(&s.out, "out", "out/motion", "the `folder` for events and snapshots")
	flag.StringVar(&s.video, "video", "", "a `file` for the whole video with its boxes, such as boxes.mp4")
	flag.StringVar(&s.device, "device", "auto", "auto, cpu or cuda")
	flag.Parse()
	frames := media.Pattern(1280, 720, 300, 25)
	if flag.NArg() > 1 {
		log.Fatal("give one video, after any flags")
	} else if flag.NArg() == 1 {
		frames = media.Open(flag.Arg(0))
	}

	stop, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(stop, restore) // The first Ctrl-C drains, and a second one kills.
	if err := detect(stop, frames, s); err != nil {
		log.Fatal(err)
	}
}

// boxed returns the frames with a box drawn around all that moves.
func boxed(frames pipeline.Stream[*frame.Frame], device gpustage.Part) pipeline.Stream[shot] {
	wrap := stage.Map(func(_ context.Context, f *frame.Frame) (shot, error) { return shot{Frame: f}, nil })
	mask := gpustage.Field(frameOf, maskOf, device,
		kernels.Resize(320, 0), kernels.Gray(), kernels.Gaussian(5, 1.2), kernels.Motion(35, 0.2), kernels.Dilate(7))
	find := stage.Map(func(_ context.Context, s shot) (shot, error) {
		s.Boxes = findBoxes(s.Mask)
		return s, nil
	})
	draw := gpustage.Field(frameOf, frameOf, device, kernels.DrawBoxes(gpustage.List(boxesOf, mostBoxes), 3))
	return pipeline.Via(frames, wrap).Via(mask).Via(find).Via(draw)
}

func detect(stop context.Context, frames pipeline.Stream[*frame.Frame], s settings) error {
	shots := boxed(frames, gpustage.Device(gpustage.Target(s.device)))
	video := pipeline.Join()
	if s.video != "" {
		branches := stage.FanOut(shots, 2)
		unwrap := stage.Map(func(_ context.Context, s shot) (*frame.Frame, error) { return s.Frame, nil })
		shots, video = branches[0], branches[1].To(unwrap.To(media.Create(s.video)))
	}

	// It is opened late, so that a mistyped input leaves the last run's events alone.
	journal := sync.OnceValues(func() (*os.File, error) {
		if err := os.MkdirAll(s.out, 0o777); err != nil {
			return nil, err
		}
		return os.Create(filepath.Join(s.out, "events.jsonl"))
	})
	events := 0
	record := stage.Map(func(_ context.Context, e event) (*frame.Frame, error) {
		file, err := journal()
		if err != nil {
			return nil, err
		}
		events++
		log.Printf("%7.2f s to %7.2f s  %s", e.Start, e.End, e.Snapshot)
		snapshot := e.Peak.Writable()
		snapshot.Name = e.Snapshot
		return snapshot, json.NewEncoder(file).Encode(e)
	})
	snapshots := pipeline.Via(shots, gatherEvents()).To(record.To(media.Create(s.out + "/*.jpg")))

	run := pipeline.Join(snapshots, video).Start(context.WithoutCancel(stop))
	defer context.AfterFunc(stop, run.Drain)()
	failure := run.Wait()
	if failure != nil && events == 0 {
		return failure
	}
	file, err := journal()
	if err != nil {
		return err
	}
	log.Printf("Events in %s: %d", file.Name(), events)
	return errors.Join(failure, file.Close())
}
