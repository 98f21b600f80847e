package config_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/penstock-go/penstock/config"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

// A rig is a registry with components for numbers, and sinks that remember what they got.
type rig struct {
	*config.Registry
	mu     sync.Mutex
	got    map[string][]string
	frames []*frame.Frame
}

type keepSettings struct {
	As string `yaml:",short" default:"main"`
}

func keep[T any](r *rig, show func(T) string) config.Component {
	return config.Sink("keep", "Remembers items.", func(c keepSettings) (pipeline.Sink[T], error) {
		return stage.ForEach(func(_ context.Context, item T) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.got[c.As] = append(r.got[c.As], show(item))
			return nil
		}), nil
	})
}

func show[T any](item T) string { return fmt.Sprint(item) }

func newRig(more ...config.Component) *rig {
	r := &rig{got: map[string][]string{}}
	r.Registry = config.NewRegistry(append(more,
		config.Source("numbers", "Gives numbers.", func(c struct {
			Values []int `yaml:",short"`
		}) (pipeline.Stream[int], error) {
			return stage.FromSlice(c.Values), nil
		}),
		config.Stage("flaky", "Fails the first n attempts on the number n.", func(struct{}) (pipeline.Stage[int, int], error) {
			tries := map[int]int{}
			return stage.Map(func(_ context.Context, n int) (int, error) {
				if tries[n]++; tries[n] <= n {
					return 0, errors.New("not yet")
				}
				return n, nil
			}), nil
		}),
		keep(r, show[int]), keep(r, show[[]int]), keep(r, func(f *frame.Frame) string {
			r.frames = append(r.frames, f.Clone())
			return fmt.Sprint(f.Index)
		}),
	)...)
	return r
}

func (r *rig) load(t *testing.T, text string, opts ...config.Option) *pipeline.Pipeline {
	t.Helper()
	file, err := r.Parse("p.yaml", []byte(text), opts...)
	require.NoError(t, err)
	p, err := file.Pipeline()
	require.NoError(t, err)
	return p
}

func (r *rig) run(t *testing.T, text string, opts ...config.Option) map[string][]string {
	t.Helper()
	require.NoError(t, r.load(t, text, opts...).Run(t.Context()))
	return r.got
}

func stageNames(t *testing.T, p interface {
	Plan() (pipeline.Stats, error)
}) (names []string) {
	t.Helper()
	plan, err := p.Plan()
	require.NoError(t, err)
	for _, st := range plan.Stages {
		names = append(names, st.Name)
	}
	return names
}

func variables(values map[string]string) config.Option {
	return config.Variables(func(name string) (string, bool) {
		value, set := values[name]
		return value, set
	})
}
