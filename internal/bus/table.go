package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/internal/text"
)

// format is the version of every stored record. Fields may be added without
// changing it; any other change needs a new version and a migration.
const format = 1

// Errors of a Table.
var (
	ErrConflict    = errors.New("the record changed meanwhile")
	ErrCorrupt     = errors.New("the stored record is unreadable")
	ErrNewerFormat = errors.New("the record was written by a newer release of Sexton")
)

// Table reads and writes records of one type in a bucket.
//
// On a cluster a read may be stale. Only a successful Put or Confirm proves that
// what was read is current.
type Table[T any] struct {
	bus    *Bus
	bucket Bucket
}

// NewTable returns the table of T in a bucket.
func NewTable[T any](b *Bus, bucket Bucket) Table[T] { return Table[T]{bus: b, bucket: bucket} }

// Row is a record with its place in the table.
type Row[T any] struct {
	Key string
	// Value is nil when there is no record.
	Value *T
	// Revision is what Put expects to find.
	Revision uint64
	// TTL makes Put store a record that expires. Reads leave it zero.
	TTL time.Duration
}

type envelope[T any] struct {
	Format int `json:"format"`
	// Key is set if the record's subject has only a short form of it.
	Key    string `json:"key,omitempty"`
	Record *T     `json:"record"`
}

// subject returns where a key is stored. Of all requests about it, a read has the longest first line.
func (t Table[T]) subject(key string) string {
	return t.bus.fit(t.bucket.subject(key), t.readOverhead())
}

func (t Table[T]) readOverhead() int {
	return len("$JS.API.DIRECT.GET.") + len(t.bucket.stream()) + len(".") + emptyRequest
}

// decodeRow reads what is stored under a key, or under its short form.
func decodeRow[T any](key string, revision uint64, encoded []byte) (Row[T], error) {
	row := Row[T]{Key: key, Revision: revision}
	if len(encoded) == 0 {
		return row, nil // A deleted or expired record leaves an empty marker.
	}
	var stored envelope[T]
	err := json.Unmarshal(encoded, &stored)
	switch {
	case stored.Format > format:
		return row, fmt.Errorf("%s: %w (format %d)", shown(key), ErrNewerFormat, stored.Format)
	case err != nil:
		return row, fmt.Errorf("%s: %w: %w", shown(key), ErrCorrupt, err)
	case stored.Record == nil:
		return row, fmt.Errorf("%s: %w", shown(key), ErrCorrupt)
	}
	row.Key, row.Value = cmp.Or(stored.Key, key), stored.Record
	return row, nil
}

// shown returns a key as an error may quote it.
func shown(key string) string { return text.Clip(key, 400) }

// Get reads a key. With ErrCorrupt, the row can still be used to replace it.
func (t Table[T]) Get(ctx context.Context, key string) (Row[T], error) {
	row, subject := Row[T]{Key: key}, t.subject(key)
	if err := cmp.Or(t.bus.Connected(), t.bus.checkSubject(subject, t.readOverhead())); err != nil {
		return row, err
	}
	// The state is small, and status must not wait for those who read the log.
	if isViewer(ctx) && t.bucket != State {
		if err := t.bus.viewing.take(ctx); err != nil {
			return row, err
		}
		defer t.bus.viewing.give()
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := t.bus.streams[t.bucket.stream()].GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return row, nil
	}
	if err != nil {
		return row, fmt.Errorf("reading %s from %s: %w", shown(key), t.bucket, err)
	}
	return decodeRow[T](key, msg.Sequence, msg.Data)
}

// Put stores the row if the key is still at its revision, which it advances.
// Otherwise it returns ErrConflict. A nil value deletes the record.
//
// A bucket that is nearly at its limit refuses new owners and tasks with ErrFull, so
// that those which it has can still be steered and finished.
func (t Table[T]) Put(ctx context.Context, row *Row[T]) (err error) {
	isNew := row.Revision == 0 && row.Value != nil
	if isNew && t.bucket != State && !t.bus.usageOf(t.bucket.stream()).holds(0) {
		return errFull(t.bucket.stream())
	}
	msg := nats.NewMsg(t.subject(row.Key))
	options := []jetstream.PublishOpt{jetstream.WithExpectLastSequencePerSubject(row.Revision)}
	if row.Value == nil {
		msg.Header.Set("KV-Operation", "PURGE")
		row.TTL = time.Minute
	} else {
		stored := envelope[T]{Format: format, Record: row.Value}
		if msg.Subject != t.bucket.subject(row.Key) {
			stored.Key = row.Key
		}
		msg.Data, err = json.Marshal(stored)
		if err != nil {
			return fmt.Errorf("encoding %s: %w", shown(row.Key), err)
		}
	}
	if row.TTL > 0 {
		options = append(options, jetstream.WithMsgTTL(max(row.TTL, time.Second)))
	}
	ack, err := t.bus.publish(ctx, msg, options...)
	// The second code is a cluster's answer while an earlier write is under way.
	code := apiError(err).ErrorCode
	if code == jetstream.JSErrCodeStreamWrongLastSequence || code == jetstream.JSErrCodeStreamWrongLastSequenceConstant {
		return ErrConflict
	}
	if overflowed(err) {
		return errFull(t.bucket.stream())
	}
	if err != nil {
		return fmt.Errorf("writing %s to %s: %w", shown(row.Key), t.bucket, err)
	}
	row.Revision = ack.Sequence
	return nil
}

// Confirm proves that a row which needs no change was current when it was read, or
// returns ErrConflict. Where a replica may trail, that takes writing it back.
func (t Table[T]) Confirm(ctx context.Context, row *Row[T]) error {
	if t.bus.IsEmbedded() {
		return nil
	}
	return t.Put(ctx, row)
}

// Update reads a key, lets change edit the row, and stores it if change says so.
// After a conflict it starts again, so change may be called more than once.
func (t Table[T]) Update(
	ctx context.Context, key string, change func(*Row[T]) (store bool, err error),
) (Row[T], error) {
	const patience = 100
	for try := 0; ; try++ {
		row, err := t.Get(ctx, key)
		if err != nil {
			return row, err
		}
		if store, err := change(&row); err != nil || !store {
			return row, err
		}
		err = t.Put(ctx, &row)
		if !errors.Is(err, ErrConflict) || try == patience {
			return row, err
		}
		time.Sleep(time.Duration(try) * 200 * time.Microsecond)
	}
}

// DeleteAll deletes the records whose keys match a filter, and counts them.
func (t Table[T]) DeleteAll(ctx context.Context, filter string) (int, error) {
	var keys []string
	if err := t.Scan(ctx, filter, func(row Row[T]) { keys = append(keys, row.Key) }); err != nil {
		return 0, err
	}
	for _, key := range keys {
		if err := t.Delete(ctx, key); err != nil {
			return 0, err
		}
	}
	return len(keys), nil
}

// Delete deletes a record at whatever revision it has. It fails on one that it cannot read.
func (t Table[T]) Delete(ctx context.Context, key string) error {
	_, err := t.Update(ctx, key, func(row *Row[T]) (bool, error) {
		row.Value = nil
		return true, nil
	})
	return err
}

// Scan visits every record whose key matches a filter such as "eu.>".
func (t Table[T]) Scan(ctx context.Context, filter string, visit func(Row[T])) error {
	return t.scan(ctx, scan{subject: filter, onLeader: true}, func(row Row[T]) {
		if row.Value != nil {
			visit(row)
		}
	})
}

// Browse is Scan for viewers, and for a few records only. It reads them one by one, which
// takes no consumer. On a cluster, each may be stale.
func (t Table[T]) Browse(ctx context.Context, filter string, visit func(Row[T])) error {
	keys, err := t.Keys(ctx, filter)
	if err != nil {
		return err
	}
	for _, key := range keys {
		row, err := t.Get(ctx, key)
		if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrNewerFormat) {
			return err
		}
		if row.Value != nil {
			visit(row)
		}
	}
	return nil
}

// Keys returns the sorted keys that match a filter, and those that were deleted within the last minute.
func (t Table[T]) Keys(ctx context.Context, filter string) (keys []string, _ error) {
	stream, err := t.bus.openStream(ctx, t.bucket.stream())
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(t.bucket.subject(filter)))
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", t.bucket, err)
	}
	for subject := range info.State.Subjects {
		keys = append(keys, strings.TrimPrefix(subject, t.bucket.subject("")))
	}
	slices.Sort(keys)
	return keys, nil
}

// Follow is Scan, then caughtUp, then every change, until ctx ends or the
// connection fails. A removal is a row without a value.
func (t Table[T]) Follow(ctx context.Context, filter string, visit func(Row[T]), caughtUp func()) error {
	return t.scan(ctx, scan{subject: filter, follow: true, caughtUp: caughtUp}, visit)
}

func (t Table[T]) scan(ctx context.Context, from scan, visit func(Row[T])) error {
	from.stream, from.subject = t.bucket.stream(), t.bucket.subject(from.subject)
	return t.bus.scan(ctx, from, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		key := strings.TrimPrefix(msg.Subject(), t.bucket.subject(""))
		if row, err := decodeRow[T](key, meta.Sequence.Stream, msg.Data()); err != nil {
			slog.Warn("passing over a record", "bucket", t.bucket, "error", err)
		} else {
			visit(row)
		}
		return nil
	})
}
