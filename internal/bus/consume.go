package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/events"
)

// A message whose handler has been silent for AckWait goes to another replica.
const (
	AckWait   = 10 * time.Second
	Heartbeat = 3 * time.Second
)

// Consumer names one worker's share of one hub.
type Consumer struct {
	Hub, Worker string
	// Slots is how many messages are handled at once.
	Slots int
	// From, if set, is about where in the stream a consumer begins that does not exist yet.
	From time.Time
	// Health is told of each failure to consume, and of nil when that ends.
	Health func(error)
}

// Reply says what becomes of a message.
type Reply struct {
	ack        bool
	delay      time.Duration
	unreadable error
	failure    error
}

// Ack ends the message.
func Ack() Reply { return Reply{ack: true} }

// Delay has the message delivered again later.
func Delay(delay time.Duration) Reply { return Reply{delay: max(delay, time.Millisecond)} }

// Failed logs err and has the message delivered again soon.
func Failed(err error) Reply { return Reply{delay: time.Second, failure: err} }

// Unreadable moves the message to the dead letters.
func Unreadable(err error) Reply { return Reply{unreadable: err} }

// Superseded says nothing, because a newer message has taken this one's place.
func Superseded() Reply { return Reply{} }

// Enqueue queues a task for its worker. It replaces the task's earlier message,
// also a delayed one, so it is how a task is woken.
func (b *Bus) Enqueue(ctx context.Context, hub, worker, id string) error {
	if _, err := b.publish(ctx, &nats.Msg{Subject: queuePrefix + events.JoinTokens(hub, worker, id)}); err != nil {
		return fmt.Errorf("queueing task %s: %w", id, err)
	}
	return nil
}

// TaskHandler handles a queued task. One that will only wait for a long time may call freeSlot,
// which lets the next message in. It then has to bound such waits itself.
type TaskHandler func(ctx context.Context, id string, freeSlot func()) Reply

// ConsumeQueue hands a worker the IDs of a hub's queued tasks until ctx ends.
func (b *Bus) ConsumeQueue(ctx context.Context, to Consumer, handle TaskHandler) {
	prefix := queuePrefix + events.JoinTokens(to.Hub, to.Worker) + "."
	from := source{stream: queueStream, label: "queue", subject: prefix + "*"}
	b.consume(ctx, to, from, func(ctx context.Context, msg jetstream.Msg) Reply {
		return handle(ctx, strings.TrimPrefix(msg.Subject(), prefix), func() { FreeSlot(ctx) })
	})
}

type source struct{ stream, label, subject string }

type handler func(context.Context, jetstream.Msg) Reply

// freeSlotKey holds, in a handler's context, the function that gives its slot back.
type freeSlotKey struct{}

// FreeSlot lets the next message in while the handler that was given ctx goes on.
func FreeSlot(ctx context.Context) { ctx.Value(freeSlotKey{}).(func())() }

func (b *Bus) consume(ctx context.Context, to Consumer, from source, handle handler) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer b.lag.DeleteLabelValues(to.Hub, to.Worker, from.label)
	slots := make(chan struct{}, to.Slots)
	start := func(msg jetstream.Msg) {
		handlers.Go(func() {
			freeSlot := sync.OnceFunc(func() { <-slots })
			defer freeSlot()
			ctx := context.WithValue(ctx, freeSlotKey{}, freeSlot)
			b.reply(ctx, to, msg, withHeartbeat(msg, func() Reply { return handle(ctx, msg) }))
		})
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := b.pull(ctx, to, from, slots, start)
		if ctx.Err() == nil {
			to.Health(fmt.Errorf("consuming %s: %w", from.stream, err))
		}
	}, 500*time.Millisecond)
}

// pull asks for a message only when a slot is free, because a message's timer
// runs while it sits in a buffer.
func (b *Bus) pull(
	ctx context.Context, to Consumer, from source, slots chan struct{}, start func(jetstream.Msg),
) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	consumer, err := b.durableConsumer(ctx, to, from)
	if err != nil {
		return err
	}
	to.Health(nil)

	lag := b.lag.WithLabelValues(to.Hub, to.Worker, from.label)
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if current, err := b.js.Consumer(ctx, from.stream, consumer.CachedInfo().Name); err == nil {
			lag.Set(float64(current.CachedInfo().NumPending))
		}
	}, 5*time.Second)

	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case slots <- struct{}{}:
		}
		if err := fetch(ctx, consumer, slots, start); err != nil {
			b.interrupted(from.stream, err)
			return err
		}
	}
}

// clockSkew is how far the bus's clock may be behind ours without a new consumer missing its first message.
const clockSkew = 5 * time.Second

func durableName(hub, worker string) string { return worker + "_" + events.EncodeToken(hub) }

func (b *Bus) durableConsumer(ctx context.Context, to Consumer, from source) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// BackOff and MaxDeliver stay unset, as delays and giving up are the task's
	// business. MaxAckPending counts delayed messages, so any limit would let
	// waiting tasks block new ones.
	settings := jetstream.ConsumerConfig{
		Durable: durableName(to.Hub, to.Worker), FilterSubject: from.subject,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: AckWait, MaxAckPending: -1,
	}
	if !to.From.IsZero() {
		// The server refuses to change where a consumer began.
		if existing, err := b.js.Consumer(ctx, from.stream, settings.Durable); !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return existing, err
		}
		settings.DeliverPolicy, settings.OptStartTime = jetstream.DeliverByStartTimePolicy, new(to.From.Add(-clockSkew))
	}
	return b.js.CreateOrUpdateConsumer(ctx, from.stream, settings)
}

// fetch is called with one slot taken. It takes the other free ones too, and asks
// for that many messages. The client's iterator is no use here: with a buffer of
// one, an answer that comes quickly enough makes it forget its next request.
func fetch(ctx context.Context, consumer jetstream.Consumer, slots chan struct{}, start func(jetstream.Msg)) error {
	taken := 1
	for ; len(slots) < cap(slots); taken++ {
		slots <- struct{}{}
	}
	defer func() {
		for range taken {
			<-slots
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	batch, err := consumer.Fetch(taken, jetstream.FetchContext(ctx), jetstream.FetchHeartbeat(time.Second))
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		taken--
		start(msg)
	}
	if errors.Is(batch.Error(), context.DeadlineExceeded) {
		return nil // The server's word that there is nothing more came late.
	}
	return batch.Error()
}

// withHeartbeat returns only when the heartbeats have stopped: one that arrived
// after a delayed reply would cut the delay to AckWait.
func withHeartbeat(msg jetstream.Msg, handle func() Reply) Reply {
	done := make(chan struct{})
	var beating sync.WaitGroup
	defer beating.Wait()
	defer close(done)
	beating.Go(func() {
		ticker := time.NewTicker(Heartbeat)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				_ = msg.InProgress() // A lost heartbeat only causes a redelivery.
			}
		}
	})
	return handle()
}

// reply ignores its own failures: a reply that is lost causes a redelivery.
func (b *Bus) reply(ctx context.Context, to Consumer, msg jetstream.Msg, reply Reply) {
	if reply.unreadable != nil {
		if err := b.deadLetter(ctx, to.Hub, msg, reply.unreadable); err != nil {
			reply = Failed(err)
		} else {
			reply = Ack()
		}
	}
	if reply.failure != nil && ctx.Err() == nil {
		slog.Warn("handling a message failed; it will come again", "subject", msg.Subject(), "error", reply.failure)
		if meta, err := msg.Metadata(); err == nil {
			reply.delay *= time.Duration(min(meta.NumDelivered, 10)) //nolint:gosec // It is at most 10.
		}
	}
	switch {
	case reply.ack:
		_ = msg.Ack()
	case reply.delay > 0:
		_ = msg.NakWithDelay(reply.delay)
	}
}
