package bus

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
)

func setLimit(t *testing.T, b *Bus, stream string, bytes int64) {
	config := b.streams[stream].CachedInfo().Config
	config.MaxBytes = bytes
	_, err := b.js.UpdateStream(t.Context(), config)
	check(t, err)
	_, err = b.measure(t.Context(), stream)
	check(t, err)
}

func TestAFullLogKeepsRoomForOperatorsAndThenDefers(t *testing.T) {
	onBoth(t, func(t *testing.T, b *Bus) {
		setLimit(t, b, events.Stream, 50<<10)
		var err error
		for err == nil {
			err = b.Publish(t.Context(), newEvent(events.TaskDone, "owner", 0))
		}
		if ratio := b.Fills()[0].Ratio; !errors.Is(err, ErrFull) || ratio < 1 || ratio > 1.02 {
			t.Fatalf("got %v at %.2f", err, ratio)
		}
		var ids []string
		for range 20 {
			event := newEvent(events.OperatorSkip, "steered", 0)
			check(t, b.Publish(t.Context(), event))
			ids = append(ids, event.ID)
		}
		receipt := newEvent(events.TaskReceipts, "steered", 0)
		check(t, b.PublishOrDefer(t.Context(), receipt))
		check(t, b.PublishOrDefer(t.Context(), receipt))
		ids = append(ids, receipt.ID)
		logged := func() (ids []string) {
			for _, event := range readAll(t, b, Reading{Filter: events.Filter{Name: "steered"}}) {
				ids = append(ids, event.ID)
			}
			return ids
		}
		if count := len(logged()); count < 4 || count >= 20 {
			t.Fatalf("the room for operators has taken %d events", count)
		}

		go b.PublishDeferred(t.Context(), func() []string { return []string{"eu"} })
		setLimit(t, b, events.Stream, 1<<20)
		eventually(t, "the deferred events to leave the bucket", func() bool {
			left := 0
			check(t, NewTable[events.Event](b, State).Browse(t.Context(), "eu.>", func(Row[events.Event]) { left++ }))
			return left == 0
		})
		if got := logged(); !slices.Equal(got, ids) {
			t.Errorf("the log has %v\nwant %v", got, ids)
		}
	})
}

func TestDeferredEventsLeaveRoomForTheBrakes(t *testing.T) {
	b := open(t, Settings{MaxLogSize: 1 << 10})
	setLimit(t, b, State.stream(), 100<<10)
	var err error
	for err == nil {
		_, err = b.measure(t.Context(), State.stream())
		check(t, err)
		err = b.PublishOrDefer(t.Context(), newEvent(events.TaskReceipts, "owner", 2<<10))
	}
	if ratio := b.usageOf(State.stream()).ratio(); !errors.Is(err, ErrFull) || ratio > 0.3 {
		t.Fatalf("got %v at %.2f", err, ratio)
	}
	check(t, b.Publish(t.Context(), newEvent(events.OperatorPause, "owner", 2<<10)))
}

func TestAFullBucketStillTakesChanges(t *testing.T) {
	b := open(t, Settings{})
	setLimit(t, b, Tasks.stream(), 100<<10)
	table, value := NewTable[string](b, Tasks), strings.Repeat("x", 1<<10)
	var err error
	for i := 0; err == nil; i++ {
		_, err = b.measure(t.Context(), Tasks.stream())
		check(t, err)
		err = table.Put(t.Context(), &Row[string]{Key: fmt.Sprint("eu.", i), Value: &value})
	}
	if !errors.Is(err, ErrFull) || !strings.Contains(err.Error(), "the bucket sexton-tasks is full") {
		t.Fatalf("got %v", err)
	}
	_, err = table.Update(t.Context(), "eu.0", func(row *Row[string]) (bool, error) {
		row.Value = new(strings.Repeat(value, 3))
		return true, nil
	})
	check(t, err)
	check(t, table.Delete(t.Context(), "eu.1"))
}
