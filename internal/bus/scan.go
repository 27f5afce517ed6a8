package bus

import (
	"context"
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
	settings := jetstream.ConsumerConfig{
		FilterSubject: from.subject, AckPolicy: jetstream.AckNonePolicy,
		InactiveThreshold: 30 * time.Second, MemoryStorage: true, Replicas: 1,
	}
	if !from.since.IsZero() {
		settings.DeliverPolicy, settings.OptStartTime = jetstream.DeliverByStartTimePolicy, &from.since
	}
	failed := func(err error) error { return fmt.Errorf("reading %s: %w", from.stream, err) }
	creating, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := b.js.CreateConsumer(creating, from.stream, settings)
	if err != nil {
		return failed(err)
	}
	defer b.forget(ctx, from.stream, consumer.CachedInfo().Name)
	messages, err := consumer.Messages(jetstream.PullMaxMessages(256), jetstream.PullExpiry(6*time.Second), jetstream.PullHeartbeat(2*time.Second))
	if err != nil {
		return failed(err)
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	pending, delivered, caughtUp := consumer.CachedInfo().NumPending, uint64(0), false
	for {
		if pending == 0 && !caughtUp {
			if caughtUp = true; from.caughtUp != nil {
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
		if err != nil {
			return failed(err)
		}
		meta, err := msg.Metadata()
		if err != nil {
			return failed(err)
		}
		if delivered++; meta.Sequence.Consumer != delivered {
			return failed(ErrUnavailable)
		}
		if err := visit(msg, meta); err != nil {
			return err
		}
		pending = meta.NumPending
	}
}

// forget drops a temporary consumer early. It would also expire by itself.
func (b *Bus) forget(ctx context.Context, stream, consumer string) {
	if !b.Embedded() {
		return // Permission to delete consumers cannot be narrowed to one's own.
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = b.js.DeleteConsumer(ctx, stream, consumer)
}
