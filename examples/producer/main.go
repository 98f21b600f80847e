// Command producer simulates rain on a pond and writes it as a video. The water stays on the GPU from step to
// step: while one frame is written, the next is copied back and the one after it is computed.
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
)

const (
	width, height = 640, 360
	cells         = width * height
	fps           = 60
)

//go:generate go run github.com/penstock-go/penstock/internal/ptxgen ripples.cu
//go:embed ripples.ptx
var ptx string

var module = gpustage.PTX(ptx)

func pond(frames int, device gpustage.Target) pipeline.Stream[*frame.Frame] {
	ripples := gpustage.Op{
		Name:   "ripples",
		Module: module,
		State:  gpustage.NewState(make([]int32, 2*cells)...), // two surfaces, which take turns
		Plan: func(gpustage.Shape) (gpustage.Plan, error) {
			out := gpustage.Frames(frame.Layout{Format: frame.RGB, Width: width, Height: height})
			return gpustage.Plan{Out: out, Launch: launch, Go: twin, Meta: stamp}, nil
		},
	}
	return gpustage.Source[*frame.Frame](frames, ripples, gpustage.Device(device))
}

func stamp(m *frame.Meta) {
	m.Rate, m.Time = frame.Rate{Num: fps, Den: 1}, time.Duration(m.Index)*time.Second/fps
}

// drop returns where it rains in a step, which is mostly beside the pond.
func drop(step int) (x, y int) {
	if step%12 != 0 {
		return -width, -height
	}
	return (200 + step*7919) % width, (150 + step*6007) % height
}

func launch(c *gpustage.Call) error {
	step := c.Meta(0).Index
	now, next := c.State.Add(step%2*4*cells), c.State.Add((step+1)%2*4*cells)
	x, y := drop(step)
	args := c.Args().Ptr(now).Ptr(next).Ptr(c.Out.Ptr).Int32(width).Int32(height).Int32(int32(x)).Int32(int32(y))
	return c.Launch(module.Kernel("ripple"), cuda.Cover(cuda.Dim{X: width, Y: height}, cuda.Dim{X: 32, Y: 8}), args)
}

func twin(w *gpustage.Work) error {
	step, surfaces := w.Meta.Index, gpustage.As[int32](w.State)
	now, next := surfaces[step%2*cells:], surfaces[(step+1)%2*cells:]
	dropX, dropY := drop(step)
	for i := range cells {
		var h, light int32
		if x, y := i%width, i/width; x > 0 && y > 0 && x < width-1 && y < height-1 {
			h = (now[i-1]+now[i+1]+now[i-width]+now[i+width])/2 - next[i]
			h -= h / 128
			dent := max(0, 100-(x-dropX)*(x-dropX)-(y-dropY)*(y-dropY))
			h -= int32(dent * dent)
			light = (now[i-1] - now[i+1] + now[i-width] - now[i+width]) / 128
		}
		next[i] = h
		for channel, water := range [3]int32{20, 90, 150} {
			w.Out[3*i+channel] = byte(min(max(water+light, 0), 255))
		}
	}
	return nil
}

func main() {
	out := flag.String("out", "out/pond.mjpeg", "the video to write; an mp4 needs ffmpeg")
	frames := flag.Int("frames", 5*fps, "how many frames to make")
	device := flag.String("device", "auto", "auto, cpu or cuda")
	flag.Parse()

	run := pond(max(*frames, 0), gpustage.Target(*device)).To(media.Create(*out)).Start(context.Background())
	if err := run.Wait(); err != nil {
		log.Fatal(err)
	}
	stats, _ := run.Stats().Stage("ripples")
	fmt.Printf("wrote %d frames to %s, made on %s\n", stats.Out, *out, stats.Device)
}
