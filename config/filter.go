package config

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/file"

	"github.com/penstock-go/penstock/config/internal/spec"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// frameFields is what an expression sees of a frame.
type frameFields struct {
	Score  float64 `expr:"score"`
	Index  int     `expr:"index"`
	Time   float64 `expr:"time"`
	Width  int     `expr:"width"`
	Height int     `expr:"height"`
	Format string  `expr:"format"`
	Name   string  `expr:"name"`
	Source string  `expr:"source"`
}

func fieldsOf(f *frame.Frame) frameFields {
	return frameFields{f.Score, f.Index, f.Time.Seconds(), f.Width, f.Height, f.Format.String(), f.Name, f.Source}
}

// itemField is what an expression sees of any other item.
type itemField[T any] struct {
	Item T `expr:"item"`
}

func filterBy[T any](expression string) (pipeline.Stage[T, T], error) {
	if reflect.TypeFor[T]() == frames.typ {
		st, err := filterOn(expression, fieldsOf)
		return pipeline.Stage[T, T](st), err
	}
	return filterOn(expression, func(item T) itemField[T] { return itemField[T]{item} })
}

func filterOn[T, Fields any](expression string, fields func(T) Fields) (pipeline.Stage[T, T], error) {
	program, err := expr.Compile(expression, expr.Env(*new(Fields)), expr.AsBool())
	if err != nil {
		return pipeline.Stage[T, T]{}, fmt.Errorf("keep: %w", explain(err, reflect.TypeFor[Fields]()))
	}
	return stage.FilterMap(func(_ context.Context, item T) (T, bool, error) {
		result, err := expr.Run(program, fields(item))
		if err != nil {
			return item, false, explain(err, reflect.TypeFor[Fields]())
		}
		return item, result == true, nil
	}).Named("filter"), nil
}

// explain puts an error of the expression language on one line.
func explain(err error, fields reflect.Type) error {
	e, ok := errors.AsType[*file.Error](err)
	if !ok {
		return fmt.Errorf("%w; write a test such as score > 0.01", err)
	}
	name, ok := strings.CutPrefix(e.Message, "unknown name ")
	if !ok {
		return fmt.Errorf("%s, at character %d of the expression", e.Message, e.From+1)
	}
	var known []string
	for f := range fields.Fields() {
		known = append(known, f.Tag.Get("expr"))
	}
	return fmt.Errorf("unknown field %q; %s", name, spec.Advise(name, known))
}
