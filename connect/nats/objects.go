package nats

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	chunkSize   = 512 << 10
	chunkWindow = 16
)

// shelf is a stream with the bucket that holds the bodies which are too large for it. Each object belongs to
// exactly one message, so the fate of that message alone says when it can go.
type shelf struct {
	*link
	config jetstream.StreamConfig
	bucket string
	opened atomic.Pointer[bucket]
}

type bucket struct {
	jetstream.ObjectStore
	stream jetstream.Stream
}

func newShelf(l *link, config jetstream.StreamConfig) *shelf {
	return &shelf{link: l, config: config, bucket: plain(config.Name) + "-objects"}
}

// The layout of a bucket, which all NATS clients share.
func (s *shelf) chunkSubject(nuid string) string { return "$O." + s.bucket + ".C." + nuid }
func (s *shelf) infoSubject(name string) string {
	return "$O." + s.bucket + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

func (s *shelf) open(ctx context.Context, create bool) (*bucket, error) {
	if b := s.opened.Load(); b != nil {
		return b, nil
	}
	store, err := s.js.ObjectStore(ctx, s.bucket)
	if create && errors.Is(err, jetstream.ErrBucketNotFound) {
		store, err = s.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: s.bucket, Storage: s.config.Storage, Replicas: s.config.Replicas})
	}
	b := &bucket{ObjectStore: store}
	if err == nil {
		b.stream, err = s.js.Stream(ctx, "OBJ_"+s.bucket)
	}
	if err != nil {
		return nil, fmt.Errorf("object bucket %q: %w", s.bucket, err)
	}
	s.opened.Store(b)
	return b, nil
}

// fits reports whether the stream takes m whole.
func (s *shelf) fits(m *natsgo.Msg) bool {
	limit := s.conn.MaxPayload()
	if s.config.MaxMsgSize > 0 {
		limit = min(limit, int64(s.config.MaxMsgSize))
	}
	size := len(m.Data) + len("NATS/1.0\r\n\r\n")
	for key, values := range m.Header {
		for _, value := range values {
			size += len(key) + len(value) + len(": \r\n")
		}
	}
	return int64(size) <= limit
}

func transferTime(bytes int) time.Duration {
	return callTimeout + time.Duration(bytes>>20)*100*time.Millisecond
}

// stow moves the body of m into an object if m does not fit.
func (s *shelf) stow(ctx context.Context, m *natsgo.Msg) error {
	if s.fits(m) {
		return nil
	}
	return s.persist(ctx, transferTime(len(m.Data)), func(attempt context.Context) error {
		b, err := s.open(attempt, true)
		if err != nil {
			return err
		}
		name := rand.Text()
		if err = s.put(attempt, name, m.Data); err != nil {
			cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell/2)
			defer cancel()
			_ = s.purge(cleanup, b, name, name) // or else a sweep finds it
			return fmt.Errorf("object bucket %q: %w", s.bucket, err)
		}
		m.Header.Set(objectHeader, name)
		m.Data = nil
		return nil
	})
}

// put does not use nats.go's Put, which reuses one buffer for all chunks and sends a chunk again from it when
// the stream has no leader. That stores wrong bytes and reports success.
func (s *shelf) put(ctx context.Context, name string, body []byte) error {
	size := min(chunkSize, int(s.conn.MaxPayload()))
	chunks := slices.Collect(slices.Chunk(body, size))
	replies, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return err
	}
	defer replies.Unsubscribe() //nolint:errcheck // It fails only with the connection.
	digest := sha256.New()
	for sent, stored := 0, 0; stored < len(chunks); stored++ {
		for ; sent < min(len(chunks), stored+chunkWindow); sent++ {
			if err := s.conn.PublishRequest(s.chunkSubject(name), replies.Subject, chunks[sent]); err != nil {
				return err
			}
			digest.Write(chunks[sent])
		}
		reply, err := replies.NextMsgWithContext(ctx)
		if err == nil {
			_, err = readAck(reply)
		}
		if err != nil {
			return err
		}
	}
	info, err := json.Marshal(jetstream.ObjectInfo{
		ObjectMeta: jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(size)}},
		Bucket:     s.bucket, NUID: name, Size: uint64(len(body)), Chunks: uint32(len(chunks)), Digest: jetstream.GetObjectDigestValue(digest),
	})
	if err == nil {
		_, err = s.js.Publish(ctx, s.infoSubject(name), info)
	}
	return err
}

// body returns the body of m, from its object if it has one.
func (s *shelf) body(ctx context.Context, m *natsgo.Msg) (body []byte, err error) {
	name := m.Header.Get(objectHeader)
	if name == "" {
		return m.Data, nil
	}
	if len(name) > 255 {
		return nil, fmt.Errorf("header %s may have up to 255 bytes, got %d", objectHeader, len(name))
	}
	err = s.persist(ctx, 2*callTimeout, func(ctx context.Context) (err error) {
		body, err = s.get(ctx, name)
		return err
	})
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		err = fmt.Errorf("its body, object %q, is not in bucket %q: it is removed once all consumers of the time have acked it", name, s.bucket)
	}
	return body, err
}

func (s *shelf) get(ctx context.Context, name string) ([]byte, error) {
	b, err := s.open(ctx, false)
	if err != nil {
		return nil, err
	}
	object, err := b.Get(ctx, name)
	if _, old := errors.AsType[*natsgo.APIError](err); old {
		err = fmt.Errorf("%w: %w", errAgain, err) // Get reads through a consumer, which a cluster may be unable to place just now.
	}
	if err != nil {
		return nil, err
	}
	defer object.Close()
	info, err := object.Info()
	if err != nil {
		return nil, err
	}
	if info.Size > maxBody {
		return nil, fmt.Errorf("a message may have up to %d bytes, but object %q has %d", maxBody, name, info.Size)
	}
	// Reading on to the end checks the digest.
	body := make([]byte, info.Size+1)
	n, err := io.ReadFull(object, body)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case uint64(n) == info.Size && (errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)):
		return body[:n], nil
	case err == nil:
		err = errors.New("it is longer than it says")
	}
	return nil, fmt.Errorf("object %q: %w", name, err)
}

// remove leaves nothing of an object. Delete would leave a marker for each, without end.
func (s *shelf) remove(ctx context.Context, name string) error {
	b, err := s.open(ctx, false)
	if err != nil {
		return err
	}
	info, err := b.GetInfo(ctx, name)
	switch {
	case errors.Is(err, jetstream.ErrObjectNotFound):
		return nil
	case err != nil:
		return err
	case info.NUID == "" || notPlain.MatchString(info.NUID): // It goes into a subject, where a wildcard would take all objects.
		return fmt.Errorf("object %q: %w", name, jetstream.ErrBadObjectMeta)
	}
	return s.purge(ctx, b, name, info.NUID)
}

func (s *shelf) purge(ctx context.Context, b *bucket, name, nuid string) error {
	// The info goes first, so that a late reader is told that the object is gone and does not wait for chunks.
	if err := b.stream.Purge(ctx, jetstream.WithPurgeSubject(s.infoSubject(name))); err != nil {
		return err
	}
	return b.stream.Purge(ctx, jetstream.WithPurgeSubject(s.chunkSubject(nuid)))
}

// dropCopy removes the object of a message that the stream took for a duplicate, unless the original is this
// very message, whose first confirmation was lost.
func (s *shelf) dropCopy(ctx context.Context, name string, original uint64) error {
	stream, err := s.js.Stream(ctx, s.config.Name)
	if err != nil {
		return err
	}
	m, err := stream.GetMsg(ctx, original)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		// Gone for good, or not yet on the replica that answered.
		if stream.CachedInfo().Config.AllowDirect {
			return nil
		}
	case err != nil || m.Header.Get(objectHeader) == name:
		return err
	}
	return s.remove(ctx, name)
}

// readAck reads the stream's answer to a publish.
func readAck(reply *natsgo.Msg) (jetstream.PubAck, error) {
	var ack struct {
		jetstream.PubAck
		Error *jetstream.APIError `json:"error"`
	}
	switch {
	case len(reply.Data) == 0:
		return ack.PubAck, jetstream.ErrNoStreamResponse
	case json.Unmarshal(reply.Data, &ack) != nil:
		return ack.PubAck, jetstream.ErrInvalidJSAck
	case ack.Error != nil:
		return ack.PubAck, ack.Error
	case ack.Stream == "":
		return ack.PubAck, jetstream.ErrInvalidJSAck
	}
	return ack.PubAck, nil
}
