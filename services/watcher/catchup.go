package watcher

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
)

// After maxHistoryFailures, a history that cannot be read counts as gone.
const maxHistoryFailures = 5

// catchUp takes in what happened while the watch was closed, and returns the version to watch
// from. The watch's history comes first, as only it shows how an owner went. A complete list
// then shows the present, and the absence of whatever the history has lost. kind is nil for a
// type that is confirmed removed.
func (t *tracker) catchUp(ctx context.Context, kind *hub.Type) (version string, err error) {
	present, asked := newListing(), t.hub.Now()
	t.calendar.clear()
	t.warnings.startList(t.resource, kind == nil)
	if kind != nil {
		version, err = kind.List(ctx, hub.Selection{}, t.needsContent(), func(object *hub.Object) error {
			seen := t.stamp(t.see(object, false))
			present.add(t.key(seen), seen)
			return nil
		})
	}
	if err != nil {
		return "", err
	}
	dated := t.stamp(sighting{})
	// The connection may have moved to another cluster since it was checked.
	if err := t.inventory.Verify(ctx, t.hub); err != nil {
		return "", err
	}
	cluster, err := t.inventory.Cluster(ctx, t.hub.Name)
	if err == nil && kind != nil {
		err = t.readHistory(ctx, kind, cluster, version)
	}
	if err != nil {
		return "", err
	}

	queueListed := func(seen sighting) {
		seen.listed, seen.existedAt = true, asked
		t.queue(seen)
	}
	for _, seen := range present.busy {
		queueListed(seen)
	}
	// An entry with a sighting ahead of it may yet change.
	unsettled := t.sightings.keys()
	keys := inventory.KeysOf(t.hub.Name, t.resource.String())
	err = t.inventory.Entries.Scan(ctx, keys, func(row bus.Row[inventory.Entry]) {
		switch entry := row.Value; {
		case !present.has(row.Key) && (entry.Gone == nil || len(entry.Unpublished) > 0):
			t.queue(t.stamp(sighting{object: entry.Object, deleted: true, listed: true}))
		case !unsettled.Has(row.Key):
			present.dropIfRecorded(row.Key, entry)
		}
	})
	err = errors.Join(err, present.eachAtRest(dated, queueListed))
	if err == nil && kind != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.position = inventory.Position{Cluster: cluster, Version: version}
		t.progress.listed(asked)
	}
	return version, err
}

// readHistory queues the changes between the tracker's position and a list.
func (t *tracker) readHistory(ctx context.Context, kind *hub.Type, cluster, until string) error {
	t.mu.Lock()
	from := t.position
	t.mu.Unlock()
	if from.Cluster != cluster {
		return nil
	}
	// If a rule has gone, any new one may be that rule renamed, and must not miss its deletions.
	if len(t.rules().Lacks(from.Rules)) > 0 {
		from.Rules = nil
	}
	err := kind.History(ctx, t.needsContent(), from.Version, until, func(object *hub.Object, deleted bool) {
		seen := t.stampChange(t.describe(object), object.ResourceVersion)
		seen.deleted, seen.rulesThen = deleted, from.Rules
		t.queue(seen)
		t.reach(object.ResourceVersion)
	})
	if errors.Is(err, hub.ErrStalled) {
		return err // The history is still there, and inferring would only lose what it shows.
	}
	t.historyFailures++
	if err != nil && !hub.IsHistoryGone(err) && t.historyFailures < maxHistoryFailures {
		return err
	}
	t.historyFailures = 0
	if err != nil {
		slog.Info("the watch's history is gone, so deletions since then are inferred",
			"hub", t.hub.Name, "resource", t.resource.String(), "cause", err)
	}
	return ctx.Err()
}

func (t *tracker) reach(version string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.position.Version = version
	t.progress.reach(version)
}

// recordedPosition returns the position that also holds for the sightings which a crash would
// lose. Those of a list do not count, since every start lists.
func (t *tracker) recordedPosition() inventory.Position {
	t.mu.Lock()
	position := t.position
	if position.Rules == nil {
		position.Rules = t.inForce.Names()
	}
	t.mu.Unlock()
	oldest := time.Now()
	t.sightings.each(func(seen sighting) {
		if !seen.listed && seen.at.Before(oldest) {
			oldest, position.Version = seen.at, seen.after
		}
	})
	return position
}
