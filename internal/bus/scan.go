package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// scan describes one pass over a stream.
type scan struct {
	stream, subject string
	// start, if set, is the first position to read.
	start uint64
	// onLeader is for a scan that must be complete when it ends. A cluster puts a consumer on a
	// random replica, which may be far behind and would pass off what it has as everything.
	onLeader bool
	follow   bool
	// caughtUp, if set, is called once, when all that was stored has been seen.
	caughtUp func()
}

type visitor func(jetstream.Msg, *jetstream.MsgMetadata) error

// scan reads a bucket through a temporary consumer. An error is returned for any gap, so a
// scan that ends without one was complete. It holds a turn until it has caught up, so visit
// must not wait for anything.
func (b *Bus) scan(ctx context.Context, from scan, visit visitor) error {
	// The state is small, and the brakes in it must not wait for a list of tasks.
	if from.stream != State.stream() {
		if err := b.scanning.take(ctx); err != nil {
			return err
		}
		give, caughtUp := sync.OnceFunc(b.scanning.give), from.caughtUp
		defer give()
		from.caughtUp = func() {
			give()
			if caughtUp != nil {
				caughtUp()
			}
		}
	}
	err := b.scanOnce(ctx, from, visit)
	if errors.Is(err, errNeverBegan) {
		err = b.scanOnce(ctx, from, visit)
	}
	b.interrupted(from.stream, err)
	return err
}

// errNeverBegan marks a new consumer that has sent nothing. On a cluster its
// first request is lost if the other nodes have yet to hear of it.
var errNeverBegan = errors.New("the read never began")

// envelopeRoom covers what the server counts towards a message's size besides its payload.
const envelopeRoom = 16 << 10

func (b *Bus) scanOnce(ctx context.Context, from scan, visit visitor) error {
	failed := func(err error) error { return fmt.Errorf("reading %s: %w", from.stream, err) }
	consumer, err := b.temporaryConsumer(ctx, from)
	if err != nil {
		return failed(err)
	}
	defer b.forget(ctx, consumer)
	messages, err := consumer.Messages(
		jetstream.PullMaxMessagesWithBytesLimit(256, int(b.conn.MaxPayload())+envelopeRoom),
		jetstream.PullExpiry(6*time.Second), jetstream.PullHeartbeat(2*time.Second))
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
		msg, err := nextMessage(messages, caughtUp)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, nats.ErrTimeout) && delivered == 0 {
			err = errors.Join(errNeverBegan, err)
		}
		if err != nil {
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

// nextMessage waits only so long for what was pending, which may expire before it is delivered.
// It waits in steps, because a very quick answer can make the iterator forget its next request
// until it is called again.
func nextMessage(messages jetstream.MessagesContext, caughtUp bool) (msg jetstream.Msg, err error) {
	if caughtUp {
		return messages.Next()
	}
	const steps = 10
	for range steps {
		msg, err = messages.Next(jetstream.NextMaxWait(requestTimeout / steps))
		if !errors.Is(err, nats.ErrTimeout) {
			break
		}
	}
	return msg, err
}

// placements bounds the tries to have a consumer placed on its stream's leader.
const placements = 40

// temporaryConsumer creates the consumer for a scan.
func (b *Bus) temporaryConsumer(ctx context.Context, from scan) (jetstream.Consumer, error) {
	settings := jetstream.ConsumerConfig{
		Description: scanDescription, FilterSubject: from.subject, AckPolicy: jetstream.AckNonePolicy,
		InactiveThreshold: 30 * time.Second, MemoryStorage: true, Replicas: 1,
	}
	if from.start > 0 {
		settings.DeliverPolicy, settings.OptStartSeq = jetstream.DeliverByStartSequencePolicy, from.start
	}
	leader := ""
	if from.onLeader && !b.IsEmbedded() {
		stream, err := b.openStream(ctx, from.stream)
		if err != nil {
			return nil, err
		}
		if info := stream.CachedInfo(); info.Config.Replicas > 1 {
			leader = info.Cluster.Leader
		}
	}
	for range placements {
		// Permissions cannot say whose a temporary consumer is, so its name is a secret.
		settings.Name = rand.Text()
		request := "$JS.API.CONSUMER.CREATE." + from.stream + "." + settings.Name + "." + from.subject
		if err := b.checkSubject(request, anyRequest); err != nil {
			return nil, err
		}
		creating, cancel := context.WithTimeout(ctx, requestTimeout)
		consumer, err := b.js.CreateConsumer(creating, from.stream, settings)
		cancel()
		if err != nil || leader == "" {
			return consumer, err
		}
		if placed := consumer.CachedInfo().Cluster; placed != nil && placed.Leader == leader {
			return consumer, nil
		}
		b.forget(ctx, consumer)
	}
	return nil, fmt.Errorf("%w: the stream's leader cannot be read from", ErrUnavailable)
}

// forget has a temporary consumer expire within about a second. That needs only the permission
// that created it, while one to delete consumers cannot be narrowed to one's own.
func (b *Bus) forget(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	info := consumer.CachedInfo()
	settings := info.Config
	settings.InactiveThreshold = time.Millisecond
	_, _ = b.js.UpdateConsumer(ctx, info.Stream, settings) // Failing that, it expires later.
}
