package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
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
	Record *T  `json:"record"`
}

func decodeRecord[T any](key string, encoded []byte) (*T, error) {
	if len(encoded) == 0 {
		return nil, nil // A deleted or expired record leaves an empty marker.
	}
	var stored envelope[T]
	err := json.Unmarshal(encoded, &stored)
	switch {
	case stored.Format > format:
		return nil, fmt.Errorf("%s: %w (format %d)", key, ErrNewerFormat, stored.Format)
	case err != nil:
		return nil, fmt.Errorf("%s: %w: %w", key, ErrCorrupt, err)
	case stored.Record == nil:
		return nil, fmt.Errorf("%s: %w", key, ErrCorrupt)
	}
	return stored.Record, nil
}

// Get reads a key. With ErrCorrupt, the row can still be used to replace it.
func (t Table[T]) Get(ctx context.Context, key string) (Row[T], error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	row := Row[T]{Key: key}
	if err := t.bus.Connected(); err != nil {
		return row, err
	}
	msg, err := t.bus.streams[t.bucket.stream()].GetLastMsgForSubject(ctx, t.bucket.subject(key))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return row, nil
	}
	if err != nil {
		return row, fmt.Errorf("reading %s from %s: %w", key, t.bucket, err)
	}
	row.Revision = msg.Sequence
	row.Value, err = decodeRecord[T](key, msg.Data)
	return row, err
}

// Put stores the row if the key is still at its revision, which it advances.
// Otherwise it returns ErrConflict. A nil value deletes the record.
func (t Table[T]) Put(ctx context.Context, row *Row[T]) (err error) {
	msg := nats.NewMsg(t.bucket.subject(row.Key))
	options := []jetstream.PublishOpt{jetstream.WithExpectLastSequencePerSubject(row.Revision)}
	if row.Value == nil {
		msg.Header.Set("KV-Operation", "PURGE")
		row.TTL = time.Minute
	} else {
		msg.Data, err = json.Marshal(envelope[T]{Format: format, Record: row.Value})
		if err != nil {
			return fmt.Errorf("encoding %s: %w", row.Key, err)
		}
	}
	if row.TTL > 0 {
		options = append(options, jetstream.WithMsgTTL(max(row.TTL, time.Second)))
	}
	ack, err := t.bus.publish(ctx, msg, options...)
	// The second code is a cluster's answer while an earlier write is under way.
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok &&
		(refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == 10164) {
		return ErrConflict
	}
	if err != nil {
		return fmt.Errorf("writing %s to %s: %w", row.Key, t.bucket, err)
	}
	row.Revision = ack.Sequence
	return nil
}

// Confirm proves that a row which needs no change was current when it was read, or
// returns ErrConflict. Where a replica may trail, that takes writing it back.
func (t Table[T]) Confirm(ctx context.Context, row *Row[T]) error {
	if t.bus.isEmbedded() {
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

// Delete deletes a record, whatever it holds.
func (t Table[T]) Delete(ctx context.Context, key string) error {
	_, err := t.Update(ctx, key, func(row *Row[T]) (bool, error) {
		row.Value = nil
		return true, nil
	})
	return err
}

// Scan visits every record whose key matches a filter such as "eu.>".
func (t Table[T]) Scan(ctx context.Context, filter string, visit func(Row[T])) error {
	return t.scan(ctx, scan{subject: filter}, func(row Row[T]) {
		if row.Value != nil {
			visit(row)
		}
	})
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
		if value, err := decodeRecord[T](key, msg.Data()); err != nil {
			slog.Warn("passing over a record", "bucket", t.bucket, "error", err)
		} else {
			visit(Row[T]{Key: key, Value: value, Revision: meta.Sequence.Stream})
		}
		return nil
	})
}
