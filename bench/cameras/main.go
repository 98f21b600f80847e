// Cameras measures many RTSP cameras, which a second process plays on loopback. It runs on Linux.
//
//	go run ./bench/cameras faults                  # 16 cameras for 10 minutes, 12 of them with faults
//	go run ./bench/cameras record -video clip.mp4  # 32 cameras recorded, beside 32 ffmpeg processes
//	go run ./bench/cameras load -video clip.mp4    # 128 cameras recorded and through motion
//	go run ./bench/cameras soak -video clip.mp4 -model yolox.onnx  # a pipeline file, reloaded for 30 minutes
//
// Each prints its figures, and fails if it misses its target. With a GPU, load and soak need no ffmpeg.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"time"

	"github.com/penstock-go/penstock/gpustage"
)

type settings struct {
	video   string
	cameras int
	length  time.Duration
	device  gpustage.Target
	cores   float64
	model   string
	detect  int    // The model looks at every nth frame.
	cycles  int    // of reloads, for each reading
	folder  string // empty, and deleted afterwards
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cameras:", err)
		os.Exit(1)
	}
}

var errUsage = errors.New("the first argument must be faults, record, load or soak")

func run(ctx context.Context, args []string) (err error) {
	if len(args) == 0 {
		return errUsage
	}
	var s settings
	var measure func(context.Context, settings) error
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	length, cameras := time.Minute, 0
	switch args[0] {
	case serveCommand:
		return serve()
	case "faults":
		measure, length = measureFaults, 10*time.Minute
	case "record":
		measure, cameras = measureRecord, 32
	case "load":
		measure, cameras = measureLoad, 128
		flags.Float64Var(&s.cores, "cores", 4, "the most cores that it may take")
	case "soak":
		measure, cameras, length = measureSoak, 4, 30*time.Minute
		flags.StringVar(&s.model, "model", "", "a YOLOX model")
		flags.IntVar(&s.detect, "detect", 20, "the model looks at every nth frame of each camera")
		flags.IntVar(&s.cycles, "cycles", 1, "how many cycles of reloads each tenth of the run has")
	default:
		return errUsage
	}
	if cameras > 0 {
		flags.StringVar(&s.video, "video", "", "the mp4 that each camera plays in a loop")
		flags.IntVar(&s.cameras, "cameras", cameras, "how many cameras there are")
	}
	if args[0] != "record" {
		flags.StringVar((*string)(&s.device), "device", "auto", "auto, cpu or cuda")
	}
	flags.DurationVar(&s.length, "for", length, "how long to measure")
	parent := flags.String("in", "", "the folder in which to record (default the one for temporary files)")
	profile := flags.String("profile", "", "write a CPU profile to this file")
	_ = flags.Parse(args[1:]) // It exits on an error.
	if cameras > 0 && (s.video == "" || s.cameras < 1) {
		return errors.New("it needs -video, and at least one camera")
	}
	if s.folder, err = os.MkdirTemp(*parent, "cameras"); err != nil {
		return err
	}
	defer os.RemoveAll(s.folder)
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return measure(ctx, s)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// misses collects the targets that a run has missed.
type misses []error

func (m *misses) unless(met bool, format string, args ...any) {
	if !met {
		*m = append(*m, fmt.Errorf(format, args...))
	}
}
