// Preprocess turns a video or a folder of pictures into letterboxed, normalised batches, as a model expects
// them: .npy files of float32 in the shape N×3×size×size.
//
//	go run ./examples/preprocess                # a drawn scene
//	go run ./examples/preprocess -size 640 -batch 16 traffic.mp4
package main

import (
	"context"
	"flag"
	"image/color"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// Those of ImageNet, for R, G and B.
var mean, deviation = []float64{0.485, 0.456, 0.406}, []float64{0.229, 0.224, 0.225}

type settings struct {
	out, device string
	size, batch int
}

func main() {
	log.SetFlags(0)
	var s settings
	flag.StringVar(&s.out, "out", "out/preprocess", "the `folder` for the batches")
	flag.IntVar(&s.size, "size", 224, "the width and height that the model takes")
	flag.IntVar(&s.batch, "batch", 8, "the frames in a batch; the last may have fewer")
	flag.StringVar(&s.device, "device", "auto", "auto, cpu or cuda")
	flag.Parse()
	frames := media.Pattern(1280, 720, 30, 25)
	if flag.NArg() > 1 {
		log.Fatal("give one video or folder, after any flags")
	} else if flag.NArg() == 1 {
		frames = media.Open(flag.Arg(0))
	}

	stop, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	run := preprocess(frames, s).Start(context.Background())
	context.AfterFunc(stop, func() {
		restore() // The first Ctrl-C drains, and a second one kills.
		run.Drain()
	})
	if err := run.Wait(); err != nil {
		log.Fatal(err)
	}
	tensors, _ := run.Stats().Stage("tensors")
	batches, _ := run.Stats().Stage("batch")
	log.Printf("Wrote to %s: frames %d, batches %d, device %s", s.out, tensors.Out, batches.Out, tensors.Device)
	if files, _ := fs.Glob(os.DirFS(s.out), "*.npy"); int64(len(files)) > batches.Out {
		log.Printf("Take care: those from %s on are of an earlier run.", files[batches.Out])
	}
}

func preprocess(frames pipeline.Stream[*frame.Frame], s settings) *pipeline.Pipeline {
	tensors := gpustage.New(
		kernels.Resize(s.size, s.size, kernels.Letterbox, kernels.Fill(color.Gray{Y: 114})),
		kernels.Normalize(mean, deviation),
		gpustage.Device(gpustage.Target(s.device)),
	).Named("tensors")
	batches := pipeline.Via(frames.Via(tensors), stage.Batch[*frame.Frame](s.batch, 0))
	return batches.To(media.CreateBatches(s.out + "/*.npy"))
}
