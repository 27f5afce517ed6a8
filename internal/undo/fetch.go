// Package undo puts back what tasks have deleted. It runs on the user's machine: it fetches
// the encrypted copies from the API, opens them with the user's key, and creates the
// objects with the user's own rights.
package undo

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"filippo.io/age"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
)

// Task is a task with its copies.
type Task struct {
	apiv1.UndoTask
	// Waves holds the copies of each snapshot that could be opened, oldest first, and
	// Unopened says why each of the others could not.
	Waves    [][]snapshot.Copy
	Unopened []error
	// Terminating is set by a survey if the owner, or a newer one of its name, is terminating.
	Terminating bool
	// Cause is the task that deleted this one's owner, if this one was chosen for that.
	Cause *Task
	// Unfollowed names the tasks that this one caused, and that lie too deep to be chosen.
	Unfollowed []string

	order []string
	parts map[string][]apiv1.SnapshotPart
}

// Fetch returns the tasks that a query of GET /v1/snapshots selects, still to be opened.
func Fetch(ctx context.Context, client *apiv1.Client, query url.Values) (tasks []*Task, _ error) {
	err := apiv1.GetEach(ctx, client, "/v1/snapshots", query, func(item apiv1.SnapshotItem) error {
		if item.Task != nil {
			tasks = append(tasks, &Task{UndoTask: *item.Task, parts: map[string][]apiv1.SnapshotPart{}})
		}
		if item.Part != nil && len(tasks) > 0 {
			tasks[len(tasks)-1].add(*item.Part)
		}
		return nil
	})
	return tasks, err
}

func (t *Task) add(part apiv1.SnapshotPart) {
	if t.parts[part.Snapshot] == nil {
		t.order = append(t.order, part.Snapshot)
	}
	t.parts[part.Snapshot] = append(t.parts[part.Snapshot], part)
}

// HasSnapshots reports whether there is anything to open.
func (t *Task) HasSnapshots() bool { return len(t.order) > 0 }

// Open decrypts the task's snapshots. One that cannot be opened does not stop the others.
func (t *Task) Open(keys []age.Identity) {
	for _, id := range t.order {
		copies, err := snapshot.Open(t.ID, t.parts[id], keys)
		switch {
		case err == nil:
			t.Waves = append(t.Waves, copies)
		case !errors.Is(err, snapshot.ErrUnfinished):
			t.Unopened = append(t.Unopened, fmt.Errorf("snapshot %s of task %s cannot be opened: %w", id, t.ID, err))
		}
	}
	t.parts = nil
}
