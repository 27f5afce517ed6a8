package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/events"
)

// deferredShare is how much of the state bucket deferred events may fill. The brakes live there too.
const deferredShare = 0.25

// allDeferred is the filter for the deferred events of every hub.
const allDeferred = "*.deferred.>"

// PublishOrDefer is Publish for an event whose cause must not wait for a full log. Such an
// event is kept in the state bucket, and PublishDeferred logs it once there is room.
func (b *Bus) PublishOrDefer(ctx context.Context, event events.Event) error {
	err := b.appendEvent(ctx, event)
	if !errors.Is(err, ErrFull) {
		return err
	}
	if event.Type.Topic() != events.TopicOperator && b.usageOf(State.stream()).ratio() > deferredShare {
		return err
	}
	key := events.JoinTokens(event.Data.Hub, "deferred", fmt.Sprintf("%020d", event.Time.UnixNano()), event.ID)
	err = NewTable[events.Event](b, State).Put(ctx, &Row[events.Event]{Key: key, Value: &event})
	if errors.Is(err, ErrConflict) {
		return nil // An earlier try has stored it.
	}
	return err
}

// PublishDeferred moves the deferred events of the served hubs into the log whenever that has
// room, until ctx ends. Any number of processes may do so at once.
func (b *Bus) PublishDeferred(ctx context.Context, served func() []string) {
	moved := sets.New[string]()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !b.usageOf(events.Stream).holds(0) {
			return
		}
		hubs := sets.New[string]()
		for _, name := range served() {
			hubs.Insert(events.EncodeToken(name))
		}
		table := NewTable[events.Event](b, State)
		keys, err := table.Keys(ctx, allDeferred)
		if err != nil {
			return // The bus is away, which has a report of its own.
		}
		// A deleted key is listed for as long as its marker lasts.
		moved = moved.Intersection(sets.New(keys...))
		for _, key := range keys {
			if hub, _, _ := strings.Cut(key, "."); !hubs.Has(hub) || moved.Has(key) {
				continue
			}
			gone, err := b.moveDeferred(ctx, table, key)
			if errors.Is(err, ErrFull) || ctx.Err() != nil {
				return
			}
			if err != nil {
				slog.Warn("a deferred event is not in the log yet", "key", key, "error", err)
			}
			if gone {
				moved.Insert(key)
			}
		}
	}, monitorEvery)
}

func (b *Bus) moveDeferred(ctx context.Context, table Table[events.Event], key string) (gone bool, _ error) {
	row, err := table.Get(ctx, key)
	if err != nil || row.Value == nil {
		// Without a marker, the read may have been stale.
		return err == nil && row.Revision > 0, err
	}
	if err := b.appendEvent(ctx, *row.Value); err != nil {
		return false, err
	}
	row.Value = nil
	err = table.Put(ctx, &row)
	if errors.Is(err, ErrConflict) {
		return false, nil // Another process is at it too, and the log has dropped the repeat.
	}
	return err == nil, err
}
