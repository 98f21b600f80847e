package pipeline_test

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

var parse = stage.Map(func(_ context.Context, text string) (int, error) { return strconv.Atoi(text) })

func Example() {
	ctx := context.Background()

	texts := stage.FromSlice([]string{"1", "2", "3", "4"})
	numbers := pipeline.Via(texts, stage.Map(func(_ context.Context, text string) (int, error) {
		return strconv.Atoi(text)
	}, stage.Workers(4)))
	evens := numbers.Via(stage.Filter(func(v int) bool { return v%2 == 0 }))
	for v, err := range evens.All(ctx) {
		fmt.Println(v, err)
	}
	// Output:
	// 2 <nil>
	// 4 <nil>
}

func ExampleStage_DeadLetter() {
	report := stage.ForEach(func(_ context.Context, f pipeline.Failed[string]) error {
		fmt.Println("gave up on", f.Item)
		return nil
	})
	careful := parse.Named("parse").Timeout(time.Second).Retry(3, time.Millisecond).DeadLetter(report)

	var numbers []int
	err := pipeline.Via(stage.FromSlice([]string{"1", "x"}), careful).To(stage.ToSlice(&numbers)).Run(context.Background())
	fmt.Println(numbers, err)
	// Output:
	// gave up on x
	// [1] <nil>
}

func ExampleServe() {
	ctx := context.Background()

	service, err := pipeline.Serve(ctx, parse, pipeline.MaxCalls(256), pipeline.DrainTimeout(10*time.Second))
	if err != nil {
		panic(err)
	}

	fmt.Println(service.Call(ctx, "42")) // from any goroutine
	fmt.Println(service.Call(ctx, "x"))

	service.Drain()
	fmt.Println(service.Wait())
	// Output:
	// 42 <nil>
	// 0 stage "map": strconv.Atoi: parsing "x": invalid syntax
	// <nil>
}

func ExampleRun_Stats() {
	run := pipeline.Via(stage.FromSlice([]string{"1", "x", "3"}), parse.OnError(pipeline.Skip)).To(stage.Discard[int]()).Start(context.Background())
	fmt.Println(run.Wait())
	for _, s := range run.Stats().Stages {
		fmt.Println(s.Name, s.In, s.Out, s.Errors)
	}
	// Output:
	// <nil>
	// slice 0 3 0
	// map 3 2 1
	// discard 2 2 0
}
