// Soak runs image pipelines for a long time, with changing frame sizes, a sink that stalls, and pipelines
// that start and stop beside one that never does. It checks every frame, and fails if memory grows.
//
//	go run ./bench/soak -for 30m
//
// With -video it runs the load of the benchmark case video-paced instead: many readers that play a clip like
// cameras. It then also reports the frames that were dropped.
//
//	go run ./bench/soak -video clip.mp4 -for 3m
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/bench/internal/gauge"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/videoload"
)

func main() {
	length := flag.Duration("for", 5*time.Minute, "how long to run")
	device := flag.String("device", "auto", "auto, cpu or cuda")
	clip := flag.String("video", "", "an mp4 to play in the place of the image pipelines")
	readers := flag.Int("readers", 0, "how many readers play the video (default 128)")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch target := gpustage.Target(*device); {
	case *clip != "":
		err = soakVideo(ctx, os.Stdout, videoload.Config{Clip: *clip, Readers: cmp.Or(*readers, 128), Device: target}, *length)
	case *readers != 0:
		err = errors.New("-readers needs -video")
	default:
		err = soak(ctx, os.Stdout, target, *length)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
	fmt.Println("every frame was right, and memory is flat")
}

func soak(ctx context.Context, log io.Writer, device gpustage.Target, length time.Duration) error {
	w, err := newWork(ctx, device)
	if err != nil {
		return err
	}
	meter := gauge.Open(log, device)
	defer meter.Close()
	g, ctx := errgroup.WithContext(ctx)
	over, end := context.WithCancel(ctx)
	g.Go(func() error { return w.run(over, 0, false) })
	g.Go(func() error { return w.churn(over) })
	g.Go(func() error {
		defer end()
		return meter.Watch(over, length, func() string {
			return fmt.Sprintf("%d frames, %d runs", w.frames.Load(), w.runs.Load())
		})
	})
	if err := g.Wait(); err != nil {
		return err
	}
	return meter.Check(gauge.UsualGrowth())
}
