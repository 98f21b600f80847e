package config

import (
	"cmp"
	"errors"
	"reflect"
	"regexp"
	"slices"

	"github.com/penstock-go/penstock/config/internal/spec"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/pipeline"
)

// A Component describes a source, stage or sink that pipeline files can name.
//
// Its build function gets checked settings. It may be called several times, also when a file is only being
// checked, so it returns a description and opens nothing. An error that starts with a key is shown at that key.
type Component struct {
	role     role
	name     string
	doc      string
	settings reflect.Type
	spec     *spec.Type
	variants []variant
	err      error

	takes, gives string // for the reference, where the variants do not say it
	passes       bool   // leaves items as they are, and does not look at them
	own          bool   // a program has added it
}

type role string

const (
	sourceRole role = "source"
	stageRole  role = "stage"
	sinkRole   role = "sink"
)

var roles = []role{sourceRole, stageRole, sinkRole}

// A variant is a component at work on one type of item. The settings are a pointer to its struct.
type variant struct {
	in, out *kind // nil where it takes any, or build says what it gives
	build   func(settings any, at *site) (piece, error)
	suits   func(settings any) bool // nil if it always does
}

// A site is where in a pipeline a component is built.
type site struct {
	*builder
	in    *kind
	entry *entry
}

// has reports whether the file gives the setting, rather than leaving it at its default.
func (at *site) has(key string) bool { return at.entry.value(key) != nil }

// A piece is a built component. Its role says which of the first three is set.
type piece struct {
	source anyStream
	stage  anyStage
	sink   anySink
	out    *kind // needed only if the variant does not say
}

// Source describes a source of items of type T with settings of type C.
func Source[C, T any](name, doc string, build func(C) (pipeline.Stream[T], error)) Component {
	return sourceOf(kindOf[T](), name, doc, build)
}

// sourceOf and stageOf are for the built-in kinds, whose operators would otherwise be compiled here a second time.
func sourceOf[C, T any](out *kind, name, doc string, build func(C) (pipeline.Stream[T], error)) Component {
	return define(sourceRole, name, doc, nil, out, func(c C, _ *site) (piece, error) {
		s, err := build(c)
		return piece{source: anyStream(s)}, err
	}).needs(build != nil)
}

// Stage describes a stage from A to B with settings of type C.
func Stage[C, A, B any](name, doc string, build func(C) (pipeline.Stage[A, B], error)) Component {
	return stageOf(kindOf[B](), name, doc, build)
}

func stageOf[C, A, B any](out *kind, name, doc string, build func(C) (pipeline.Stage[A, B], error)) Component {
	return define(stageRole, name, doc, wants(reflect.TypeFor[A]()), out, func(c C, _ *site) (piece, error) {
		st, err := build(c)
		return piece{stage: anyStage(st)}, err
	}).needs(build != nil)
}

// Op describes an op on frames with settings of type C. It runs as the file's gpu settings say, in one stage
// with the ops next to it.
func Op[C any](name, doc string, build func(C) gpustage.Op) Component {
	return define(stageRole, name, doc, frames, frames, func(c C, at *site) (piece, error) {
		return onGPU[*frame.Frame, *frame.Frame](at, build(c)), nil
	}).needs(build != nil)
}

// Sink describes a sink for items of type T with settings of type C.
func Sink[C, T any](name, doc string, build func(C) (pipeline.Sink[T], error)) Component {
	return define(sinkRole, name, doc, wants(reflect.TypeFor[T]()), nil, func(c C, _ *site) (piece, error) {
		sink, err := build(c)
		return piece{sink: anySink(sink)}, err
	}).needs(build != nil)
}

// When returns a source that is offered only for the settings that suits accepts. Where several sources share a name,
// it lets a key of the file choose the type of their items.
func When[C any](source Component, suits func(C) bool) Component {
	if source.role != sourceRole || source.settings != reflect.TypeFor[C]() || suits == nil {
		source.err = cmp.Or(source.err, errors.New("config.When needs a source, and a function that takes its settings"))
		return source
	}
	source.variants = slices.Clone(source.variants)
	for i := range source.variants {
		source.variants[i].suits = func(settings any) bool { return suits(*settings.(*C)) }
	}
	return source
}

// onGPU gives each op a stage of its own. The planner merges them, and so the rules for that stay in one place.
func onGPU[A, B any](at *site, op gpustage.Part) piece {
	return piece{stage: anyStage(gpustage.Of[A, B](append(at.gpu.parts(), op)...))}
}

var validName = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)

func define[C any](r role, name, doc string, in, out *kind, build func(C, *site) (piece, error)) Component {
	return newComponent(r, name, doc, reflect.TypeFor[C](), variant{in: in, out: out, build: func(settings any, at *site) (piece, error) {
		return build(*settings.(*C), at)
	}})
}

func newComponent(r role, name, doc string, settings reflect.Type, v variant) Component {
	c := Component{role: r, name: name, doc: doc, settings: settings, variants: []variant{v}}
	c.spec, c.err = spec.Of(settings)
	if !validName.MatchString(name) {
		c.err = errors.New("a name is made of lower-case letters, digits, _ and -")
	} else if slices.Contains(commonSpec.Keys(), name) {
		c.err = errors.New("the name is a key that any component can have; choose another")
	}
	return c
}

func (c Component) needs(build bool) Component {
	if !build {
		c.err = cmp.Or(c.err, errors.New("its build function is nil"))
	}
	return c
}

// described sets what the reference says of the types of a component that works on several.
func (c Component) described(takes, gives string) Component {
	c.takes, c.gives = takes, gives
	return c
}

// or adds the variants of a component of the same name for other types.
func (c Component) or(other Component) Component {
	c.err = cmp.Or(c.err, other.err)
	for _, v := range other.variants {
		clash := func(w variant) bool { return w.in.is(v.in) && (c.role != sourceRole || w.out.is(v.out)) }
		if c.settings != other.settings || slices.ContainsFunc(c.variants, clash) {
			c.err = cmp.Or(c.err, errors.New("it is given twice; two of one name need the same settings and different types of item"))
		}
	}
	c.variants = slices.Concat(c.variants, other.variants)
	return c
}

// specOf is for this package's own structs.
func specOf[C any]() *spec.Type {
	t, err := spec.Of(reflect.TypeFor[C]())
	if err != nil {
		panic(err)
	}
	return t
}
