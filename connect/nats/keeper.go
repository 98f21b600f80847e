package nats

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/penstock-go/penstock/internal/flow"
)

// What a worker can say of a message.
var (
	ack        = []byte("+ACK")
	nak        = []byte("-NAK")
	inProgress = []byte("+WPI")
)

func nakAfter(delay time.Duration) []byte { return fmt.Appendf(nil, `-NAK {"delay":%d}`, delay) }

// delivery is a message that this worker has to answer for.
type delivery struct {
	msg        *natsgo.Msg
	seq        uint64
	stored     int64 // when the stream took it, in Unix nanoseconds
	deliveries uint64
	accused    int // the failures on its record, with the one charged in advance; 0 if none was

	// Under the keeper's lock:
	reply    string
	extended time.Time
}

func newDelivery(m *natsgo.Msg) (*delivery, error) {
	meta, err := m.Metadata()
	if err != nil {
		return nil, err
	}
	return &delivery{
		msg: m, seq: meta.Sequence.Stream, stored: meta.Timestamp.UnixNano(), deliveries: meta.NumDelivered,
		reply: m.Reply, extended: time.Now(),
	}, nil
}

func (d *delivery) object() string { return d.msg.Header.Get(objectHeader) }
func (d *delivery) heavy() bool    { return len(d.msg.Data) >= heavyBytes || d.object() != "" }

// keeper answers for the messages that a source holds: it extends their deadlines, and tells the server their fate.
type keeper struct {
	*link
	config jetstream.ConsumerConfig
	reaper reaper
	record atomic.Pointer[jetstream.KeyValue]
	grave  atomic.Pointer[shelf] // the dead-letter stream
	timers *crew
	chores *crew // each ends by itself
	room   flow.Bell
	ending atomic.Bool

	handedBack, deadLetters *atomic.Int64

	mu          sync.Mutex
	held        map[uint64]*delivery
	closing     int    // those of them that have left the pipeline, and wait for a chore
	finished    [2]int // messages acked in this beat and the last
	lastSettled time.Time
}

func newKeeper(l *link, config jetstream.ConsumerConfig) *keeper {
	k := &keeper{
		link: l, config: config, reaper: reaper{shelf: l.home}, timers: newCrew(), chores: newCrew(), room: flow.NewBell(),
		held: map[uint64]*delivery{}, handedBack: l.n.Counter("handed back"), deadLetters: l.n.Counter("dead letters"),
	}
	sweep := func() { _ = k.home.sweep(k.timers.ctx, orphanAge) } // The next one tries again.
	k.timers.every(max(config.AckWait/6, time.Millisecond), k.extend)
	k.timers.every(250*time.Millisecond, func() { k.reaper.reap(k.timers.ctx) })
	k.timers.every(sweepPeriod, sweep)
	k.timers.Go(sweep)
	l.n.Defer(k.close)
	return k
}

// close runs when every ticket is settled.
func (k *keeper) close() error {
	ctx, cancel := k.lastWord()
	defer cancel()
	k.chores.finish(ctx)
	k.timers.dismiss()
	k.reaper.reap(ctx)
	if err := k.conn.FlushWithContext(ctx); err != nil {
		k.n.Log().Warn().Err(err).Msg("the last acks may not have reached NATS, which then delivers those messages again")
	}
	return nil
}

// tell does not wait for an answer. If the word is lost, the message comes again after the ack wait.
func (k *keeper) tell(reply string, word []byte) { _ = k.conn.Publish(reply, word) }

func (k *keeper) extend() {
	if !k.conn.IsConnected() {
		return
	}
	// Under the lock, so that no extension follows a nak and lengthens its delay.
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	for _, d := range k.held {
		if now.Sub(d.extended) >= k.config.AckWait/6 {
			d.extended = now
			k.tell(d.reply, inProgress)
		}
	}
}

// answer has the last word on a message.
func (k *keeper) answer(d *delivery, word []byte, finished bool) {
	k.mu.Lock()
	if len(k.held) >= k.maxHeld {
		k.room.Ring()
	}
	if k.held[d.seq] == d {
		delete(k.held, d.seq)
	}
	if finished {
		k.finished[0]++
	}
	if k.idle > 0 {
		k.lastSettled = time.Now()
	}
	reply := d.reply
	k.mu.Unlock()
	if word != nil {
		k.tell(reply, word)
	}
}

// chore does what takes round trips to the server, which a ticket must not wait for.
func (k *keeper) chore(do func(context.Context)) {
	k.mu.Lock()
	k.closing++
	k.mu.Unlock()
	k.chores.Go(func() {
		do(k.chores.ctx)
		k.mu.Lock()
		k.closing--
		k.mu.Unlock()
	})
}

// blames reports whether a nack is the fault of its message.
func blames(err error) bool {
	return !errors.Is(err, flow.ErrClosed) && !errors.Is(err, flow.ErrDropped) && (flow.Retriable(err) || flow.IsPanic(err))
}

func (k *keeper) settle(d *delivery, err error) {
	switch {
	case err == nil && d.object() == "":
		k.answer(d, ack, true)
	case err == nil:
		k.chore(func(ctx context.Context) { k.finish(ctx, d) })
	case blames(err):
		k.chore(func(ctx context.Context) { k.fail(ctx, d, err) })
	default:
		k.handBack(d)
	}
}

// finish acks a message. Its object may go only once the server has confirmed that, or a redelivery would miss it.
func (k *keeper) finish(ctx context.Context, d *delivery) {
	if d.object() == "" || k.keepObjects && k.home.config.Retention == jetstream.LimitsPolicy {
		k.answer(d, ack, true)
		return
	}
	err := k.persist(ctx, callTimeout, func(ctx context.Context) error {
		_, err := k.conn.RequestWithContext(ctx, d.msg.Reply, ack)
		return err
	})
	if err == nil {
		k.reaper.add(ctx, ackedObject{d.object(), d.msg.Subject, d.seq})
	}
	k.answer(d, nil, true)
}

// handBack returns a message that is not to blame.
func (k *keeper) handBack(d *delivery) {
	k.handedBack.Add(1)
	give := func() {
		if k.ending.Load() {
			k.answer(d, nak, false)
		} else {
			// This source still pulls, and would get it straight back.
			k.answer(d, nakAfter(retryPause), false)
		}
	}
	if d.accused == 0 {
		give()
		return
	}
	k.chore(func(ctx context.Context) {
		_, _ = k.charge(ctx, d, -1) // If this is lost, it has one attempt less.
		give()
	})
}
