package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
)

const (
	// After longRead messages, a read is worth a consumer.
	longRead = 256
	// followEvery is how often the followers of the log look for more.
	followEvery = 100 * time.Millisecond
)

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
	subject, passes := logFilter(reading.Filter)
	r := reader{bus: b, subject: subject, visit: func(data []byte, stored time.Time) error {
		if !reading.Until.IsZero() && stored.After(reading.Until) {
			return errPastEnd
		}
		var event events.Event
		if json.Unmarshal(data, &event) == nil && passes(event) {
			return visit(event)
		}
		return nil
	}}
	err := r.read(ctx, events.Stream, reading.Since)
	for err == nil && reading.Follow {
		err = r.readMore(ctx)
	}
	if errors.Is(err, errPastEnd) {
		return nil
	}
	return err
}

// reader reads a stream for a viewer. It asks for one message at a time, so a viewer that is slow,
// or follows for days, holds nothing on the server. Only a few long reads at once get a consumer.
type reader struct {
	bus     *Bus
	subject string
	visit   func(data []byte, stored time.Time) error

	stream jetstream.Stream
	// position is the first that has not been read.
	position uint64
}

// read visits all that is stored from a time on.
func (r *reader) read(ctx context.Context, stream string, since time.Time) (err error) {
	r.stream, err = r.bus.openStream(ctx, stream)
	if err != nil {
		return err
	}
	state := r.stream.CachedInfo().State
	r.position = max(state.FirstSeq, 1)
	if !since.IsZero() {
		r.position, err = r.bus.firstAfter(ctx, r.stream, since.Add(-time.Nanosecond), r.position, state.LastSeq+1)
		if err != nil {
			return err
		}
	}
	return r.readUpTo(ctx, state.LastSeq)
}

// readMore waits a moment, and visits what has been stored meanwhile. All followers share one look at the end.
func (r *reader) readMore(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(followEvery):
	}
	b := r.bus
	if !b.IsEmbedded() {
		b.following.Do(func() { _, _ = b.measure(ctx, events.Stream) }) // A later look makes up for it.
	}
	if err := b.Connected(); err != nil {
		return err
	}
	return r.readUpTo(ctx, max(b.reached(events.Stream, 0), b.usageOf(events.Stream).last))
}

func (r *reader) readUpTo(ctx context.Context, last uint64) error {
	for count := 1; r.position <= last; count++ {
		msg, err := r.bus.next(ctx, r.stream, r.position, r.subject)
		if err != nil {
			return err
		}
		if msg == nil {
			r.position = last + 1
			break
		}
		r.position = msg.Sequence + 1
		err = r.visit(msg.Data, msg.Time)
		if err == nil && count%longRead == 0 {
			err = r.readInBulk(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readInBulk gets as far as a consumer will take it, if one is to be had. The consumer may fail,
// or be on a replica that trails, since the reader goes on from wherever it stopped.
func (r *reader) readInBulk(ctx context.Context) (refusal error) {
	if !r.bus.bulkReads.tryTake() {
		return nil
	}
	defer r.bus.bulkReads.give()
	from := scan{stream: r.stream.CachedInfo().Config.Name, subject: r.subject, start: r.position}
	_ = r.bus.scanOnce(ctx, from, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		r.position = meta.Sequence.Stream + 1
		refusal = r.visit(msg.Data(), meta.Timestamp)
		return refusal
	})
	return refusal
}

// openStream returns a stream with its state as its leader has it now.
func (b *Bus) openStream(ctx context.Context, name string) (jetstream.Stream, error) {
	if err := b.Connected(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := b.js.Stream(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if info := stream.CachedInfo(); info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, fmt.Errorf("reading %s: %w: the stream has no leader", name, ErrUnavailable)
	}
	return stream, nil
}

// next returns the first message on a subject from a position on, or nil. It waits for
// a viewer's turn, and the stream's leader answers.
func (b *Bus) next(
	ctx context.Context, stream jetstream.Stream, from uint64, subject string,
) (*jetstream.RawStreamMsg, error) {
	if err := b.viewing.take(ctx); err != nil {
		return nil, err
	}
	defer b.viewing.give()
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout) // The server may have far to search.
	defer cancel()
	msg, err := stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", stream.CachedInfo().Config.Name, err)
	}
	return msg, nil
}

// firstAfter bisects for the first position that was stored after a time.
func (b *Bus) firstAfter(ctx context.Context, stream jetstream.Stream, at time.Time, low, high uint64) (uint64, error) {
	for low < high {
		middle := low + (high-low)/2
		msg, err := b.next(ctx, stream, middle, ">")
		switch {
		case err != nil:
			return 0, err
		case msg == nil || msg.Time.After(at):
			high = middle
		default:
			low = middle + 1
		}
	}
	return low, nil
}
