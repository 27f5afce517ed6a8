package task

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
)

// Orphaned is the reason of the gate on a task that a scan has opened.
const Orphaned = "Orphaned"

// FromScan reports whether a scan opened the task, so that no watcher need have seen its owner.
func (r *Record) FromScan() bool { return r.Gate != nil && r.Gate.Reason == Orphaned }

// Revivable returns why neither a scan nor a replay may start the task again, or
// nil. A task that does not exist is revivable.
func (r *Record) Revivable() error {
	switch {
	case r == nil:
	case r.SkippedBy != "":
		return fmt.Errorf("%w: task %s was skipped by %s", ErrWrongState, r.ID, r.SkippedBy)
	case !r.State.Ended():
		return fmt.Errorf("%w: task %s is %s", ErrWrongState, r.ID, r.State)
	case r.Due() || r.Lease != nil:
		return fmt.Errorf("%w: task %s is about to run again", ErrWrongState, r.ID)
	case r.DryRun:
		return fmt.Errorf("%w: task %s has recorded its plan", ErrWrongState, r.ID)
	}
	return nil
}

// Revive creates the task of a gone owner on a person's request, or starts one
// that has ended afresh: no earlier approval or charge covers the new work.
func (s *Store) Revive(ctx context.Context, cause Cause, kind events.Type, actor string) (*Task, error) {
	id := ID(cause.Hub, cause.Rule, cause.Owner.UID)
	row, err := s.table.Update(ctx, Key(cause.Hub, id), func(row *bus.Row[Record]) (bool, error) {
		if err := row.Value.Revivable(); err != nil {
			return false, err
		}
		if row.Value == nil {
			row.Value = newRecord(id, cause)
		}
		r := row.Value
		if r.Worker != cause.Rule.Worker {
			r.Worker, r.Saved = cause.Rule.Worker, nil
		}
		if r.Gone == nil && !cause.Owner.CreatedAt.IsZero() {
			r.Owner = cause.Owner
		}
		r.Gone, r.Deleting, r.Gate = cause.Gone, true, cause.Gate
		r.startOver()
		r.State, r.Reason, r.Message, r.UpdatedAt = Pending, "", "", time.Now().UTC()
		r.Reopened++
		event := r.Event(kind, strconv.Itoa(r.Reopened), actor)
		event.Data.Actor = actor
		return true, s.bus.Publish(ctx, event)
	})
	if err != nil {
		return nil, err
	}
	return &row.Value.Task, s.Wake(ctx, &row.Value.Task)
}

// Objection returns what an ErrWrongState says, without its first words.
func Objection(err error) string { return strings.TrimPrefix(err.Error(), ErrWrongState.Error()+": ") }
