package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-hq/sexton/events"
)

const (
	// A tenth of the log and of each bucket, up to maxKept, is kept for what operators do.
	maxKept = 64 << 20
	// storedOverhead covers a message's ID, and what the store adds to it.
	storedOverhead = 256
)

// ErrFull marks a write that the log or a bucket has no room for.
var ErrFull = errors.New("is full")

func errFull(stream string) error {
	name, cure := describe(stream)
	return fmt.Errorf("%s %w; %s", name, ErrFull, cure)
}

// describe returns what people call a stream, and how they make room in it.
func describe(stream string) (name, cure string) {
	if stream == events.Stream {
		return "the event log", "raise bus.maxLogSize or shorten bus.retention"
	}
	return "the bucket " + strings.TrimPrefix(stream, "KV_"), "shorten bus.retention, or share the hubs among more Sextons"
}

// overflowed reports whether the server refused a message because its stream is at its limit. The code
// also stands for a message that is too large and a store that is closed, so only the description tells.
func overflowed(err error) bool {
	refusal := apiError(err)
	return refusal.ErrorCode == codeStoreFailed && refusal.Description == server.ErrMaxBytes.Error()
}

// usage is how a stream stood when it was last looked at.
type usage struct {
	// room is the stream's limit less what is kept for operators, or zero if it has no limit.
	bytes, room int64
	last        uint64
}

func (u usage) ratio() float64 {
	if u.room == 0 {
		return 0
	}
	return float64(u.bytes) / float64(u.room)
}

func (u usage) holds(more int64) bool { return u.room == 0 || u.bytes+more < u.room }

func (b *Bus) noteUsage(info *jetstream.StreamInfo) usage {
	limit := max(info.Config.MaxBytes, 0)
	now := usage{
		bytes: int64(info.State.Bytes), //nolint:gosec // No stream is that large.
		room:  limit - min(limit/10, maxKept), last: info.State.LastSeq,
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.usage[info.Config.Name] = now
	return now
}

func (b *Bus) usageOf(stream string) usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.usage[stream]
}

func (b *Bus) measure(ctx context.Context, name string) (usage, error) {
	stream, err := b.openStream(ctx, name)
	if err != nil {
		return usage{}, err
	}
	return b.noteUsage(stream.CachedInfo()), nil
}

// claimLog checks that the log has not reached the operators' room, counting what else this process is
// writing. The message counts as that until done is called. While the end is far, the monitor's last
// look at the log is good enough.
func (b *Bus) claimLog(ctx context.Context, msg *nats.Msg) (done func(), err error) {
	size := int64(msg.Size() + storedOverhead)
	others := b.writing.Add(size) - size
	done = func() { b.writing.Add(-size) }
	known := b.usageOf(events.Stream)
	if !known.holds(others + maxKept) {
		known, err = b.measure(ctx, events.Stream)
	}
	if err == nil && !known.holds(others) {
		err = errFull(events.Stream)
	}
	if err != nil {
		done()
		return nil, err
	}
	return done, nil
}

// Fill says how full the log or a bucket is.
type Fill struct {
	// Name is what people call it, and Cure is how they make room.
	Name, Cure string
	// Ratio is 1 when new work is refused.
	Ratio float64
}

// Fills returns how full the log and the buckets were a moment ago.
func (b *Bus) Fills() (fills []Fill) {
	for _, stream := range []string{events.Stream, Tasks.stream(), Inventory.stream(), State.stream()} {
		name, cure := describe(stream)
		fills = append(fills, Fill{Name: name, Cure: cure, Ratio: b.usageOf(stream).ratio()})
	}
	return fills
}

func (b *Bus) registerUsage(factory promauto.Factory) {
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sexton_log_usage_ratio", Help: "How full the event log is. At 1, work stops.",
	}, func() float64 { return b.usageOf(events.Stream).ratio() })
	for _, bucket := range buckets {
		factory.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "sexton_bucket_usage_ratio", Help: "How full a bucket is. At 1, it takes no new owners or tasks.",
			ConstLabels: prometheus.Labels{"bucket": string(bucket)},
		}, func() float64 { return b.usageOf(bucket.stream()).ratio() })
	}
}
