// Command kernel runs a CUDA kernel of your own in a pipeline, or its Go twin where there is no GPU.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

//go:generate go run github.com/penstock-go/penstock/internal/ptxgen --fmad=false saxpy.cu
//go:embed saxpy.ptx
var ptx string

func main() {
	saxpy := gpustage.Each[[2]float32, float32]{
		Kernel: gpustage.PTX(ptx).Kernel("saxpy"),
		Args:   func(_ *gpustage.Call, args *cuda.Args) { args.Float32(2) },
		Go: func(_ *gpustage.Work, in [][2]float32, out []float32) {
			for i, xy := range in {
				out[i] = 2*xy[0] + xy[1]
			}
		},
	}
	blocks := stage.FromSlice([][][2]float32{{{1, 10}, {2, 20}}, {{3, 30}}})
	for block, err := range pipeline.Via(blocks, gpustage.Of[[][2]float32, []float32](saxpy)).All(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(block)
	}
}
