package nats

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const recordLife = 7 * 24 * time.Hour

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
