package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/penstock-go/penstock/internal/flow"
)

const (
	callTimeout = 2 * time.Second        // after which a request is taken for lost, and made again
	retryPause  = 100 * time.Millisecond // between two tries
	goneLimit   = 5 * time.Second        // for which a stream must be missing: a server that is starting may not know it yet
	farewell    = time.Second            // half of it is for the last word to the server after a cancel, well within the default grace
)

// link is one source's or sink's connection.
type link struct {
	Endpoint
	settings
	n     *flow.Node
	hosts string
	conn  *natsgo.Conn
	js    jetstream.JetStream
	home  *shelf // the endpoint's stream
}

// dial connects, and finds the stream. The connection closes after all that the caller defers.
func dial(n *flow.Node, at Endpoint, s settings) (*link, error) {
	l := &link{Endpoint: at, settings: s, n: n}
	l.hosts, _ = at.hosts() // checked when the stage was described
	closed := make(chan struct{})
	opts := slices.Concat([]natsgo.Option{
		natsgo.Name("penstock"), natsgo.MaxReconnects(-1), natsgo.ReconnectWait(250 * time.Millisecond),
		natsgo.Timeout(dialTimeout), natsgo.PingInterval(5 * time.Second), natsgo.SetCustomDialer(newDialer(n)),
	}, s.connect, []natsgo.Option{
		natsgo.ErrorHandler(l.complain),
		natsgo.ClosedHandler(func(*natsgo.Conn) { close(closed) }),
	})
	var err error
	if l.conn, err = natsgo.Connect(at.URL, opts...); err != nil {
		return nil, l.explain(err)
	}
	n.Defer(func() error {
		l.conn.Close()
		<-closed
		return nil
	})
	if l.js, err = jetstream.New(l.conn); err != nil {
		return nil, err
	}
	err = l.starting(func(ctx context.Context) (err error) {
		l.home, err = l.findStream(ctx)
		return err
	})
	return l, err
}

func refused(err error) bool {
	return errors.Is(err, natsgo.ErrAuthorization) || errors.Is(err, natsgo.ErrAuthExpired) || errors.Is(err, natsgo.ErrAuthRevoked) ||
		errors.Is(err, natsgo.ErrAccountAuthExpired) || strings.Contains(strings.ToLower(err.Error()), natsgo.AUTHORIZATION_ERR)
}

func (l *link) explain(err error) error {
	switch {
	case refused(err):
		return fmt.Errorf("NATS at %s refused the credentials: check the user and password, token or credentials file (%w)", l.hosts, err)
	case errors.Is(err, natsgo.ErrNoServers):
		return fmt.Errorf("cannot reach NATS at %s: check the url, and that the server runs (%w)", l.hosts, err)
	}
	return fmt.Errorf("cannot connect to NATS at %s: %w", l.hosts, err)
}

// complain hears of what the server forbids, to which no reply ever comes.
func (l *link) complain(_ *natsgo.Conn, _ *natsgo.Subscription, err error) {
	if errors.Is(err, natsgo.ErrPermissionViolation) {
		l.n.Fail(fmt.Errorf("NATS at %s does not allow this user all that it needs: %w", l.hosts, err))
	} else {
		l.n.Log().Warn().Err(err).Msg("NATS reported an error")
	}
}

// lost returns an error once nats.go has given up on the connection.
func (l *link) lost() error {
	if !l.conn.IsClosed() {
		return nil
	}
	if err := l.conn.LastError(); err != nil {
		return l.explain(err)
	}
	return l.explain(natsgo.ErrConnectionClosed)
}

// passing reports whether err is of a kind that an election, a restart or a little time mends.
func passing(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && (api.Code == 503 || api.Code == 429 || api.ErrorCode == errIDInFlight) {
		return true
	}
	return slices.ContainsFunc([]error{
		context.DeadlineExceeded, natsgo.ErrTimeout, natsgo.ErrNoResponders, natsgo.ErrDisconnected, natsgo.ErrReconnectBufExceeded,
		natsgo.ErrConnectionReconnecting, jetstream.ErrNoStreamResponse, jetstream.ErrAsyncPublishTimeout, errAgain,
	}, func(kind error) bool { return errors.Is(err, kind) })
}

var errAgain = errors.New("try again")

// The server's error codes that nats.go has no name for.
const (
	errNoPeers       jetstream.ErrorCode = 10005
	errMessageSize   jetstream.ErrorCode = 10054
	errNotClustered  jetstream.ErrorCode = 10074
	errHeaderSize    jetstream.ErrorCode = 10097
	errQueueUnfilter jetstream.ErrorCode = 10099
	errQueueOverlap  jetstream.ErrorCode = 10100
	errIDInFlight    jetstream.ErrorCode = 10158
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

// persist calls try until it returns something other than a passing error, within the patience. The first try may
// take each, and later ones half as long again as the one before if that ran out, so that a slow link gets through.
func (l *link) persist(ctx context.Context, each time.Duration, try func(context.Context) error) error {
	for start := time.Now(); ; {
		err := natsgo.ErrDisconnected
		if l.conn.IsConnected() {
			attempt, cancel := context.WithTimeout(ctx, min(each, l.patience))
			if err = try(attempt); attempt.Err() != nil {
				each += each / 2
			}
			cancel()
		}
		if !passing(err) {
			return err
		}
		if lost := l.lost(); lost != nil {
			return flow.Fatal(lost)
		}
		if time.Since(start) >= l.patience {
			return flow.Fatal(l.gaveUp(err))
		}
		if err := l.n.Sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

// starting waits for a cluster that is electing a leader while the run starts.
func (l *link) starting(try func(context.Context) error) error {
	defer l.n.Note("connection", "")
	return l.persist(l.n.Context(), callTimeout, func(ctx context.Context) error {
		err := try(ctx)
		if passing(err) && !errors.Is(err, errAgain) {
			l.noteWait(err)
		}
		return err
	})
}

func (l *link) noteWait(why error) {
	l.n.Log().Warn().Err(why).Str("server", l.hosts).Msg("waiting for NATS")
	l.n.Note("connection", fmt.Sprintf("waiting for stream %q at %s: %v", l.Stream, l.hosts, why))
}

func (l *link) gaveUp(err error) error {
	return fmt.Errorf("gave up on stream %q at %s after %v: %w", l.Stream, l.hosts, l.patience, err)
}

// lastWord returns a context for the end of the run, which is short if that was cancelled.
func (l *link) lastWord() (context.Context, context.CancelFunc) {
	limit := 5 * time.Second
	if l.n.Cause() != nil && l.n.Stopped() || !l.conn.IsConnected() {
		limit = farewell / 2
	}
	return context.WithTimeout(context.Background(), limit)
}
