package nats

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	recordLife   = 7 * 24 * time.Hour
	maxErrorText = 2000
)

var errKilled = errors.New("the workers that took this message kept dying before they finished it")

// charge adds to a message's failures, and returns their number. The server's count of deliveries cannot
// serve, since it grows with every drain too. Only one worker holds a message, so none races for its key.
func (k *keeper) charge(ctx context.Context, d *delivery, more int) (failures int, err error) {
	key := fmt.Sprintf("%s.%d.%d", plain(k.consumer+k.config.Metadata[birthKey]), d.seq, d.stored)
	var record jetstream.KeyValue
	err = k.persist(ctx, callTimeout, func(ctx context.Context) (err error) {
		if record, err = k.openRecord(ctx); err != nil {
			return err
		}
		entry, err := record.Get(ctx, key)
		if err == nil {
			failures, _ = strconv.Atoi(string(entry.Value())) // What is no number starts afresh.
		} else if errors.Is(err, jetstream.ErrKeyNotFound) {
			return nil
		}
		return err
	})
	if failures += more; err == nil {
		err = k.persist(ctx, callTimeout, func(ctx context.Context) error {
			_, err := record.PutString(ctx, key, strconv.Itoa(failures))
			return err
		})
	}
	if err != nil {
		return 0, fmt.Errorf("cannot count a failure in bucket %q: %w", k.recordName(), err)
	}
	return failures, nil
}

func (k *keeper) recordName() string { return plain(k.Stream) + "-failures" }

func (k *keeper) openRecord(ctx context.Context) (jetstream.KeyValue, error) {
	if record := k.record.Load(); record != nil {
		return *record, nil
	}
	record, err := k.js.KeyValue(ctx, k.recordName())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		record, err = k.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{
			Bucket: k.recordName(), TTL: recordLife, Storage: k.home.config.Storage, Replicas: k.home.config.Replicas,
		})
	}
	if err == nil {
		k.record.Store(&record)
	}
	return record, err
}

// suspect reports whether a message has come more often than failures can explain. It may be killing its workers.
func (k *keeper) suspect(d *delivery) bool { return d.deliveries > uint64(k.attempts) }

// accuse charges a suspect with a failure in advance, since a worker that dies cannot. It reports whether the
// message may have its attempt; if not, it is dealt with.
func (k *keeper) accuse(ctx context.Context, d *delivery) bool {
	failures, err := k.charge(ctx, d, 1)
	switch {
	case err != nil:
		k.giveUp(ctx, d, err)
	case failures > k.attempts+1: // One more, for a last failure whose worker died before it had sent the dead letter.
		k.chore(func(ctx context.Context) { k.bury(ctx, d, failures-1, errKilled) })
	default:
		d.accused = failures
		return true
	}
	return false
}

func (k *keeper) fail(ctx context.Context, d *delivery, cause error) {
	failures, err := d.accused, error(nil)
	if failures == 0 {
		failures, err = k.charge(ctx, d, 1)
	}
	switch {
	case err != nil:
		k.giveUp(ctx, d, err)
	case failures >= k.attempts:
		k.bury(ctx, d, failures, cause)
	default:
		k.answer(d, nakAfter(min(retryPause<<min(failures-1, 10), k.config.AckWait)), true)
	}
}

// giveUp leaves a message with the server and fails the run: to go on would retry it without end, unseen.
func (k *keeper) giveUp(ctx context.Context, d *delivery, err error) {
	if ctx.Err() == nil {
		k.n.Fail(err)
	}
	k.answer(d, nakAfter(retryPause), false)
}

// bury acks a message once the dead-letter stream has its copy.
func (k *keeper) bury(ctx context.Context, d *delivery, failures int, cause error) {
	if err := k.sendDeadLetter(ctx, d, failures, cause); err != nil {
		k.giveUp(ctx, d, fmt.Errorf("cannot send message %d to dead-letter subject %q: %w", d.seq, k.deadLetter, err))
		return
	}
	k.deadLetters.Add(1)
	k.n.Note("dead letters", fmt.Sprintf("messages that kept failing were sent to subject %q", k.deadLetter))
	k.n.Log().Error().Err(cause).Uint64("sequence", d.seq).Str("subject", k.deadLetter).Msg("message sent to the dead-letter subject")
	k.finish(ctx, d)
}

func (k *keeper) sendDeadLetter(ctx context.Context, d *delivery, failures int, cause error) error {
	var grave *shelf
	err := k.persist(ctx, callTimeout, func(ctx context.Context) (err error) {
		grave, err = k.openGrave(ctx)
		return err
	})
	if err != nil {
		return err
	}
	letter := &natsgo.Msg{Subject: k.deadLetter, Header: deadHeader(d.msg.Header)}
	// The letter gets a body of its own, since the message's object goes with the message.
	if letter.Data, err = k.home.body(ctx, d.msg); err != nil && (ctx.Err() != nil || !blames(err)) {
		return err
	}
	text := cause.Error()
	letter.Header.Set(idHeader, fmt.Sprintf("dead.%s.%s.%d.%d", k.Stream, k.consumer+k.config.Metadata[birthKey], d.seq, d.stored))
	letter.Header.Set(failureHeader, url.Values{
		"error": {strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "")}, "attempts": {strconv.Itoa(failures)},
		"stream": {k.Stream}, "consumer": {k.consumer}, "subject": {d.msg.Subject}, "sequence": {strconv.FormatUint(d.seq, 10)},
	}.Encode())
	if err = grave.stow(ctx, letter); err != nil {
		return err
	}
	return k.persist(ctx, callTimeout, func(ctx context.Context) error {
		_, err := k.js.PublishMsg(ctx, letter)
		return err
	})
}

// deadHeader copies a message's own headers, as far as they leave room for more. Those of NATS are orders to the server.
func deadHeader(original natsgo.Header) natsgo.Header {
	h, room := natsgo.Header{}, 2*maxFields
	take := func(key string) {
		for _, value := range original[key] {
			if size := len(key) + len(value) + 4; size <= room {
				room -= size
				h.Add(key, value)
			}
		}
	}
	take(fieldsHeader)
	for key := range original {
		plainKey := !strings.ContainsFunc(key, func(r rune) bool { return r != '.' && notPlain.MatchString(string(r)) })
		if plainKey && key != fieldsHeader && key != objectHeader && !strings.HasPrefix(key, "Nats-") {
			take(key)
		}
	}
	return h
}

func (k *keeper) openGrave(ctx context.Context) (*shelf, error) {
	if grave := k.grave.Load(); grave != nil {
		return grave, nil
	}
	var stream jetstream.Stream
	name, err := k.js.StreamNameBySubject(ctx, k.deadLetter)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		subject := k.deadLetter
		if own := "penstock.dead." + k.Stream + ".*"; matches(own, subject) {
			subject = own // for all consumers, so that they never race to add theirs
		}
		stream, err = k.provide(ctx, jetstream.StreamConfig{
			Name: k.Stream + "-dead", Subjects: []string{subject}, Storage: k.home.config.Storage, Replicas: k.home.config.Replicas,
		})
	} else if err == nil {
		stream, err = k.js.Stream(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	grave := newShelf(k.link, stream.CachedInfo().Config)
	k.grave.Store(grave)
	return grave, nil
}
