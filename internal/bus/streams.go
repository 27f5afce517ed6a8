package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
)

const (
	queueStream = "SEXTON_QUEUE"
	queuePrefix = "sexton.queue."
	deadStream  = "SEXTON_DEAD"
	deadPrefix  = "sexton.dead."
)

// Bucket is a key-value bucket. Every key starts with its hub.
type Bucket string

// The buckets.
const (
	Tasks     Bucket = "sexton-tasks"
	Inventory Bucket = "sexton-inventory"
	// State holds the small records: identities, checkpoints and brakes.
	State Bucket = "sexton-state"
)

func (b Bucket) stream() string { return "KV_" + string(b) }

func (b Bucket) subject(key string) string { return "$KV." + string(b) + "." + key }

func streamConfigs(settings config.Bus) []jetstream.StreamConfig {
	retention := settings.Retention.Duration
	configs := []jetstream.StreamConfig{{
		Name: events.Stream, Subjects: []string{events.SubjectPrefix + ".>"},
		MaxAge: retention, MaxBytes: int64(settings.MaxLogSize), Discard: jetstream.DiscardNew,
		Duplicates: min(2*time.Minute, retention), DenyDelete: true, DenyPurge: true,
	}, {
		// No age limit: a delayed message is a task's timer. There is one message
		// a task, so the bound on tasks is the bound on this.
		Name: queueStream, Subjects: []string{queuePrefix + ">"},
		Retention: jetstream.WorkQueuePolicy, MaxMsgsPerSubject: 1,
	}, {
		Name: deadStream, Subjects: []string{deadPrefix + ">"},
		MaxAge: retention, MaxMsgs: 10_000, MaxBytes: 64 << 20, Duplicates: min(2*time.Minute, retention),
	}}
	for _, bucket := range []Bucket{Tasks, Inventory, State} {
		configs = append(configs, jetstream.StreamConfig{
			Name: bucket.stream(), Subjects: []string{bucket.subject(">")},
			MaxMsgsPerSubject: 1, MaxBytes: 2 << 30, Discard: jetstream.DiscardNew,
			AllowDirect: true, AllowRollup: true, DenyDelete: true,
			// The marker tells followers that a record has expired.
			AllowMsgTTL: true, SubjectDeleteMarkerTTL: time.Minute,
		})
	}
	return configs
}

// provision creates the streams, and applies changed limits. It writes nothing
// when all is in place, so a part with narrow permissions can start.
func (b *Bus) provision(ctx context.Context, settings config.Bus) error {
	for _, want := range streamConfigs(settings) {
		want.Storage, want.Replicas = jetstream.FileStorage, settings.Replicas
		stream, err := b.js.Stream(ctx, want.Name)
		switch {
		case errors.Is(err, jetstream.ErrStreamNotFound):
			stream, err = b.js.CreateStream(ctx, want)
		case err == nil && differs(stream.CachedInfo().Config, want):
			stream, err = b.js.UpdateStream(ctx, want)
		}
		if err != nil && !b.Embedded() {
			err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		if err != nil {
			return fmt.Errorf("setting up the stream %s: %w", want.Name, err)
		}
		b.streams[want.Name] = stream
	}
	return nil
}

func differs(have, want jetstream.StreamConfig) bool {
	return have.MaxAge != want.MaxAge || max(have.MaxBytes, 0) != want.MaxBytes || have.Replicas != want.Replicas
}
