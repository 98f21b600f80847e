// Edges is examples/edges.yaml in Go. It finds the edges in a drawn scene, or in the file that -in names.
//
//	go run ./examples/edges
//	go run ./examples/edges -in clip.mp4 -out edges.mp4
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
)

func main() {
	in := flag.String("in", "", "a picture, video, folder or URL; without it, a drawn scene")
	out := flag.String("out", "out/edges/", "a folder or a video")
	flag.Parse()
	log.SetFlags(0)
	if err := run(edges(*in, *out)); err != nil {
		log.Fatal(err)
	}
	fmt.Fprintln(os.Stderr, "wrote", *out)
}

func edges(in, out string) *pipeline.Pipeline {
	frames := media.Pattern(1280, 720, 30, 30)
	if in != "" {
		frames = media.Open(in)
	}
	return frames.
		Via(gpustage.New(kernels.Gray(), kernels.Gaussian(5, 1.2), kernels.Sobel())).
		To(media.Create(out))
}

// run lets Ctrl-C finish what is under way, so that a video stays whole.
func run(p *pipeline.Pipeline) error {
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	r := p.Start(context.Background())
	select {
	case <-interrupted.Done():
		stop()
		r.Drain()
	case <-r.Done():
	}
	return r.Wait()
}
