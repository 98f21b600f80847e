package nats

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const maxErrorText = 2000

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
	letter := &natsgo.Msg{Subject: k.deadLetter, Header: natsgo.Header{}}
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
	const forObject = 64 // the header that stow may add
	copyHeaders(letter.Header, d.msg.Header, min(2*maxFields, grave.spare(&natsgo.Msg{Header: letter.Header})-forObject))
	if err = grave.stow(ctx, letter); err != nil {
		return err
	}
	return k.persist(ctx, callTimeout, func(ctx context.Context) error {
		_, err := k.js.PublishMsg(ctx, letter)
		return err
	})
}

// copyHeaders adds a message's own headers to h, as far as there is room. Those of NATS are orders to the server.
func copyHeaders(h, original natsgo.Header, room int) {
	take := func(key string) {
		for _, value := range original[key] {
			if size := len(key) + len(value) + 4; size <= room {
				room -= size
				h.Add(key, value)
			}
		}
	}
	first := []string{versionHeader, typeHeader, fieldsHeader}
	for _, key := range first {
		take(key)
	}
	for key := range original {
		plainKey := !notPlain.MatchString(strings.ReplaceAll(key, ".", ""))
		if plainKey && !slices.Contains(first, key) && key != objectHeader && key != failureHeader && !strings.HasPrefix(key, "Nats-") {
			take(key)
		}
	}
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
