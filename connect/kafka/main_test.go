package kafka_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/penstock-go/penstock/connect/kafka"
	"github.com/penstock-go/penstock/event"
	"github.com/penstock-go/penstock/internal/testkit/kafkatest"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		fmt.Fprintln(os.Stderr, "it ended:", play(role, os.Args[1:]))
		os.Exit(1)
	}
	// These tests mostly wait for timers, so all may run at once, however few cores there are.
	if err := flag.Set("test.parallel", "64"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

var (
	ints  = event.JSON[int]()
	group = kafka.Group("g")
	idle  = kafka.Idle(100 * time.Millisecond)
)

// site is a cluster with the topics in, out and dead.
type site struct {
	*kafkatest.Cluster
	t       testing.TB
	in, out kafka.Endpoint
}

func newSite(t testing.TB, partitions int32, opts ...kfake.Opt) *site {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	return siteAt(t, kafkatest.Start(t, append(opts, kfake.SeedTopics(partitions, "in", "out", "dead"))...))
}

func siteAt(t testing.TB, c *kafkatest.Cluster) *site {
	return &site{c, t, kafka.Endpoint{Brokers: c.Brokers, Topic: "in"}, kafka.Endpoint{Brokers: c.Brokers, Topic: "out"}}
}

// brisk returns an option that makes heartbeats frequent, and so rebalances quick. The cluster still waits long for
// each member, so that none loses its place on a busy machine.
func (s *site) brisk() kafka.Option {
	s.ControlKey(int16(kmsg.JoinGroup), func(request kmsg.Request) (kmsg.Response, error, bool) {
		join, long := request.(*kmsg.JoinGroupRequest), int32(kafkatest.Long.Milliseconds())
		join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = long, long
		return nil, nil, false
	})
	return kafka.SessionTimeout(2 * time.Second)
}

func span(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// deal writes each number n to partition n modulo partitions of the topic in.
func (s *site) deal(partitions int, numbers ...int) {
	var records []*kgo.Record
	for _, n := range numbers {
		records = append(records, &kgo.Record{Partition: int32(n % partitions), Value: []byte(strconv.Itoa(n))})
	}
	s.Write("in", records...)
}

func (s *site) committed() int { return int(s.Committed("g", "in")) }

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	require.Eventually(s.t, holds, kafkatest.Long, 5*time.Millisecond, what)
}

func (s *site) awaitCommitted(n int) {
	s.t.Helper()
	s.await(fmt.Sprint("offsets that add up to ", n), func() bool { return s.committed() == n })
}

// start starts a run that ends with the test at the latest.
func (s *site) start(p *pipeline.Pipeline, opts ...pipeline.Option) *pipeline.Run {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*kafkatest.Long)
	run := p.Start(ctx, append([]pipeline.Option{pipeline.Grace(kafkatest.Long)}, opts...)...)
	s.t.Cleanup(func() { cancel(); <-run.Done() })
	return run
}

// startUntil starts a pipeline with a short patience, and returns its run once holds is true. On a busy machine that
// patience can run out although the brokers are well, so the pipeline is then started again.
func (s *site) startUntil(p *pipeline.Pipeline, what string, holds func(*pipeline.Run) bool) *pipeline.Run {
	s.t.Helper()
	deadline, run := time.Now().Add(kafkatest.Long), s.start(p)
	for !holds(run) {
		require.True(s.t, time.Now().Before(deadline), what)
		select {
		case <-time.After(5 * time.Millisecond):
		case <-run.Done():
			if holds(run) {
				return run
			}
			require.ErrorContains(s.t, run.Wait(), "patience")
			run = s.start(p)
		}
	}
	return run
}

// hasFailedWith is a condition for startUntil.
func hasFailedWith(text string) func(*pipeline.Run) bool {
	return func(run *pipeline.Run) bool {
		select {
		case <-run.Done():
			return run.Wait() != nil && strings.Contains(run.Wait().Error(), text)
		default:
			return false
		}
	}
}

func (s *site) drain(runs ...*pipeline.Run) {
	s.t.Helper()
	for _, run := range runs {
		run.Drain()
	}
	for _, run := range runs {
		require.NoError(s.t, run.Wait())
	}
}

func sourceStats(run *pipeline.Run) pipeline.StageStats { return run.Stats().Stages[0] }

// list is a sink that can be read while it runs.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(_ context.Context, item T) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
	return nil
}

func (l *list[T]) sink() pipeline.Sink[T] { return stage.ForEach(l.add) }

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func sorted(numbers []int) []int { return slices.Sorted(slices.Values(numbers)) }

func headersOf(r *kgo.Record) map[string]string {
	headers := map[string]string{}
	for _, h := range r.Headers {
		headers[h.Key] = string(h.Value)
	}
	return headers
}
