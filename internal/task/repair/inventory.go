package repair

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
)

// takeOwner does to the log's entry what the watcher had done to its own.
func (l *reading) takeOwner(event events.Event) {
	if l.owners == nil {
		return
	}
	data := event.Data
	at := name{data.Hub, inventory.Key(data.Hub, data.Object.Ref)}
	entry := l.owners[at]
	if entry == nil || entry.Object.UID != data.Object.UID {
		before := entry
		entry = &inventory.Entry{States: map[string]string{}}
		if before != nil {
			entry.Earlier = []string{before.Object.UID}
		}
		l.owners[at] = entry
	}
	entry.Object, entry.Gone = *data.Object, nil
	for _, named := range data.Rules {
		entry.Rules = slices.Compact(slices.Sorted(slices.Values(append(entry.Rules, named.Name))))
	}
	switch event.Type {
	case events.ObjectDeleted:
		entry.Gone = &inventory.Gone{Fence: data.Fence, Inferred: data.Inferred}
	case events.MaintenanceChanged:
		entry.Changes++
		entry.States[data.Maintenance.Source] = data.Maintenance.State
		if data.Maintenance.State == "" {
			delete(entry.States, data.Maintenance.Source)
		}
	}
}

// mendInventory puts back the deletions that the log has. An entry that has gone back to before its
// owner's deletion would have that inferred a second time, with a later fence.
func (r *repair) mendInventory(ctx context.Context) error {
	if !r.damage.HitBucket(bus.Inventory) {
		return nil
	}
	for at, logged := range r.log.owners {
		_, err := r.inventory.Entries.Update(ctx, at.key, func(row *bus.Row[inventory.Entry]) (bool, error) {
			if !isAhead(logged, row.Value) {
				return false, nil
			}
			if row.Value != nil && row.Value.Object.UID == logged.Object.UID {
				logged.Rules, logged.LastLive, logged.Earlier = row.Value.Rules, row.Value.LastLive, row.Value.Earlier
			}
			row.Value = logged
			if logged.Gone != nil {
				row.TTL = r.bus.Retention
			}
			r.owners++
			slog.Info("an owner was restored from the log", "hub", at.hub, "owner", logged.Object.String())
			return true, nil
		})
		if err != nil {
			return err
		}
	}
	if r.damage.Doubtful() && r.owners == 0 {
		return nil
	}
	return r.turnCheckpointsBack(ctx)
}

func isAhead(logged, stored *inventory.Entry) bool {
	switch {
	case stored == nil:
		return true
	case stored.Object.UID != logged.Object.UID:
		return logged.Object.CreatedAt.After(stored.Object.CreatedAt)
	case stored.Gone != nil:
		return false
	}
	return logged.Gone != nil || !logged.Object.DeletingAt.IsZero() && stored.Object.DeletingAt.IsZero()
}

// turnCheckpointsBack withdraws the word that every deletion up to some time is recorded.
func (r *repair) turnCheckpointsBack(ctx context.Context) error {
	var rows []bus.Row[inventory.Checkpoint]
	err := r.inventory.Checkpoints.Scan(ctx, inventory.AllCheckpoints, func(row bus.Row[inventory.Checkpoint]) {
		rows = append(rows, row)
	})
	for i := 0; err == nil && i < len(rows); i++ {
		rows[i].Value.At = time.Time{}
		err = r.inventory.Checkpoints.Put(ctx, &rows[i])
	}
	return err
}
