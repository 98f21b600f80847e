package kafka_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/connect/kafka"
	"github.com/penstock-go/penstock/event"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestKeysHeadersAndTimesPassFromTopicToTopic(t *testing.T) {
	s := newSite(t, 1)
	sent := []*kgo.Record{
		{Key: []byte("k\x00\xff"), Value: []byte("one"), Timestamp: time.UnixMilli(1e12), Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1\r\n")}, {Key: "a", Value: []byte("2")}}},
		{Key: []byte("deleted"), Timestamp: time.UnixMilli(2e12)},
		{Value: []byte{}, Timestamp: time.UnixMilli(3e12)},
	}
	s.Write("in", sent...)
	require.NoError(t, s.start(kafka.Source(s.in, event.Messages(), group, idle).To(kafka.Sink(s.out, event.Messages()))).Wait())
	got := s.Read("out")
	require.Len(t, got, len(sent))
	for i, want := range sent {
		assert.Equal(t, want.Key, got[i].Key)
		assert.Equal(t, want.Value, got[i].Value, "a tombstone differs from an empty body")
		assert.True(t, slices.EqualFunc(want.Headers, got[i].Headers, func(a, b kgo.RecordHeader) bool { return assert.ObjectsAreEqual(a, b) }))
		assert.Equal(t, want.Timestamp, got[i].Timestamp)
	}
	assert.Equal(t, 3, s.committed())
}

func TestTheNextRunGoesOnWhereTheLastHasEnded(t *testing.T) {
	s := newSite(t, 3)
	for _, numbers := range [][]int{span(0, 2000), span(2000, 2005), nil} {
		s.deal(3, numbers...)
		var got list[int]
		require.NoError(t, s.start(kafka.Source(s.in, ints, group, idle).To(got.sink())).Wait())
		assert.Equal(t, numbers, sorted(got.all()))
	}
}

// manual is a sink whose items the test confirms.
type manual struct {
	mu       sync.Mutex
	receipts map[int]*stage.Receipt
}

func (m *manual) sink() pipeline.Sink[int] {
	m.receipts = map[int]*stage.Receipt{}
	return stage.NewAsyncSink(func(context.Context) (stage.AsyncWriter[int], error) { return m, nil })
}

func (m *manual) Write(_ context.Context, n int, r *stage.Receipt) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.receipts[n] = r
	return nil
}

func (m *manual) Close(error) error { return nil }

func (m *manual) has(n int) func() bool {
	return func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return len(m.receipts) == n
	}
}

func (m *manual) confirm(numbers ...int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, n := range numbers {
		m.receipts[n].Confirm(nil)
	}
}

func TestOnlyWhatLiesBeforeTheFirstOpenOffsetIsCommitted(t *testing.T) {
	s := newSite(t, 1)
	s.deal(1, span(0, 2000)...)
	var sink manual
	run := s.start(kafka.Source(s.in, ints, group).To(sink.sink()))
	s.await("all items", sink.has(2000))
	sink.confirm(slices.DeleteFunc(span(0, 2000), func(n int) bool { return n == 3 || n == 1500 })...)
	s.awaitCommitted(3)
	sink.confirm(3)
	s.awaitCommitted(1500)
	sink.confirm(1500)
	s.drain(run)
	assert.Equal(t, 2000, s.committed())
}

func TestAnOffsetThatStaysOpenGetsANote(t *testing.T) {
	s := newSite(t, 1)
	s.deal(1, span(0, 10)...)
	holdAt3 := stage.ForEach(func(ctx context.Context, n int) error {
		if n == 3 {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	s.startUntil(kafka.Source(s.in, ints, group, kafka.Patience(time.Second)).To(holdAt3), "the note", func(run *pipeline.Run) bool {
		return strings.Contains(sourceStats(run).Notes["open offset"], "in/0 cannot be committed past offset 3")
	})
}

func TestACancelCommitsNothingThatIsUnfinished(t *testing.T) {
	s := newSite(t, 1)
	s.deal(1, span(0, 100)...)
	source := kafka.Source(s.in, ints, group, kafka.SessionTimeout(2*time.Second))
	// The commit after a cancel gets only a second, which a busy machine can miss.
	for try := 0; try < 5 && s.committed() < 40; try++ {
		ctx, cancel := context.WithCancel(t.Context())
		err := source.To(stage.ForEach(func(ctx context.Context, n int) error {
			if n == 40 {
				cancel()
				<-ctx.Done()
			}
			return ctx.Err()
		})).Run(ctx, pipeline.Grace(time.Minute))
		cancel()
		require.ErrorIs(t, err, context.Canceled)
	}
	assert.Equal(t, 40, s.committed())
}

func TestTakeLeavesTheRestForTheNextRun(t *testing.T) {
	s := newSite(t, 1)
	s.deal(1, span(0, 100)...)
	require.NoError(t, s.start(kafka.Source(s.in, ints, group).Via(stage.Take[int](7)).To(stage.Discard[int]())).Wait())
	assert.Equal(t, 7, s.committed())
}

func TestFromLatestKeepsItsPlaceEvenIfNothingHasCome(t *testing.T) {
	s := newSite(t, 2)
	var got list[int]
	p := kafka.Source(s.in, ints, group, idle, kafka.FromLatest()).To(got.sink())
	s.deal(2, 0, 2)
	require.NoError(t, s.start(p).Wait())
	s.deal(2, 3, 4)
	require.NoError(t, s.start(p).Wait())
	assert.Equal(t, []int{3, 4}, sorted(got.all()))
}

func TestFromLatestReadsAllOfAPartitionThatIsAddedLater(t *testing.T) {
	s := newSite(t, 1)
	client := s.Client()
	defer client.Close()
	addPartitionWith := func(number int) {
		_, err := kadm.NewClient(client).UpdatePartitions(t.Context(), number+1, "in")
		require.NoError(t, err)
		s.deal(number+1, number)
	}
	var got list[int]
	p := kafka.Source(s.in, ints, group, s.brisk(), kafka.FromLatest()).To(got.sink())
	s.deal(1, 0)
	run := s.start(p)
	s.awaitCommitted(1)
	addPartitionWith(1)
	s.awaitCommitted(2)
	s.drain(run)
	addPartitionWith(2)
	run = s.start(p)
	s.awaitCommitted(3)
	s.drain(run)
	assert.Equal(t, []int{1, 2}, got.all())
}

func TestAbortedTransactionsAreLeftOutAndCommittedPast(t *testing.T) {
	s := newSite(t, 1)
	producer := s.Client(kgo.TransactionalID("t"), kgo.DefaultProduceTopic("in"))
	defer producer.Close()
	for i, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Value: []byte{'0' + byte(i)}}).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), end))
	}
	var got list[int]
	require.NoError(t, s.start(kafka.Source(s.in, ints, group, idle).To(got.sink())).Wait())
	assert.Equal(t, []int{1}, got.all())
	assert.Equal(t, 6, s.committed())
}

func TestMessagesThatExpiredUnreadAreReported(t *testing.T) {
	s := newSite(t, 1)
	var got list[int]
	p := kafka.Source(s.in, ints, group, idle).To(got.sink())
	s.deal(1, 0, 1)
	require.NoError(t, s.start(p).Wait())
	s.deal(1, span(2, 10)...)
	require.NoError(t, s.DeleteRecords("in", 0, 7))
	run := s.start(p)
	require.NoError(t, run.Wait())
	assert.Equal(t, []int{0, 1, 7, 8, 9}, got.all())
	assert.EqualValues(t, 5, sourceStats(run).Counters["expired"])
	assert.Contains(t, sourceStats(run).Notes["expired"], "offsets 2 to 6 of partition 0")
}

func TestWorkersShareThePartitionsAndHandThemOver(t *testing.T) {
	s := newSite(t, 4)
	var first, second list[int]
	brisk := s.brisk()
	worker := func(got *list[int]) *pipeline.Run {
		return s.start(kafka.Source(s.in, ints, group, brisk).To(got.sink()))
	}
	owns := func(run *pipeline.Run, n int64) func() bool {
		return func() bool { return sourceStats(run).Counters["partitions"] == n }
	}
	one := worker(&first)
	s.deal(4, span(0, 400)...)
	s.awaitCommitted(400)
	two := worker(&second)
	s.await("two partitions for the second worker", owns(two, 2))
	s.deal(4, span(400, 800)...)
	s.awaitCommitted(800)
	assert.Len(t, second.all(), 200)
	s.drain(one)
	s.deal(4, span(800, 1200)...)
	s.awaitCommitted(1200)
	s.drain(two)
	assert.Equal(t, span(0, 1200), sorted(append(first.all(), second.all()...)))
}

func TestAPartitionAtMaxHeldWaitsWhileOthersGoOn(t *testing.T) {
	s := newSite(t, 2)
	s.deal(2, 0, 2, 4, 6, 8)
	var sink manual
	run := s.start(kafka.Source(s.in, ints, group, kafka.MaxHeld(3)).To(sink.sink()))
	s.await("three items", sink.has(3))
	s.deal(2, 1, 3)
	s.await("the other partition's items", sink.has(5))
	sink.confirm(1, 3, 0, 2, 4)
	s.deal(2, 10)
	s.await("the rest", sink.has(8))
	sink.confirm(6, 8, 10)
	s.drain(run)
	assert.Equal(t, 8, s.committed())
}

func TestABatchThatOutgrowsMaxHeldIsAnError(t *testing.T) {
	s := newSite(t, 1)
	s.deal(1, span(0, 50)...)
	batches := pipeline.Via(kafka.Source(s.in, ints, group, kafka.MaxHeld(10)), stage.Batch[int](20, 0))
	err := s.start(batches.To(stage.Discard[[]int]())).Wait()
	require.ErrorContains(t, err, "MaxHeld (10 for each partition)")
	require.ErrorContains(t, err, `"batch"`)
	assert.Zero(t, s.committed())
}
