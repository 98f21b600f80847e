package kafka_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/connect/kafka"
	"github.com/penstock-go/penstock/event"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestEachMechanismLogsInOverTLS(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate, which is valid for 127.0.0.1
	web.Close()
	trusted := &tls.Config{RootCAs: x509.NewCertPool()}
	trusted.RootCAs.AddCert(web.Certificate())

	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		t.Run(mechanism, func(t *testing.T) {
			s := newSite(t, 1, kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}), kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(mechanism), "ann", "s3cret"))
			login := []kafka.Option{kafka.TLS(trusted), kafka.SASL(mechanism), kafka.Password("ann", "s3cret")}
			write := func(opts ...kafka.Option) error {
				return s.start(stage.FromSlice([]int{7}).To(kafka.Sink(s.in, ints, opts...))).Wait()
			}
			require.NoError(t, write(login...))
			var got list[int]
			require.NoError(t, s.start(kafka.Source(s.in, ints, append(login, group, idle)...).To(got.sink())).Wait())
			assert.Equal(t, []int{7}, got.all())

			err := write(login[0], login[1], kafka.Password("ann", "gu3ss"))
			require.ErrorContains(t, err, "check the user, the password and the sasl mechanism, which is "+mechanism)
			assert.NotContains(t, err.Error(), "gu3ss")
			require.ErrorContains(t, write(kafka.TLS(nil), login[1], login[2]), "certificate")
			require.ErrorContains(t, write(login[1:]...), "TLS")
			require.ErrorContains(t, write(login[0]), "SASL")
		})
	}
}

func TestWhatIsMissingFailsTheStart(t *testing.T) {
	s := newSite(t, 1)
	read := func(at kafka.Endpoint, opts ...kafka.Option) error {
		return s.start(kafka.Source(at, ints, append(opts, group, idle)...).To(stage.Discard[int]())).Wait()
	}
	missing := kafka.Endpoint{Brokers: s.Brokers, Topic: "missing"}
	require.ErrorContains(t, read(missing), `topic "missing" does not exist`)
	require.ErrorContains(t, read(s.in, kafka.DeadLetter("letters")), `topic "letters" does not exist`)
	require.ErrorContains(t, s.start(stage.FromSlice([]int{}).To(kafka.Sink(missing, ints))).Wait(), `topic "missing" does not exist`)

	require.NoError(t, read(missing, kafka.Create(3), kafka.DeadLetter("letters")))
	assert.Len(t, s.PartitionInfos("missing"), 3)
	assert.Len(t, s.PartitionInfos("letters"), 1)

	s.Close()
	require.ErrorContains(t, read(s.in), "cannot connect to Kafka at "+s.Brokers[0])
}

func TestARefusalFailsTheRunWithoutWaiting(t *testing.T) {
	t.Parallel()
	for key, refusal := range map[kmsg.Key]*kerr.Error{
		kmsg.JoinGroup: kerr.GroupAuthorizationFailed, kmsg.Fetch: kerr.TopicAuthorizationFailed, kmsg.OffsetCommit: kerr.OffsetMetadataTooLarge,
	} {
		t.Run(key.Name(), func(t *testing.T) {
			s := newSite(t, 1)
			s.deal(1, 1)
			s.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: refusal, Count: -1})
			require.ErrorIs(t, s.start(kafka.Source(s.in, ints, group, kafka.Patience(time.Hour)).To(stage.Discard[int]())).Wait(), refusal)
		})
	}
}

func TestBrokersThatStayAwayFailTheRunAfterItsPatience(t *testing.T) {
	s := newSite(t, 1)
	s.deal(1, 1)
	patience := kafka.Patience(time.Second)
	items := make(chan int)
	writing := s.start(stage.FromChan(items).To(kafka.Sink(s.out, ints, patience).OnError(pipeline.Skip)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	patient := stage.FromChan(items).To(kafka.Sink(s.out, ints)).Start(ctx, pipeline.Grace(time.Minute))
	<-writing.Ready()
	<-patient.Ready()
	source := kafka.Source(s.in, ints, group, patience)
	reading := s.startUntil(source.To(stage.Discard[int]()), "a commit", func(*pipeline.Run) bool { return s.committed() == 1 })
	s.Close()
	s.await("an item for each sink", func() bool {
		select {
		case items <- 1:
		default:
		}
		return sourceStats(writing).Out > 0 && sourceStats(patient).Out > 0
	})
	require.ErrorContains(t, reading.Wait(), "patience")
	require.ErrorContains(t, writing.Wait(), "patience")

	s.await("a word from the sink that still waits", func() bool { return patient.Stats().Stages[1].Notes["connection"] != "" })
	cancel()
	require.ErrorIs(t, patient.Wait(), context.Canceled)
	require.NotErrorIs(t, patient.Wait(), pipeline.ErrStuck)
}

func TestAJoinThatGetsNoAnswerFailsTheRunAfterItsPatience(t *testing.T) {
	s := newSite(t, 1)
	s.ControlKey(int16(kmsg.JoinGroup), func(kmsg.Request) (kmsg.Response, error, bool) {
		s.KeepControl()
		return nil, nil, true
	})
	source := kafka.Source(s.in, ints, group, idle, kafka.SessionTimeout(100*time.Millisecond), kafka.Patience(time.Second))
	s.startUntil(source.To(stage.Discard[int]()), "the failure", hasFailedWith(`cannot get a place in group "g"`))
}

func TestARejoinThatGetsNoAnswerFailsTheRunAfterItsPatience(t *testing.T) {
	s := newSite(t, 1)
	s.deal(1, 1)
	// This keeps the client from ending the wait with an error of its own.
	waits := kafka.Connect(kgo.RequestTimeoutOverhead(15 * time.Minute))
	p := kafka.Source(s.in, ints, group, waits, kafka.SessionTimeout(500*time.Millisecond), kafka.Patience(time.Second)).To(stage.Discard[int]())
	run := s.startUntil(p, "a commit", func(*pipeline.Run) bool { return s.committed() == 1 })
	s.ControlKey(int16(kmsg.JoinGroup), func(kmsg.Request) (kmsg.Response, error, bool) {
		s.KeepControl()
		return nil, nil, true
	})
	s.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.RebalanceInProgress, Count: -1})
	s.await("a warning", func() bool { return sourceStats(run).Notes["connection"] != "" })
	require.ErrorContains(t, run.Wait(), "patience")
	if noPlace := hasFailedWith(`cannot get a place in group "g"`); !noPlace(run) { // A slow read has used up the patience first.
		s.startUntil(p, "the failure", noPlace)
	}
}

func TestBadArgumentsAreRefusedWithoutABroker(t *testing.T) {
	at := kafka.Endpoint{Brokers: []string{"127.0.0.1"}, Topic: "t"}
	source := func(at kafka.Endpoint, opts ...kafka.Option) *pipeline.Pipeline {
		return kafka.Source(at, ints, opts...).To(stage.Discard[int]())
	}
	for want, p := range map[string]*pipeline.Pipeline{
		"needs a group":                     source(at),
		"brokers is empty":                  source(kafka.Endpoint{Topic: "t"}, group),
		"broker 1 must be host:port":        source(kafka.Endpoint{Brokers: []string{"kafka://ann:s3cret@127.0.0.1:9092"}, Topic: "t"}, group),
		"broker 2 must be host:port":        source(kafka.Endpoint{Brokers: []string{"[::1]:9092", "127.0.0.1:port"}, Topic: "t"}, group),
		`got "a/b"`:                         source(kafka.Endpoint{Brokers: at.Brokers, Topic: "a/b"}, group),
		"must differ from the source's own": source(at, group, kafka.DeadLetter("t")),
		"sasl needs a user":                 source(at, group, kafka.SASL("plain")),
		"sasl must be":                      source(at, group, kafka.SASL("gssapi")),
		"password needs a user":             source(at, group, kafka.Password("", "s3cret")),
		"attempts must be":                  source(at, group, kafka.Attempts(0)),
		"needs a function of int":           source(at, group, kafka.EventTime(event.Record.Time, stage.Timing{})),
		"no Decode":                         kafka.Source(at, event.Codec[int]{}, group).To(stage.Discard[int]()),
		"no Encode":                         stage.FromSlice([]int{}).To(kafka.Sink(at, event.Codec[int]{})),
		"Group is an option of sources":     stage.FromSlice([]int{}).To(kafka.Sink(at, ints, group)),
	} {
		_, err := p.Plan()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
