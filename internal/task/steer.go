package task

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sexton-hq/sexton/events"
)

// ErrWrongState says that a request does not fit the task's state.
var ErrWrongState = errors.New("not possible")

// Retry has a task tried again now, whatever its state. It undoes a skip.
func (s *Store) Retry(ctx context.Context, hub, id, actor string) (*Task, error) {
	return s.steer(ctx, hub, id, actor, events.OperatorRetry, func(r *Record) error {
		if r.State == Dead || r.State.Ended() {
			r.State, r.Reason, r.Message = Pending, "Retried", "retried by "+actor
		}
		r.SkippedBy, r.Failures, r.Crashes, r.FailingSince = "", 0, 0, time.Time{}
		return nil
	})
}

// Skip has a task end with its work undone, and its finalizer released.
func (s *Store) Skip(ctx context.Context, hub, id, actor string) (*Task, error) {
	return s.steer(ctx, hub, id, actor, events.OperatorSkip, func(r *Record) error {
		if r.State.Ended() {
			return fmt.Errorf("%w: task %s is %s already", ErrWrongState, id, r.State)
		}
		r.SkippedBy = actor
		return nil
	})
}

// steer logs a person's request before it takes effect, so that nothing is done
// in anyone's name without a record.
func (s *Store) steer(ctx context.Context, hub, id, actor string, kind events.Type, change func(*Record) error) (*Task, error) {
	row, err := s.Update(ctx, hub, id, func(r *Record) (bool, error) {
		event := r.Event(kind, strconv.Itoa(r.Reopened), actor)
		event.Data.Actor = actor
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
