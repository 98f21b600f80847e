package kafka_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/connect/kafka"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

var seconds = stage.TumblingWindows(time.Second)

func hasSent(run *pipeline.Run, n int) func() bool {
	return func() bool { return sourceStats(run).Out >= int64(n) }
}

func TestAPartitionWithABacklogIsNeverIdle(t *testing.T) {
	s := newSite(t, 2)
	readings := someReadings(3000, 4)
	s.record(2, readings...)
	stuck := s.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Partitions: []int32{1}, Err: kerr.KafkaStorageError, Count: -1})
	var rows list[row]
	run := s.start(totals(s.in, seconds, stage.Timing{Idle: 50 * time.Millisecond}, idle).To(rows.sink()))
	s.await("the first partition", hasSent(run, 1000))
	time.Sleep(500 * time.Millisecond)
	assert.Empty(t, rows.all())
	stuck.Remove()
	require.NoError(t, run.Wait())
	assert.Equal(t, batchTotals(readings, time.Second, time.Second), lastRows(rows.all()))
}

func TestAnEmptyPartitionHoldsWindowsBackOnlyUntilItIsIdle(t *testing.T) {
	s := newSite(t, 2)
	s.record(2, reading{At: epoch, Value: 5}, reading{At: epoch + 5000})
	var rows list[row]
	run := s.start(totals(s.in, seconds, stage.Timing{Idle: 50 * time.Millisecond}).To(rows.sink()))
	s.awaitCommitted(1)
	s.drain(run)
	assert.Equal(t, map[cell]total{{0, epoch}: {1, 5}}, lastRows(rows.all()))
}

func TestNoWindowIsWrittenInPartWhenARunStops(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*site, *pipeline.Run){
		"by a drain": func(s *site, run *pipeline.Run) { s.drain(run) },
		"at a bad message": func(s *site, run *pipeline.Run) {
			s.Write("in", kgo.StringRecord("{"))
			require.ErrorContains(s.t, run.Wait(), "cannot be decoded")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2)
			readings, sliding := someReadings(6000, 4), stage.SlidingWindows(2*time.Second, time.Second)
			var rows list[row]
			s.record(2, readings[:3500]...)
			first := s.start(totals(s.in, sliding, stage.Timing{}).To(rows.sink()))
			s.await("the first readings", hasSent(first, 3500))
			s.await("a commit", func() bool { return s.committed() > 0 })
			stop(s, first)
			s.record(2, readings[3500:]...)
			require.NoError(t, s.start(totals(s.in, sliding, stage.Timing{}, idle, kafka.DeadLetter("dead")).To(rows.sink())).Wait())

			want := batchTotals(readings, 2*time.Second, time.Second)
			assert.Equal(t, want, lastRows(rows.all()))
			assert.Len(t, rows.all(), len(want), "a row was written twice")
		})
	}
}

func TestARebalanceWritesNoWindowInPart(t *testing.T) {
	s := newSite(t, 4)
	readings := someReadings(6000, 8)
	var rows list[row]
	p := totals(s.in, seconds, stage.Timing{}, s.brisk()).To(rows.sink())
	s.record(4, readings[:2500]...)
	one := s.start(p)
	s.await("the first readings", hasSent(one, 2500))
	two := s.start(p)
	s.await("the readings that were handed over", hasSent(two, 1))
	s.record(4, readings[2500:4500]...)
	s.await("more readings", hasSent(two, 800))
	s.drain(two) // The first worker gets partitions back that it has had before.
	s.record(4, slices.Concat(readings[4500:], closers(4))...)
	s.awaitCommitted(len(readings))
	s.drain(one)

	want := batchTotals(readings, time.Second, time.Second)
	assert.Equal(t, want, lastRows(rows.all()))
	for _, r := range rows.all() {
		require.Equal(t, want[cell{r.Key, r.Start.UnixMilli()}], r.Value)
	}
}

func TestTheStoredWatermarkCountsOnlyAtItsOwnOffset(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1-offset-metadata.json")
	require.NoError(t, err)
	t.Parallel()
	for name, c := range map[string]struct {
		offset   int64
		metadata string
		want     map[cell]total
	}{
		"as it was stored":       {1, string(sample), map[cell]total{{0, epoch + 1000}: {2, 10}}},
		"moved back":             {0, string(sample), map[cell]total{{0, epoch}: {2, 5}, {0, epoch + 1000}: {2, 10}}},
		"of a different program": {1, "kgo-1f2e", map[cell]total{{0, epoch}: {1, 4}, {0, epoch + 1000}: {2, 10}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.record(1, reading{0, epoch + 900, 1}, reading{0, epoch + 1050, 2}, reading{0, epoch + 950, 4}, reading{0, epoch + 1500, 8})
			client := s.Client()
			defer client.Close()
			stored := kadm.Offsets{"in": {0: {Topic: "in", At: c.offset, LeaderEpoch: -1, Metadata: c.metadata}}}
			require.NoError(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), "g", stored))
			var rows list[row]
			require.NoError(t, s.start(totals(s.in, seconds, stage.Timing{}, idle).To(rows.sink())).Wait())
			assert.Equal(t, c.want, lastRows(rows.all()))
		})
	}
}

func TestARunThatEndedIdleDoesNotSpoilLaterWindows(t *testing.T) {
	s := newSite(t, 1)
	var rows list[row]
	p := totals(s.in, seconds, stage.Timing{}, idle).To(rows.sink())
	s.record(1, reading{0, epoch + 100, 1}, reading{0, epoch + 200, 2})
	require.NoError(t, s.start(p).Wait())
	s.record(1, reading{0, epoch + 300, 4}, reading{0, epoch + 1100, 8})
	run := s.start(p)
	require.NoError(t, run.Wait())
	assert.Equal(t, map[cell]total{{0, epoch}: {2, 3}, {0, epoch + 1000}: {1, 8}}, lastRows(rows.all()))
}
