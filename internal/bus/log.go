package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
)

// Publish adds an event to the log, and returns once it is stored.
func (b *Bus) Publish(ctx context.Context, event events.Event) error {
	encoded, err := event.MarshalJSON()
	if err != nil {
		return err
	}
	msg := &nats.Msg{Subject: event.Subject(), Data: encoded, Header: nats.Header{"Content-Type": {events.ContentType}}}
	ack, err := b.publish(ctx, msg, jetstream.WithMsgID(event.Source()+"/"+event.ID))
	// The code also stands for a message that is too large and a store that is closed,
	// so only the description says that the stream is full.
	refusal := apiError(err)
	if refusal.ErrorCode == codeStoreFailed && refusal.Description == server.ErrMaxBytes.Error() {
		return errors.New("the event log is full; raise bus.maxLogSize or shorten bus.retention")
	}
	if err != nil {
		return fmt.Errorf("publishing %s: %w", event.Type.Short(), err)
	}
	if !ack.Duplicate {
		b.published.WithLabelValues(event.Data.Hub, event.Type.Short()).Inc()
	}
	return nil
}

// Reading says which part of the log to read.
type Reading struct {
	events.Filter
	// Since and Until compare with the time an event was stored. Zero is open.
	Since, Until time.Time
	// Follow goes on reading as events arrive.
	Follow bool
}

// Read hands events to visit in the log's order, and stops at its first error.
// It passes over unreadable messages, which the workers set aside.
func (b *Bus) Read(ctx context.Context, reading Reading, visit func(events.Event) error) error {
	errPastEnd := errors.New("past the end")
	from := scan{stream: events.Stream, subject: reading.Subject(), since: reading.Since, follow: reading.Follow}
	err := b.scan(ctx, from, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		if !reading.Until.IsZero() && meta.Timestamp.After(reading.Until) {
			return errPastEnd
		}
		var event events.Event
		if json.Unmarshal(msg.Data(), &event) == nil {
			return visit(event)
		}
		return nil
	})
	if errors.Is(err, errPastEnd) {
		return nil
	}
	return err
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
