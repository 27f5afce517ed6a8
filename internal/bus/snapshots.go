package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
)

const (
	snapshotStream = "SEXTON_SNAPSHOTS"
	// The subjects are named like a bucket's, so the permission that lets a hub's parts
	// write to its buckets covers them too.
	snapshotPrefix = "$KV.sexton-snapshots."

	partsHeader    = "Sexton-Parts"
	checksumHeader = "Sexton-Checksum"
)

// SnapshotLimits bound the stream of snapshots. With the zero value, none is created.
type SnapshotLimits struct {
	MaxAge   time.Duration
	MaxBytes int64
}

func (l SnapshotLimits) streamConfigs() []jetstream.StreamConfig {
	if l == (SnapshotLimits{}) {
		return nil
	}
	return []jetstream.StreamConfig{{
		Name: snapshotStream, Subjects: []string{snapshotPrefix + ">"},
		MaxAge: l.MaxAge, MaxBytes: l.MaxBytes, Discard: jetstream.DiscardOld, MaxMsgsPerSubject: 1,
		Duplicates: min(2*time.Minute, l.MaxAge), DenyDelete: true,
	}}
}

// SnapshotPart is one message of a snapshot. The bus does not know what its data means.
type SnapshotPart struct {
	// Snapshot is the snapshot's ID. This is its part Index of Parts, counted from zero.
	Snapshot     string
	Index, Parts int
	Checksum     string
	Data         []byte
}

func snapshotSubject(hub, task string, rest ...string) string {
	return snapshotPrefix + events.JoinTokens(append([]string{hub, task}, rest...)...)
}

// MaxSnapshotPart returns how much data one part may hold.
func (b *Bus) MaxSnapshotPart() int { return int(min(b.conn.MaxPayload(), 1<<20) / 2) }

// PutSnapshotPart returns once the part is stored. It replaces one that has its ID and index.
func (b *Bus) PutSnapshotPart(ctx context.Context, hub, task string, part SnapshotPart) error {
	_, err := b.publish(ctx, &nats.Msg{
		Subject: snapshotSubject(hub, task, part.Snapshot, strconv.Itoa(part.Index)), Data: part.Data,
		Header: nats.Header{partsHeader: {strconv.Itoa(part.Parts)}, checksumHeader: {part.Checksum}},
	})
	if err != nil {
		return fmt.Errorf("writing to %s: %w", snapshotStream, err)
	}
	return nil
}

// Snapshots is the stream of snapshots as it was when it was opened.
type Snapshots struct {
	// Oldest is when its oldest message was stored, or zero if it has none.
	Oldest time.Time
	Bytes  uint64
	MaxAge time.Duration

	bus *Bus
	// stream is nil if there is none.
	stream jetstream.Stream
}

// OpenSnapshots asks the server, whatever this process's settings: what was stored while
// snapshots were on can still be read after they are turned off.
func (b *Bus) OpenSnapshots(ctx context.Context) (*Snapshots, error) {
	if err := b.Connected(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := b.js.Stream(ctx, snapshotStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return &Snapshots{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", snapshotStream, err)
	}
	info := stream.CachedInfo()
	opened := &Snapshots{Bytes: info.State.Bytes, MaxAge: info.Config.MaxAge, bus: b, stream: stream}
	if info.State.Msgs > 0 {
		opened.Oldest = info.State.FirstTime
	}
	return opened, nil
}

// StoredAt returns when a snapshot was stored, or zero if its first part is gone.
func (s *Snapshots) StoredAt(ctx context.Context, hub, task, snapshot string) (time.Time, error) {
	msg, err := s.next(ctx, 1, snapshotSubject(hub, task, snapshot, "0"))
	if msg == nil {
		return time.Time{}, err
	}
	return msg.Time, nil
}

// Each visits the parts of a task's snapshots, oldest first, and stops at the first error.
func (s *Snapshots) Each(ctx context.Context, hub, task string, visit func(SnapshotPart) error) error {
	prefix := snapshotSubject(hub, task) + "."
	for from := uint64(1); ; {
		msg, err := s.next(ctx, from, prefix+">")
		if msg == nil {
			return err
		}
		from = msg.Sequence + 1
		id, index, _ := strings.Cut(strings.TrimPrefix(msg.Subject, prefix), ".")
		part := SnapshotPart{Snapshot: id, Checksum: msg.Header.Get(checksumHeader), Data: msg.Data}
		// A number that cannot be read stays zero, and the reader finds the snapshot damaged.
		part.Index, _ = strconv.Atoi(index)
		part.Parts, _ = strconv.Atoi(msg.Header.Get(partsHeader))
		if err := visit(part); err != nil {
			return err
		}
	}
}

// next returns the first message on a subject from a position on, or nil. The leader answers.
func (s *Snapshots) next(ctx context.Context, from uint64, subject string) (*jetstream.RawStreamMsg, error) {
	if s.stream == nil {
		return nil, nil
	}
	return s.bus.next(ctx, s.stream, from, subject)
}
