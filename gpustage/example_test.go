package gpustage_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func printAll[T any](s pipeline.Stream[T], show func(T) any) {
	for item, err := range s.All(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(show(item))
	}
}

func ExampleNew() {
	edges := gpustage.New(kernels.Gray(), kernels.Gaussian(5, 1.2), kernels.Sobel(), gpustage.Slots(2))
	printAll(media.Pattern(64, 48, 1, 30).Via(edges), func(f *frame.Frame) any { return f.Layout })
	// Output: 64x48 gray
}

// model stands for a detector that finds one box in every picture.
var model = gpustage.Op{Name: "model", Plan: func(gpustage.Shape) (gpustage.Plan, error) {
	box := gpustage.Bytes([]kernels.Outline{{X: 8, Y: 8, Width: 16, Height: 16}})
	return gpustage.Plan{
		Out: gpustage.Slices[kernels.Outline](), Len: func(int) int { return 1 }, Batch: true, Tables: [][]byte{box},
		Launch: func(c *gpustage.Call) (err error) {
			for i := 0; i < c.N && err == nil; i++ {
				_, out := c.Item(i)
				err = c.Stream.Copy(out.Ptr, c.Table(0), len(box))
			}
			return err
		},
		Go: func(w *gpustage.Work) error {
			copy(w.Out, box)
			return nil
		},
	}, nil
}}

func ExampleField() {
	type job struct {
		Camera string
		Frame  *frame.Frame
		Boxes  []kernels.Outline
	}
	picture := func(j *job) **frame.Frame { return &j.Frame }
	boxes := func(j *job) *[]kernels.Outline { return &j.Boxes }

	detect := gpustage.Field(picture, boxes,
		kernels.Resize(640, 640, kernels.Letterbox), kernels.Normalize(nil, nil), model,
		gpustage.Batch(8, 2*time.Millisecond))
	draw := gpustage.Field(picture, picture, kernels.DrawBoxes(gpustage.List(boxes, 100), 2))
	annotate := pipeline.Chain(detect, draw)

	jobs := pipeline.Via(media.Pattern(64, 48, 1, 30), stage.Map(func(_ context.Context, f *frame.Frame) (job, error) {
		return job{Camera: "gate", Frame: f}, nil
	}))
	printAll(jobs.Via(annotate), func(j job) any { return fmt.Sprint(j.Camera, " ", j.Frame.Layout, " ", len(j.Boxes)) })
	// Output: gate 64x48 rgb 1
}

func ExampleOp() {
	brighten := gpustage.Op{Name: "brighten", Module: module}
	brighten.Plan = func(in gpustage.Shape) (gpustage.Plan, error) {
		if !in.IsFrame() {
			return gpustage.Plan{}, fmt.Errorf("takes frames, got %v", in)
		}
		if in.Format != frame.Gray {
			return gpustage.Instead(kernels.Gray(), brighten), nil
		}
		table := make([]byte, 256)
		for i := range table {
			table[i] = byte(min(2*i, 255))
		}
		return gpustage.Plan{
			Out:    in,
			Tables: [][]byte{table},
			Launch: func(c *gpustage.Call) error {
				args := c.Args().Ptr(c.In.Ptr).Ptr(c.Out.Ptr).Int32(int32(c.In.Len)).Ptr(c.Table(0))
				return c.Each(module.Kernel("lookup"), c.In.Len, args)
			},
			Go: func(w *gpustage.Work) error {
				for i, v := range w.In {
					w.Out[i] = table[v]
				}
				return nil
			},
		}, nil
	}

	dim := &frame.Frame{Layout: frame.Layout{Format: frame.RGB, Width: 2, Height: 1}, Pix: []byte{10, 10, 10, 200, 200, 200}}
	printAll(stage.FromSlice([]*frame.Frame{dim}).Via(gpustage.New(brighten)), func(f *frame.Frame) any { return f.Pix })
	// Output: [20 255]
}

func ExampleParam() {
	gain := gpustage.NewParam[uint32](2)
	amplify := gpustage.Each[uint32, uint32]{
		Kernel: module.Kernel("affine"),
		Params: []gpustage.AnyParam{gain},
		Args:   func(c *gpustage.Call, args *cuda.Args) { args.Uint32(gain.Get(c)).Uint32(0) },
		Go:     func(w *gpustage.Work, in, out []uint32) { affineGo(in, out, gain.Get(w), 0) },
	}

	blocks := stage.FromSeq(func(yield func([]uint32) bool) {
		if yield([]uint32{1, 2}) {
			gain.Set(10)
			yield([]uint32{1, 2})
		}
	})
	printAll(blocks.Via(gpustage.Of[[]uint32, []uint32](amplify)), func(block []uint32) any { return block })
	// Output:
	// [2 4]
	// [10 20]
}

func ExampleState() {
	history := gpustage.NewState[uint32](0)
	filter := gpustage.Op{Name: "filter", Module: module, State: history}
	filter.Plan = func(in gpustage.Shape) (gpustage.Plan, error) {
		return gpustage.Plan{
			Out: in, Batch: true,
			Launch: func(c *gpustage.Call) error {
				args := c.Args().Ptr(c.In.Ptr).Ptr(c.Out.Ptr).Int32(int32(c.In.Len)).Ptr(c.State)
				return c.Launch(module.Kernel("recur"), cuda.Shape{Grid: cuda.Dim{X: 1}, Block: cuda.Dim{X: 1}}, args)
			},
			Go: func(w *gpustage.Work) error {
				recurGo(gpustage.As[uint32](w.In), gpustage.As[uint32](w.Out), &gpustage.As[uint32](w.State)[0])
				return nil
			},
		}, nil
	}

	blocks := stage.FromSlice([][]uint32{{1, 0}, {0}})
	printAll(blocks.Via(gpustage.Of[[]uint32, []uint32](filter)), func(block []uint32) any { return block })
	fmt.Println(history.Read(""))
	// Output:
	// [1 31]
	// [961]
	// [961] <nil>
}
