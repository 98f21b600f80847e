package stage_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBad = errors.New("bad item")

func upTo(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

func endless() pipeline.Stream[int] {
	return stage.FromSeq(func(yield func(int) bool) {
		for i := 0; yield(i); i++ {
			continue
		}
	})
}

// paced gives 0, 1, ... at the given milliseconds from its start, and then stays open until it is stopped.
func paced(at ...int) pipeline.Stream[int] {
	return stage.NewSource(func(ctx context.Context, out *stage.Emitter[int]) error {
		start := time.Now()
		for i, ms := range at {
			time.Sleep(time.Until(start.Add(time.Duration(ms) * time.Millisecond)))
			out.Send(i)
		}
		<-ctx.Done()
		return ctx.Err()
	})
}

func collect[T any](t *testing.T, s pipeline.Stream[T]) (items []T) {
	t.Helper()
	require.NoError(t, s.To(stage.ToSlice(&items)).Run(t.Context()))
	return items
}

func pure[A, B any](fn func(A) B, opts ...stage.Option) pipeline.Stage[A, B] {
	return stage.Map(func(_ context.Context, v A) (B, error) { return fn(v), nil }, opts...)
}

func failOn(bad int, opts ...stage.Option) pipeline.Stage[int, int] {
	return stage.Map(func(_ context.Context, v int) (int, error) {
		if v == bad {
			return 0, errBad
		}
		return v, nil
	}, opts...)
}

func stalled[T any]() pipeline.Sink[T] {
	return stage.ForEach(func(ctx context.Context, _ T) error {
		<-ctx.Done()
		return ctx.Err()
	})
}

func statsOf(t *testing.T, run *pipeline.Run, name string) pipeline.StageStats {
	t.Helper()
	s, ok := run.Stats().Stage(name)
	require.True(t, ok, "no stage %q", name)
	return s
}

// A journal is a list that goroutines add to.
type journal[T any] struct {
	mu    sync.Mutex
	items []T
}

func (j *journal[T]) add(v T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.items = append(j.items, v)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.items)
}

func (j *journal[T]) sink() pipeline.Sink[T] {
	return stage.ForEach(func(_ context.Context, v T) error {
		j.add(v)
		return nil
	})
}

type fate struct {
	item int
	err  error
}

// A ledger is a source of 0 to n-1 that notes the fate of each.
type ledger struct{ journal[fate] }

func (l *ledger) source(n int) pipeline.Stream[int] {
	return stage.NewSource(func(_ context.Context, out *stage.Emitter[int]) error {
		for i := range n {
			if !out.SendAcked(i, strconv.Itoa(i), func(err error) { l.add(fate{i, err}) }) {
				break
			}
		}
		return nil
	}, stage.Acked())
}

func (l *ledger) with(target error) (items []int) {
	for _, f := range l.all() {
		if errors.Is(f.err, target) {
			items = append(items, f.item)
		}
	}
	slices.Sort(items)
	return items
}

func (l *ledger) acked() []int { return l.with(nil) }
