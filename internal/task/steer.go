package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// ErrWrongState says that a request does not fit the task's state.
var ErrWrongState = errors.New("not possible")

// Retry has a task tried again now, whatever its state. It undoes a skip.
func (s *Store) Retry(ctx context.Context, hub, id, actor string) (*Task, error) {
	return s.steer(ctx, hub, id, actor, events.OperatorRetry, "", func(r *Record) error {
		if r.State == Dead || r.State.Ended() {
			r.State, r.Reason, r.Message = Pending, "Retried", "retried by "+actor
		}
		r.SkippedBy, r.Failures, r.Crashes, r.FailingSince = "", 0, 0, time.Time{}
		return nil
	})
}

// Skip has a task end with its work undone, and its finalizer released.
func (s *Store) Skip(ctx context.Context, hub, id, actor string) (*Task, error) {
	return s.steer(ctx, hub, id, actor, events.OperatorSkip, "", func(r *Record) error {
		if r.State.Ended() {
			return fmt.Errorf("%w: task %s is %s already", ErrWrongState, id, r.State)
		}
		r.SkippedBy = actor
		return nil
	})
}

// SkipRemoved is Skip for a task that runs under no rule any more. No worker
// would carry a skip out, so the task ends here, and its finalizer stays until
// "sexton uninstall" takes it off.
func (s *Store) SkipRemoved(ctx context.Context, hub, id, actor string) (*Task, error) {
	return s.steer(ctx, hub, id, actor, events.OperatorSkip, "its rule was removed", func(r *Record) error {
		if r.State.Ended() {
			return fmt.Errorf("%w: task %s is %s already", ErrWrongState, id, r.State)
		}
		r.SkippedBy, r.Handled, r.Interests = actor, r.Reopened+1, nil
		r.Status = Status{
			State: Skipped, Reason: "SkippedByOperator", Blockers: []events.Blocker{}, Attempts: r.Attempts, Changes: r.Changes,
			Message: fmt.Sprintf("skipped by %s; \"sexton uninstall --rule %s\" takes the removed rule's finalizer off", actor, r.Rule),
		}
		return nil
	})
}

// steer logs a person's request before it takes effect, so that nothing is done
// in anyone's name without a record.
func (s *Store) steer(ctx context.Context, hub, id, actor string, kind events.Type, detail string, change func(*Record) error) (*Task, error) {
	row, err := s.Update(ctx, hub, id, func(r *Record) (bool, error) {
		event := r.Event(kind, strconv.Itoa(r.Reopened), actor)
		event.Data.Actor, event.Data.Detail = actor, detail
		if err := change(r); err != nil {
			return false, err
		}
		r.Reopened++
		r.UpdatedAt = time.Now().UTC()
		return true, s.bus.Publish(ctx, event)
	})
	if err != nil {
		return nil, err
	}
	return &row.Value.Task, s.Wake(ctx, &row.Value.Task)
}

// Approve lets a held task go on. reason and message are those that the person
// was shown: if the task is now held for something else, nothing is approved.
func (s *Store) Approve(ctx context.Context, hub, id, actor, reason, message string) (*Task, error) {
	return s.steer(ctx, hub, id, actor, events.OperatorApprove, "", func(r *Record) error {
		if err := r.Approvable(); err != nil {
			return err
		}
		if r.Reason != reason || r.Message != message {
			return fmt.Errorf("%w: task %s has changed since it was shown; look again", ErrWrongState, id)
		}
		switch r.ApprovedBy = actor; {
		case r.Reason == action.Fenced:
			r.ApprovedFence = r.NewestFenced
		case r.Reason != brake.BreakerOpen:
			r.ApprovedHold, r.ApprovedProtected = true, r.ApprovedProtected || r.Reason == action.Protected
		}
		return nil
	})
}

// Approvable returns why an approval would not help the task, or nil.
func (t *Task) Approvable() error {
	switch {
	case t.State != Held || t.DryRun:
		return fmt.Errorf("%w: task %s is not held, or is a dry run", ErrWrongState, t.ID)
	case t.Reason == brake.Paused:
		return fmt.Errorf("%w: task %s is paused; \"sexton resume\" lifts that", ErrWrongState, t.ID)
	case t.Reason == action.Protected && t.Gone == nil:
		return fmt.Errorf("%w: the owner of task %s is protected; take its label off", ErrWrongState, t.ID)
	}
	return nil
}

// Release has a finalizer forced off the objects that block a task. shown holds
// the UIDs of those that the person saw.
func (s *Store) Release(ctx context.Context, hub, id, actor, finalizer string, shown []string) (*Task, error) {
	return s.steer(ctx, hub, id, actor, events.OperatorRelease, finalizer, func(r *Record) error {
		held, err := r.HeldBy(finalizer)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(held, func(b events.Blocker) bool { return slices.Contains(shown, b.UID) }) {
			return fmt.Errorf("%w: task %s is now blocked by other objects than were shown; look again", ErrWrongState, id)
		}
		r.Release = &Release{Finalizer: finalizer, Shown: shown[:min(len(shown), MaxBlockers)], More: r.BlockerCount > len(r.Blockers)}
		return nil
	})
}

// HeldBy returns the task's terminating blockers that carry a finalizer, or an
// error that says why there are none.
func (t *Task) HeldBy(finalizer string) (held []events.Blocker, _ error) {
	if t.State != Waiting || t.DryRun {
		return nil, fmt.Errorf("%w: task %s is not waiting, or is a dry run", ErrWrongState, t.ID)
	}
	var others []string
	for _, blocker := range t.Blockers {
		if blocker.Since.IsZero() || blocker.UID == t.Owner.UID {
			continue
		}
		if others = append(others, blocker.Finalizers...); slices.Contains(blocker.Finalizers, finalizer) {
			held = append(held, blocker)
		}
	}
	if len(held) == 0 {
		slices.Sort(others)
		return nil, fmt.Errorf("%w: no terminating blocker of task %s has the finalizer %q; %s",
			ErrWrongState, t.ID, finalizer, text.Suggest(finalizer, slices.Compact(others)))
	}
	return held, nil
}
