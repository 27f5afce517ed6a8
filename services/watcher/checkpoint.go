package watcher

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	checkpointEvery        = 10 * time.Second
	listingCheckpointEvery = 250 * time.Millisecond
)

func (t *tracker) checkpointKey() string {
	return inventory.CheckpointKey(t.hub.Name, t.resource.String())
}

func (t *tracker) readCheckpoint(ctx context.Context) error {
	row, err := t.inventory.Checkpoints.Get(ctx, t.checkpointKey())
	if row.Value != nil {
		t.wasQuiet(row.Value.At) // Another watcher may be ahead.
		t.hub.RecallProvider(t.resource, row.Value.Provider)
		t.mu.Lock()
		if t.position.Version == "" {
			t.position, t.progress.passed = row.Value.Position, row.Value.At
		}
		t.mu.Unlock()
	}
	if errors.Is(err, bus.ErrCorrupt) {
		return nil // Without a checkpoint, fences are only earlier.
	}
	return err
}

// writeCheckpoints records how far the watch has got, and how it is.
func (t *tracker) writeCheckpoints(ctx context.Context) {
	ticker := time.NewTicker(checkpointEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-t.statusChanged:
		}
		t.mu.Lock()
		problem, refused, at := t.problem, t.refused, t.progress.checkpoint()
		versions, listing := t.inForce.Versions(), t.relisting
		t.mu.Unlock()
		written := inventory.Checkpoint{Hub: t.hub.Name, Resource: t.resource.String(), WrittenAt: time.Now().UTC()}
		written.Refused, written.Position, written.Provider = refused, t.recordedPosition(), t.hub.Provider(t.resource)
		written.NotInstalled = hub.IsAbsent(problem)
		if problem != nil && !written.NotInstalled {
			written.Problem = text.Clip(problem.Error(), 1024)
		}
		// What is stored must also hold for the sightings that a crash would lose.
		written.At = at
		t.sightings.each(func(seen sighting) {
			if seen.checkpoint.Before(written.At) {
				written.At = seen.checkpoint
			}
			listing = listing || seen.listed
		})
		ticker.Reset(checkpointEvery)
		// A CleanupRule's status waits for the versions.
		if !listing {
			written.Versions = versions
		} else if versions != "" {
			ticker.Reset(listingCheckpointEvery)
		}
		// A checkpoint that is not written only makes a later fence earlier.
		checkpoints := t.inventory.Checkpoints
		_, _ = checkpoints.Update(ctx, t.checkpointKey(), func(row *bus.Row[inventory.Checkpoint]) (bool, error) {
			stored := cmp.Or(row.Value, &inventory.Checkpoint{})
			if stored.At.After(written.At) {
				written.At = stored.At
			}
			if written.Position.Version == "" {
				written.Position = stored.Position
			}
			written.Provider = cmp.Or(written.Provider, stored.Provider)
			row.Value = &written
			return true, nil
		})
	}
}
