package kernels_test

import (
	"context"
	"fmt"
	"image/color"
	"log"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// camera gives one black 1280×720 frame.
func camera() pipeline.Stream[*frame.Frame] {
	l := frame.Layout{Format: frame.RGB, Width: 1280, Height: 720}
	return stage.FromSlice([]*frame.Frame{{Layout: l, Pix: make([]byte, l.Size())}})
}

// Frames are prepared for a model, and a point that it finds is mapped back to the camera's picture.
func Example() {
	prepare := gpustage.New(
		kernels.Resize(640, 640, kernels.Letterbox, kernels.Fill(color.Gray{Y: 114})),
		kernels.Normalize([]float64{0.485, 0.456, 0.406}, []float64{0.229, 0.224, 0.225}),
	)
	for f, err := range pipeline.Via(camera(), prepare).All(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		x, y := f.Origin.Point(320, 140)
		fmt.Println(f.Layout, x, y)
	}
	// Output: 640x640 rgb_float32 640 0
}

func ExampleDrawBoxes() {
	type sighting struct {
		Frame *frame.Frame
		Boxes []kernels.Outline
	}
	picture := func(s *sighting) **frame.Frame { return &s.Frame }
	boxes := gpustage.List(func(s *sighting) *[]kernels.Outline { return &s.Boxes }, 100)
	draw := gpustage.Field(picture, picture, kernels.DrawBoxes(boxes, 2))

	find := stage.Map(func(_ context.Context, f *frame.Frame) (sighting, error) {
		return sighting{f, []kernels.Outline{{X: 1, Y: 0, Width: 200, Height: 100}}}, nil
	})
	for s, err := range pipeline.Via(camera(), pipeline.Chain(find, draw)).All(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d\n", s.Frame.Row(0, 0)[:6])
	}
	// Output: [0 0 0 0 255 0]
}
