package watcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/task"
)

// record brings a name's entry up to date with a sighting. The write decides the
// facts and keeps them, and they are dropped from it only once they are in the log.
func (t *tracker) record(ctx context.Context, key string, seen sighting) error {
	row, err := t.inventory.Entries.Get(ctx, key)
	if errors.Is(err, bus.ErrCorrupt) {
		slog.Warn("replacing an unreadable inventory entry", "error", err)
	} else if err != nil {
		return err
	}
	before := row.Value
	after, err := t.decide(ctx, before, seen)
	if t.onOtherCluster() {
		return nil // If the hub comes back, its first list makes up for this.
	}
	if err != nil {
		return err
	}
	changed := !reflect.DeepEqual(before, after)
	if changed && after.Gone == nil {
		after.SeenAt = latest(after.SeenAt, seen.existedAt).UTC()
	}
	switch {
	case changed:
		err = t.put(ctx, &row, after, t.inventory.Entries.Put)
	case after != nil && len(after.Unpublished) > 0: // Publishing ends in a write.
	case seen.deleted && seen.listed, !seen.deleted && len(seen.states) > 0:
		// Nothing would repeat an absence from a list or a maintenance state after a stale read.
		err = t.put(ctx, &row, after, t.inventory.Entries.Confirm)
	}
	if err != nil || after == nil {
		return err
	}

	if len(after.Unpublished) > 0 {
		// Another watcher has decided these facts, and has a moment to publish them.
		if !changed && !seen.listed && time.Since(seen.at) < t.bus.Handover() {
			return errLater
		}
		for _, fact := range after.Unpublished {
			if err := t.bus.Publish(ctx, fact); err != nil {
				return err
			}
		}
		after.Unpublished = nil
		if err := t.put(ctx, &row, after, t.inventory.Entries.Put); err != nil {
			return err
		}
	}
	if after.Gone != nil {
		return nil
	}
	if seen.listed || before != nil && !slices.Equal(before.Rules, after.Rules) {
		err = t.ensureTasks(ctx, after, seen.finalizers)
	}
	began := before == nil || before.Object.DeletingAt.IsZero()
	return errors.Join(err, t.openUnmatched(ctx, after, seen, seen.listed || began))
}

type entryRow = bus.Row[inventory.Entry]

func (t *tracker) put(
	ctx context.Context, row *entryRow, entry *inventory.Entry, write func(context.Context, *entryRow) error,
) error {
	row.Value, row.TTL = entry, 0
	if entry != nil && entry.Gone != nil && len(entry.Unpublished) == 0 {
		row.TTL = t.bus.Retention
	}
	err := write(ctx, row)
	if errors.Is(err, bus.ErrConflict) {
		return errLater
	}
	return err
}

// decide returns the entry as it should be, with the new facts added to those
// that are unpublished. It changes nothing in before.
//
// A sighting may be older than the entry, if another watcher is ahead. So whatever
// could turn the entry back is confirmed by a read, made after the entry was read.
func (t *tracker) decide(ctx context.Context, before *inventory.Entry, seen sighting) (*inventory.Entry, error) {
	same := before != nil && before.Object.UID == seen.object.UID
	if seen.deleted && before != nil &&
		(same && before.Gone != nil || !same && (seen.listed || isEarlier(seen, before))) {
		return clone(before), nil
	}
	if same && seen.object.Orphaning && before.Gone == nil {
		before = clone(before)
		before.Object.Orphaning = true // However stale the rest of the sighting is.
	}
	turnsBack := seen.deleted || before != nil && (!same || before.Gone != nil || !maps.Equal(before.States, seen.states) ||
		!before.Object.DeletingAt.IsZero() && seen.object.DeletingAt.IsZero())
	// The read also sets the clock that the fence goes by, but any other request does that as well.
	if turnsBack && (!endsDeletion(seen, before) || !t.hub.ClockReadSince(ctx, seen.at)) {
		live, err := t.hub.Find(ctx, t.resource, seen.object.Namespace, seen.object.Name, t.needsContent())
		switch {
		case err != nil:
			return nil, fmt.Errorf("confirming the state of %s: %w", seen.object.Ref, err)
		case live != nil && string(live.UID) == seen.object.UID:
			seen = seen.confirmedBy(t.describe(live), same && !before.Object.DeletingAt.IsZero())
		case !seen.deleted && !same && live == nil && !isEarlier(seen, before):
			// It came and went. It is still the name's latest owner, and its deletion follows.
		case !seen.deleted || live != nil && before != nil && string(live.UID) == before.Object.UID:
			return clone(before), nil
		}
	}
	if seen.deleted && seen.listed {
		// Nothing was seen of it, so the entry has the latest word.
		after := clone(before)
		if after != nil {
			t.markGone(after, seen, true)
		}
		return after, nil
	}

	after := clone(before)
	if !same {
		after = t.replaceOwner(after, seen)
	}
	t.update(after, seen)
	if seen.deleted {
		t.markGone(after, seen, false)
	}
	return after, nil
}

// endsDeletion reports whether the watch has just shown the end of the very deletion that the entry
// knows of. No watcher can be ahead of that, since nothing happens to an owner afterwards.
func endsDeletion(seen sighting, entry *inventory.Entry) bool {
	began := seen.object.DeletingAt
	return seen.deleted && !seen.listed && time.Since(seen.at) < time.Second && entry != nil &&
		entry.Object.UID == seen.object.UID && !began.IsZero() && began.Equal(entry.Object.DeletingAt)
}

func isEarlier(seen sighting, entry *inventory.Entry) bool {
	return slices.Contains(entry.Earlier, seen.object.UID) || seen.object.CreatedAt.Before(entry.Object.CreatedAt)
}

func clone(entry *inventory.Entry) *inventory.Entry {
	if entry == nil {
		return nil
	}
	copied := *entry
	copied.Unpublished = slices.Clone(entry.Unpublished)
	return &copied
}

// ensureTasks makes Kubernetes the source of truth: whatever became of the events,
// an owner whose state calls for work has a task.
func (t *tracker) ensureTasks(ctx context.Context, entry *inventory.Entry, finalizers []string) error {
	deleting := !entry.Object.DeletingAt.IsZero()
	for _, r := range t.triggered(entry, deleting, entry.States) {
		err := t.tasks.Open(ctx, task.Cause{
			Subject: task.Subject{Hub: t.hub.Name, Rule: r.Ref(), Owner: entry.Object},
			Starts:  true, Listed: true, Finalized: deleting && slices.Contains(finalizers, r.Finalizer),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// openUnmatched opens a task for each rule whose finalizer is on a terminating owner that it
// does not match. The task takes Sexton's own finalizer off, and reports any other; report
// asks for those too.
func (t *tracker) openUnmatched(ctx context.Context, entry *inventory.Entry, seen sighting, report bool) (err error) {
	if seen.object.DeletingAt.IsZero() || seen.object.UID != entry.Object.UID {
		return nil
	}
	for _, r := range t.rules() {
		own := slices.Contains(seen.holding, r.Name)
		carried := own || report && slices.Contains(seen.finalizers, r.Finalizer)
		if !carried || r.DryRun || slices.Contains(entry.Rules, r.Name) {
			continue
		}
		anothers, unknown := t.brakes.IsAnothers(ctx, t.hub, r, entry.Object.Labels)
		err = errors.Join(err, unknown)
		if unknown == nil && !anothers {
			err = errors.Join(err, t.tasks.Open(ctx, task.Cause{
				Subject: task.Subject{Hub: t.hub.Name, Rule: r.Ref(), Owner: entry.Object},
				Starts:  true, Listed: true, Finalized: own,
			}))
		}
	}
	return err
}
