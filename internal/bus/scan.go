package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// scan describes one pass over a stream.
type scan struct {
	stream, subject string
	since           time.Time
	follow          bool
	// caughtUp, if set, is called once, when all that was stored has been seen.
	caughtUp func()
}

// scan reads through a temporary consumer. An error is returned for any gap, so
// a scan that ends without one was complete.
func (b *Bus) scan(ctx context.Context, from scan, visit func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	err := b.scanOnce(ctx, from, visit)
	if errors.Is(err, errNeverBegan) {
		return b.scanOnce(ctx, from, visit)
	}
	return err
}

// errNeverBegan marks a new consumer that has sent nothing, not even a heartbeat. On a cluster
// its first request is lost if the other nodes have yet to hear of it.
var errNeverBegan = errors.New("the read never began")

func (b *Bus) scanOnce(ctx context.Context, from scan, visit func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	failed := func(err error) error { return fmt.Errorf("reading %s: %w", from.stream, err) }
	consumer, err := b.temporaryConsumer(ctx, from)
	if err != nil {
		return failed(err)
	}
	defer b.forget(ctx, from.stream, consumer.CachedInfo().Name)
	messages, err := consumer.Messages(
		jetstream.PullMaxMessages(256), jetstream.PullExpiry(6*time.Second), jetstream.PullHeartbeat(2*time.Second))
	if err != nil {
		return failed(err)
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	pending, delivered, caughtUp := consumer.CachedInfo().NumPending, uint64(0), false
	for {
		if pending == 0 && !caughtUp {
			caughtUp = true
			if from.caughtUp != nil {
				from.caughtUp()
			}
			if !from.follow {
				return nil
			}
		}
		var patience []jetstream.NextOpt
		if !caughtUp {
			// What was pending may expire before it is delivered.
			patience = append(patience, jetstream.NextMaxWait(requestTimeout))
		}
		msg, err := messages.Next(patience...)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, jetstream.ErrNoHeartbeat) && delivered == 0 && !caughtUp {
			err = errors.Join(errNeverBegan, err)
		}
		if err != nil {
			b.interrupted(from.stream, err)
			return failed(err)
		}
		meta, err := msg.Metadata()
		if err != nil {
			return failed(err)
		}
		delivered++
		if meta.Sequence.Consumer != delivered {
			return failed(ErrUnavailable)
		}
		if err := visit(msg, meta); err != nil {
			return err
		}
		pending = meta.NumPending
	}
}

// placements bounds the tries to have a consumer placed on its stream's leader.
const placements = 40

// temporaryConsumer creates the consumer for a scan. A cluster puts it on a random
// replica, which may be far behind and would pass off what it has as everything.
// A scan that follows gets the rest later. One that ends must be on the leader.
func (b *Bus) temporaryConsumer(ctx context.Context, from scan) (jetstream.Consumer, error) {
	settings := jetstream.ConsumerConfig{
		Description: scanDescription, FilterSubject: from.subject, AckPolicy: jetstream.AckNonePolicy,
		InactiveThreshold: 30 * time.Second, MemoryStorage: true, Replicas: 1,
	}
	if !from.since.IsZero() {
		settings.DeliverPolicy, settings.OptStartTime = jetstream.DeliverByStartTimePolicy, &from.since
	}
	var group *jetstream.ClusterInfo
	if !from.follow && !b.isEmbedded() {
		asking, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		stream, err := b.js.Stream(asking, from.stream)
		if err != nil {
			return nil, err
		}
		if info := stream.CachedInfo(); info.Config.Replicas > 1 {
			group = info.Cluster
		}
	}
	for range placements {
		if group != nil && group.Leader == "" {
			break
		}
		// Permissions cannot say whose a temporary consumer is, so its name is a secret.
		settings.Name = rand.Text()
		creating, cancel := context.WithTimeout(ctx, requestTimeout)
		consumer, err := b.js.CreateConsumer(creating, from.stream, settings)
		cancel()
		if err != nil || group == nil {
			return consumer, err
		}
		if placed := consumer.CachedInfo().Cluster; placed != nil && placed.Leader == group.Leader {
			return consumer, nil
		}
	}
	return nil, fmt.Errorf("%w: the stream's leader cannot be read from", ErrUnavailable)
}

// forget drops a temporary consumer early. It would also expire by itself.
func (b *Bus) forget(ctx context.Context, stream, consumer string) {
	if !b.isEmbedded() {
		return // Permission to delete consumers cannot be narrowed to one's own.
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = b.js.DeleteConsumer(ctx, stream, consumer)
}
