package penstock_test

import (
	"context"
	"log"

	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
)

func Example() {
	ctx := context.Background()
	edges := gpustage.New(kernels.Gray(), kernels.Gaussian(5, 1.2), kernels.Sobel())
	err := media.Open("traffic.mp4").Via(edges).To(media.Create("edges.mp4")).Run(ctx)
	if err != nil {
		log.Fatal(err)
	}
}
