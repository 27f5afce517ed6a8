package bus

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
)

// Publish adds an event to the log, and returns once it is stored. A full log refuses it with ErrFull,
// unless it is an operator's: those have room kept for them, and beyond that are deferred.
func (b *Bus) Publish(ctx context.Context, event events.Event) error {
	if event.Type.Topic() == events.TopicOperator {
		return b.PublishOrDefer(ctx, event)
	}
	return b.appendEvent(ctx, event)
}

func (b *Bus) appendEvent(ctx context.Context, event events.Event) error {
	encoded, err := event.MarshalJSON()
	if err != nil {
		return err
	}
	msg := &nats.Msg{
		Subject: b.fit(event.Subject(), anyRequest), Data: encoded,
		Header: nats.Header{"Content-Type": {events.ContentType}},
	}
	if event.Type.Topic() != events.TopicOperator {
		done, err := b.claimLog(ctx, msg)
		if err != nil {
			return err
		}
		defer done()
	}
	ack, err := b.publish(ctx, msg, jetstream.WithMsgID(event.Source()+"/"+event.ID))
	if overflowed(err) {
		return errFull(events.Stream)
	}
	if err != nil {
		return fmt.Errorf("publishing %s: %w", event.Type.Short(), err)
	}
	if !ack.Duplicate {
		b.published.WithLabelValues(event.Data.Hub, event.Type.Short()).Inc()
	}
	return nil
}

// ConsumeEvents hands a worker the facts about a hub's owners until ctx ends,
// in no fixed order. An event is delivered again until handle returns nil.
// The worker's replicas share the events between them.
func (b *Bus) ConsumeEvents(
	ctx context.Context, to Consumer, topic events.Topic, handle func(context.Context, events.Event) error,
) {
	from := source{stream: events.Stream, label: "log", subject: events.Filter{Hub: to.Hub, Topic: topic}.Subject()}
	b.consume(ctx, to, from, func(ctx context.Context, msg jetstream.Msg) Reply {
		var event events.Event
		if err := event.UnmarshalJSON(msg.Data()); err != nil {
			return Unreadable(err)
		}
		if event.Data.Hub != to.Hub {
			// Permissions are by subject, so the body must not speak for another hub.
			err := fmt.Errorf("the event names the hub %q, but its subject names %q", event.Data.Hub, to.Hub)
			return Unreadable(err)
		}
		if err := handle(ctx, event); err != nil {
			return Failed(err)
		}
		return Ack()
	})
}
