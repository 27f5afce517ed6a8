package task

import (
	"context"
	"fmt"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Request is an outside system's wish for a maintenance state. Previous is the
// state that the owner had when it arrived.
type Request struct {
	events.Maintenance
	Reason string `json:"reason,omitempty"`
	// Digest tells a repeat from another request with the same key.
	Digest string `json:"digest"`
}

// newestRequest is the latest request for one owner.
type newestRequest struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
}

func newestKey(t *Task) string { return events.JoinTokens(t.Hub, "request", t.Owner.UID) }

// RequestID returns the ID of the request that a token makes with an idempotency key.
func RequestID(hub, actor, key string) string {
	return idOf(fmt.Appendf(nil, "request %q %q %q", hub, actor, key))
}

// Submit logs a request, stores it as a task and queues that. If its ID is taken,
// it returns the task that has it, which may be for another request.
func (s *Store) Submit(ctx context.Context, cause Cause, request Request, origin action.Origin) (*Task, error) {
	record := newRecord(origin.ID, cause)
	record.Request, record.Origin = &request, &origin
	newest, err := s.newest.Get(ctx, newestKey(&record.Task))
	if err != nil {
		return nil, err
	}
	if newest.Value != nil && !record.CreatedAt.After(newest.Value.At) {
		record.CreatedAt = newest.Value.At.Add(time.Nanosecond) // Another replica's clock is ahead.
	}
	data := events.Data{Hub: cause.Hub, Object: &cause.Owner, Maintenance: &request.Maintenance, Detail: request.Reason}
	origin.Stamp(&data)
	// The log hears first, so that nothing is done in anyone's name without a record.
	if err := s.bus.Publish(ctx, events.New(events.MaintenanceRequested, data, origin.ID, request.Digest)); err != nil {
		return nil, err
	}
	row, err := s.table.Update(ctx, Key(cause.Hub, origin.ID), func(row *bus.Row[Record]) (bool, error) {
		if row.Value != nil {
			return false, nil
		}
		row.Value = record
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	return &row.Value.Task, s.Resubmit(ctx, row.Value)
}

// Resubmit completes a Submit that may have been cut short, and repeats nothing.
func (s *Store) Resubmit(ctx context.Context, r *Record) error {
	if r.State != Pending {
		return nil
	}
	if _, err := s.NewestRequest(ctx, &r.Task); err != nil {
		return err
	}
	return s.Wake(ctx, &r.Task)
}

// NewestRequest returns the ID of the latest request for this request's owner,
// counting this one. It always writes, as only a write proves a read current.
func (s *Store) NewestRequest(ctx context.Context, t *Task) (string, error) {
	row, err := s.newest.Update(ctx, newestKey(t), func(row *bus.Row[newestRequest]) (bool, error) {
		if known := row.Value; known == nil || t.CreatedAt.After(known.At) {
			row.Value = &newestRequest{ID: t.ID, At: t.CreatedAt}
		}
		row.TTL = s.bus.Retention
		return true, nil
	})
	if err != nil {
		return "", err
	}
	return row.Value.ID, nil
}

// StartedBy reports whether a request started the task's latest work.
func (t *Task) StartedBy(request *Task) bool { return t.Origin != nil && t.Origin.ID == request.ID }

// noteOrigin records which request is behind a cause, and reports whether that is new.
func (r *Record) noteOrigin(cause Cause) bool {
	switch request := cause.Request; {
	case request != nil && r.StartedBy(request):
	case request != nil && !request.State.Ended():
		if r.Origin = request.Origin; cause.Starts && !r.Deleting {
			r.SkippedBy = "" // The skip was for an earlier maintenance.
		}
		return true
	case cause.Change != "" && cause.Change != r.LastChange:
		r.Origin = nil // Someone else set this state, whatever mark is left on the owner.
	}
	return false
}
