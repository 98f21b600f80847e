// Package mismatch must not compile: each line of connect but the first has a type error.
package mismatch

import (
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

var (
	numbers = stage.FromSlice([]int{1})
	ints    = stage.Take[int](1)
	texts   = stage.Take[string](1)
)

// connect's line numbers are in the test.
func connect() {
	numbers.Via(ints)
	numbers.Via(texts)
	pipeline.Via(numbers, texts)
	pipeline.Chain(ints, texts)
	numbers.To(stage.Discard[string]())
	ints.DeadLetter(stage.Discard[pipeline.Failed[string]]())
}
