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

const checkpointEvery = 10 * time.Second

func (t *tracker) checkpointKey() string {
	return inventory.CheckpointKey(t.hub.Name, t.resource.String())
}

func (t *tracker) readCheckpoint(ctx context.Context) error {
	row, err := t.inventory.Checkpoints.Get(ctx, t.checkpointKey())
	if row.Value != nil {
		t.advance(row.Value.At)
		t.hub.RecallProvider(t.resource, row.Value.Provider)
		t.mu.Lock()
		if t.position.Version == "" {
			t.position = row.Value.Position
		}
		t.mu.Unlock()
	}
	if errors.Is(err, bus.ErrCorrupt) {
		return nil // Without a checkpoint, fences are only earlier.
	}
	return err
}

func (t *tracker) advance(to time.Time) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if to.After(t.checkpoint) {
		t.checkpoint = to
	}
	return t.checkpoint
}

// writeCheckpoints records, without a request to the hub, how recently every
// deletion was known. Each tick vouches only for the tick before: a process that
// was frozen needs that long to read the events that it slept through.
func (t *tracker) writeCheckpoints(ctx context.Context) {
	ticker := time.NewTicker(checkpointEvery)
	defer ticker.Stop()
	var watchingAt time.Time
	for {
		ticked := false
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			ticked = true
		case <-t.statusChanged:
		}
		t.mu.Lock()
		problem, relisting, refused := t.problem, t.relisting, t.refused
		t.mu.Unlock()
		written := inventory.Checkpoint{Hub: t.hub.Name, Resource: t.resource.String(), WrittenAt: time.Now().UTC()}
		written.Refused, written.Position, written.Provider = refused, t.recordedPosition(), t.hub.Provider(t.resource)
		switch {
		case hub.IsAbsent(problem):
			written.NotInstalled = true
			watchingAt = time.Time{}
		case problem != nil:
			written.Problem = text.Clip(problem.Error(), 1024)
			watchingAt = time.Time{}
		case relisting:
			watchingAt = time.Time{}
		case ticked:
			t.advance(watchingAt)
			watchingAt = t.hub.Now()
		}
		// What is stored must also hold for the sightings that a crash would lose.
		written.At = t.advance(time.Time{})
		t.sightings.each(func(seen sighting) {
			if seen.checkpoint.Before(written.At) {
				written.At = seen.checkpoint
			}
		})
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
