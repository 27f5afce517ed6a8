package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
)

const (
	queueStream = "SEXTON_QUEUE"
	queuePrefix = "sexton.queue."
	deadStream  = "SEXTON_DEAD"
	deadPrefix  = "sexton.dead."
)

// epochKey is the metadata that tells a stream from an earlier one of its name.
const epochKey = "sexton.dev/epoch"

// Bucket is a key-value bucket. Every key starts with its hub.
type Bucket string

// The buckets.
const (
	Tasks     Bucket = "sexton-tasks"
	Inventory Bucket = "sexton-inventory"
	// State holds the small records: identities, checkpoints and brakes.
	State Bucket = "sexton-state"
)

var buckets = []Bucket{Tasks, Inventory, State}

func (b Bucket) stream() string { return "KV_" + string(b) }

func (b Bucket) subject(key string) string { return "$KV." + string(b) + "." + key }

func streamConfigs(settings Settings) []jetstream.StreamConfig {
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
	for _, bucket := range buckets {
		configs = append(configs, jetstream.StreamConfig{
			Name: bucket.stream(), Subjects: []string{bucket.subject(">")},
			MaxMsgsPerSubject: 1, MaxBytes: 2 << 30, Discard: jetstream.DiscardNew,
			AllowDirect: true, AllowRollup: true, DenyDelete: true,
			// The marker tells followers that a record has expired.
			AllowMsgTTL: true, SubjectDeleteMarkerTTL: time.Minute,
		})
	}
	configs = append(configs, settings.Snapshots.streamConfigs()...)
	for i := range configs {
		configs[i].Storage, configs[i].Replicas = jetstream.FileStorage, settings.Replicas
	}
	return configs
}

// provision creates the streams that are missing, and with update applies changed
// limits. It writes nothing when all is in place, so a part with narrow
// permissions can start.
func (b *Bus) provision(ctx context.Context, update bool) error {
	for _, want := range streamConfigs(b.settings) {
		stream, err := b.js.Stream(ctx, want.Name)
		switch {
		case errors.Is(err, jetstream.ErrStreamNotFound):
			want.Metadata = map[string]string{epochKey: rand.Text()}
			stream, err = b.js.CreateStream(ctx, want)
			if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
				stream, err = b.js.Stream(ctx, want.Name) // Another replica came first.
			}
		case err == nil && update && differs(stream.CachedInfo().Config, want):
			// The rest stays as it is: the epoch, and what an operator added, such as placement.
			changed := stream.CachedInfo().Config
			changed.MaxAge, changed.MaxBytes, changed.Replicas = want.MaxAge, want.MaxBytes, want.Replicas
			changed.Duplicates = cmp.Or(want.Duplicates, changed.Duplicates)
			_, err = b.js.UpdateStream(ctx, changed)
			if err == nil {
				stream, err = b.js.Stream(ctx, want.Name)
			} else if b.forbidden() {
				slog.Warn("the bus has other settings, and these credentials may not change them; "+
					"going on with the bus's", "stream", want.Name)
				update, err = false, nil
			}
		}
		if err != nil {
			return b.explain(want.Name, fmt.Errorf("setting up the stream %s: %w", want.Name, err))
		}
		b.streams[want.Name] = stream
		b.noteUsage(stream.CachedInfo())
	}
	return nil
}

// forbidden reports whether the server has refused us a subject. It says so apart
// from the request, which only times out.
func (b *Bus) forbidden() bool { return errors.Is(b.conn.LastError(), nats.ErrPermissionViolation) }

// JetStream's error codes for which the client has no name.
const (
	codeAccountFull jetstream.ErrorCode = 10002
	codeNoPeers     jetstream.ErrorCode = 10005
	codeNoLeader    jetstream.ErrorCode = 10008
	codeNoResources jetstream.ErrorCode = 10023
	codeStoreFull   jetstream.ErrorCode = 10047
	codeNoCluster   jetstream.ErrorCode = 10074
	codeStoreFailed jetstream.ErrorCode = 10077
	codeUnbounded   jetstream.ErrorCode = 10113
)

// apiError returns the server's refusal in err, or the zero value if it has none.
func apiError(err error) jetstream.APIError {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return *refusal
	}
	return jetstream.APIError{}
}

// explain adds what to do about a failure to provision, and marks one that may pass.
func (b *Bus) explain(stream string, err error) error {
	if b.IsEmbedded() {
		return b.embedded.explain(stream, err)
	}
	refusal := apiError(err)
	code := refusal.ErrorCode
	// Every reason against a placement has the same code, and is named only in the description.
	peersFull := code == codeNoPeers && strings.Contains(refusal.Description, "insufficient storage") &&
		!strings.Contains(refusal.Description, "offline")
	switch {
	case code == codeNoCluster, code == codeStoreFull && b.settings.Replicas > 1 && b.conn.ConnectedClusterName() == "":
		return fmt.Errorf("%w; bus.replicas is %d, but the server is not part of a cluster", err, b.settings.Replicas)
	case code == codeAccountFull, code == codeStoreFull, peersFull:
		var reserved int64
		for _, stream := range streamConfigs(b.settings) {
			reserved += stream.MaxBytes
		}
		return fmt.Errorf("%w; Sexton reserves %.1f GiB for each replica: "+
			"raise the servers' max_file_store or the account's limit, or lower bus.maxLogSize or snapshots.maxSize",
			err, float64(reserved)/(1<<30))
	case code == codeUnbounded:
		return fmt.Errorf("%w; lift that limit of the account, as the queue must never refuse a task", err)
	case code == codeNoPeers, code == codeNoResources:
		return fmt.Errorf("%w: %w; bus.replicas is %d, so that many JetStream servers must be up and have room",
			ErrUnavailable, err, b.settings.Replicas)
	case b.forbidden():
		return fmt.Errorf("%w: %w; grant that, or first start a part that may create the streams",
			ErrUnavailable, b.conn.LastError())
	case code == jetstream.JSErrCodeJetStreamNotEnabledForAccount, errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("%w: %w; JetStream must be enabled on the servers and for the account", ErrUnavailable, err)
	case errors.Is(err, context.DeadlineExceeded), code == codeNoLeader:
		return fmt.Errorf("%w: %w; more than half of the JetStream servers must be up", ErrUnavailable, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func differs(have, want jetstream.StreamConfig) bool {
	return have.MaxAge != want.MaxAge || max(have.MaxBytes, 0) != want.MaxBytes || have.Replicas != want.Replicas
}
