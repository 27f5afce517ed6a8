package task

import (
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
)

// Rebuild gives a task what the store has lost of it, which may be the whole task. The cause
// comes from the inventory, and the rest from the log. What is not set stays as it is.
type Rebuild struct {
	Cause
	// These are for a task that does not exist.
	CreatedAt time.Time
	Changes   int
	OtherHubs []string
	Snapshots snapshot.Summary
	// Ended is the status in which the task came to rest, at EndedAt.
	Ended   *events.Task
	EndedAt time.Time
	// Stop is a person's last word on it. An empty one is a retry.
	Stop *Stop
	// Gate holds a task that has not ended.
	Gate *policy.Gate
}

// Stop is a person's skip or undo, as in a Record.
type Stop struct {
	SkippedBy, UndoneBy string
	KeepsOwner          bool
}

func (c Rebuild) apply(r *Record, now time.Time) error {
	lost := !r.exists()
	if err := c.Cause.apply(r, now); err != nil {
		return err
	}
	if lost {
		r.Changes, r.OtherHubs, r.Snapshots = c.Changes, c.OtherHubs, c.Snapshots
	}
	if lost && !c.CreatedAt.IsZero() {
		r.CreatedAt = c.CreatedAt
	}
	if stored := (Stop{r.SkippedBy, r.UndoneBy, r.KeepsOwner}); c.Stop != nil && *c.Stop != stored {
		r.SkippedBy, r.UndoneBy, r.KeepsOwner = c.Stop.SkippedBy, c.Stop.UndoneBy, c.Stop.KeepsOwner
		r.Reopened++
	}
	if c.Ended != nil && r.State != apiv1.State(c.Ended.State) {
		r.TaskStatus = apiv1.TaskStatus{
			State: apiv1.State(c.Ended.State), Reason: c.Ended.Reason, Message: c.Ended.Message,
			Blockers: []events.Blocker{}, Attempts: c.Ended.Attempts, Changes: r.Changes, UpdatedAt: c.EndedAt,
		}
		r.Handled, r.Interests, r.Lease = r.Reopened, nil, nil
	}
	if c.Gate != nil && r.Due() && r.SkippedBy == "" {
		r.Gate, r.Approval = c.Gate, policy.Approval{}
		r.Reopened++
	}
	return nil
}
