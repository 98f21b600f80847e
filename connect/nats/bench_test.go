package nats_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/connect/nats"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// Each iteration of these benchmarks is a round of its own, with fresh streams on a server in this process.
// They report the median of the rounds, so run them with -benchtime 5x or so.

// rate fills the input, and returns the items a second from start until all are acked and all results stored.
func rate[T any](s *site, codec nats.Codec[T], items []T, start func() (stop func())) float64 {
	send(s, s.in, codec, items...)
	send[T](s, s.out, codec)
	began := time.Now()
	stop := start()
	s.awaitStored("IN", 0)
	elapsed := time.Since(began)
	require.Equal(s.t, len(items), s.stored("OUT"))
	stop()
	for _, name := range []string{"IN", "OUT"} {
		require.NoError(s.t, s.js.DeleteStream(s.t.Context(), name))
		_ = s.js.DeleteObjectStore(s.t.Context(), name+"-objects") // if there is one
	}
	return float64(len(items)) / elapsed.Seconds()
}

func (s *site) workers(n int, p *pipeline.Pipeline) func() func() {
	return func() func() {
		var runs []*pipeline.Run
		for range n {
			runs = append(runs, p.Start(s.t.Context()))
		}
		return func() {
			for _, run := range runs {
				run.Drain()
				require.NoError(s.t, run.Wait())
			}
		}
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// compare reports the rates of two contestants, which take turns to go first, and the second's over the first's.
func compare(b *testing.B, names [2]string, measure [2]func() float64, least float64) {
	var rates [2][]float64
	var ratios []float64
	for round := 0; b.Loop(); round++ {
		for _, i := range []int{round % 2, 1 - round%2} {
			rates[i] = append(rates[i], measure[i]())
		}
		ratios = append(ratios, rates[1][round]/rates[0][round])
	}
	b.ReportMetric(0, "ns/op")
	for i, name := range names {
		b.ReportMetric(median(rates[i]), name+"-items/s")
	}
	b.ReportMetric(median(ratios), "ratio")
	b.ReportMetric(least, "target")
}

// BenchmarkFourWorkers has workers, each with connections of its own, that wait 5 ms for every item.
func BenchmarkFourWorkers(b *testing.B) {
	s := newSite(b)
	wait := stage.Tap(func(context.Context, int) error { time.Sleep(5 * time.Millisecond); return nil })
	p := nats.Source(s.in, ints).Via(wait).To(nats.Sink(s.out, ints))
	with := func(n int) func() float64 {
		return func() float64 { return rate(s, ints, upTo(1000), s.workers(n, p)) }
	}
	compare(b, [2]string{"one", "four"}, [2]func() float64{with(1), with(4)}, 3.5)
}

// BenchmarkAgainstBareLoop has one worker that does nothing but pass messages on.
func BenchmarkAgainstBareLoop(b *testing.B) {
	for _, c := range []struct{ size, count int }{{128, 40_000}, {256 << 10, 1000}} {
		b.Run(fmt.Sprint(c.size, "B"), func(b *testing.B) {
			s := newSite(b)
			items := slices.Repeat([][]byte{noise(c.size)}, c.count)
			p := nats.Source(s.in, nats.Bytes()).To(nats.Sink(s.out, nats.Bytes()))
			compare(b, [2]string{"bare", "penstock"}, [2]func() float64{
				func() float64 {
					return rate(s, nats.Bytes(), items, func() func() { return s.bareLoop(min(512, 16<<20/c.size)) })
				},
				func() float64 { return rate(s, nats.Bytes(), items, s.workers(1, p)) },
			}, 0.8)
		})
	}
}

// bareLoop is nats.go alone with the same guarantees: a result has an id that derives from its input, and the
// input is acked once the result is confirmed. It keeps window messages in flight each way.
func (s *site) bareLoop(window int) (stop func()) {
	conn, err := natsgo.Connect(s.in.URL)
	require.NoError(s.t, err)
	js, err := jetstream.New(conn)
	require.NoError(s.t, err)
	consumer, err := js.CreateConsumer(s.t.Context(), "IN", jetstream.ConsumerConfig{Durable: "bare", FilterSubject: s.in.Subject, MaxAckPending: -1})
	require.NoError(s.t, err)

	type flight struct {
		input  jetstream.Msg
		result jetstream.PubAckFuture
	}
	flights := make(chan flight, window)
	var failures atomic.Int64
	var acker sync.WaitGroup
	acker.Go(func() {
		for f := range flights {
			select {
			case <-f.result.Ok():
				_ = f.input.Ack()
			case err := <-f.result.Err():
				s.t.Log(err)
				failures.Add(1)
				_ = f.input.Nak()
			}
		}
	})
	loop, err := consumer.Consume(func(m jetstream.Msg) {
		meta, err := m.Metadata()
		var result jetstream.PubAckFuture
		if err == nil {
			result, err = js.PublishAsync(s.out.Subject, m.Data(), jetstream.WithMsgID(strconv.FormatUint(meta.Sequence.Stream, 10)))
		}
		if err != nil {
			failures.Add(1)
			return
		}
		flights <- flight{m, result}
	}, jetstream.PullMaxMessages(window))
	require.NoError(s.t, err)
	return func() {
		loop.Stop()
		<-loop.Closed()
		close(flights)
		acker.Wait()
		conn.Close()
		require.Zero(s.t, failures.Load())
	}
}

// BenchmarkRawFrames passes 1080p NV12 frames on, each of which goes through the object store.
func BenchmarkRawFrames(b *testing.B) {
	s := newSite(b)
	f := frame.New(frame.Layout{Format: frame.NV12, Width: 1920, Height: 1080})
	defer f.Release()
	copy(f.Pix, noise(len(f.Pix)))
	p := nats.Source(s.in, nats.Frames()).To(nats.Sink(s.out, nats.Frames()))
	var rates []float64
	for b.Loop() {
		rates = append(rates, rate(s, nats.Frames(), slices.Repeat([]*frame.Frame{f}, 100), s.workers(1, p)))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(rates), "items/s")
	b.ReportMetric(median(rates)*float64(len(f.Pix))/1e6, "MB/s")
}
