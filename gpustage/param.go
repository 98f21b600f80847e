package gpustage

import (
	"reflect"
	"slices"
	"sync/atomic"
	"unsafe"
)

// A Param is a value that can be changed while a stage runs. An op lists it in its Params. Each item sees
// the value that was set when it entered the stage.
type Param[T any] struct{ value atomic.Pointer[T] }

// AnyParam is a [Param] of any type.
type AnyParam interface {
	load() unsafe.Pointer
	elem() reflect.Type
}

// NewParam returns a parameter with its first value.
func NewParam[T any](first T) *Param[T] {
	p := new(Param[T])
	p.Set(first)
	return p
}

// Set changes the value from the next item on. It is safe to call from any goroutine.
func (p *Param[T]) Set(value T) { p.value.Store(&value) }

func (p *Param[T]) load() unsafe.Pointer { return unsafe.Pointer(p.value.Load()) }

func (*Param[T]) elem() reflect.Type { return reflect.TypeFor[T]() }

// A Turn is a [Call] or a [Work].
type Turn interface{ settings() *settings }

// Get returns the value for the items of a call or of a twin's work.
func (p *Param[T]) Get(t Turn) (value T) {
	s, at := t.settings(), p.load()
	if i := slices.Index(s.params, AnyParam(p)); i >= 0 {
		at = s.values[i]
	}
	if at != nil {
		value = *(*T)(at)
	}
	return value
}

// settings is the values that a program's parameters had at some time. All items of a job share them.
type settings struct {
	params []AnyParam
	values []unsafe.Pointer
}

func (c *Call) settings() *settings { return c.params }
func (w *Work) settings() *settings { return w.params }

// current returns s if it is up to date, and otherwise new settings that are.
func (s *settings) current() *settings {
	for i, p := range s.params {
		if p.load() != s.values[i] {
			return readSettings(s.params)
		}
	}
	return s
}

func readSettings(params []AnyParam) *settings {
	s := &settings{params: params}
	for _, p := range params {
		s.values = append(s.values, p.load())
	}
	return s
}
