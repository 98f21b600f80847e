package config_test

import (
	"context"
	"fmt"
	"log"

	"github.com/penstock-go/penstock/config"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

type printSettings struct {
	Prefix string `yaml:",short" default:"frame" doc:"What each line starts with."`
}

func printSink(c printSettings) (pipeline.Sink[*frame.Frame], error) {
	return stage.ForEach(func(_ context.Context, f *frame.Frame) error {
		_, err := fmt.Println(c.Prefix, f.Index, f.Layout)
		return err
	}), nil
}

func ExampleNewRegistry() {
	text := []byte(`
source:
  pattern: {frames: 2}
stages:
  - resize: {width: 64}
sink:
  print: {prefix: small}
`)
	registry := config.NewRegistry(config.Sink("print", "Prints a line for each frame.", printSink))
	file, err := registry.Parse("print.yaml", text)
	if err != nil {
		log.Fatal(err)
	}
	p, err := file.Pipeline()
	if err != nil {
		log.Fatal(err)
	}
	if err := p.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// small 0 64x36 rgb
	// small 1 64x36 rgb
}

func ExampleStages() {
	file, err := config.NewRegistry().Load("../examples/edges.yaml")
	if err != nil {
		log.Fatal(err)
	}
	edges, err := config.Stages[*frame.Frame, *frame.Frame](file)
	if err != nil {
		log.Fatal(err)
	}
	for f, err := range media.Pattern(64, 36, 1, 30).Via(edges).All(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(f.Layout)
		f.Release()
	}
	// Output: 64x36 gray
}
