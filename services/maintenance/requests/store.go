// Package requests is what the api, which takes maintenance requests, shares with the
// maintenance worker, which serves them: how one is stored, and how a state is written.
package requests

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
)

// Queue is the worker's name in the tasks of requests.
const Queue = "maintenance-request"

// ID returns the ID of the request that a token makes with an idempotency key.
func ID(hubName, actor, key string) string {
	return task.IDOf(fmt.Sprintf("request %q %q %q", hubName, actor, key))
}

// Rules returns the implied rules whose tasks are requests.
func Rules(all rule.Set) rule.Set {
	return all.Where(func(r *rule.Rule) bool { return r.Worker == Queue })
}

// newest is the latest request for one owner.
type newest struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
}

func newestKey(hubName, uid string) string { return events.JoinTokens(hubName, "request", uid) }

// Store keeps requests as tasks, and knows the latest one for each owner.
type Store struct {
	Tasks *task.Store

	bus    *bus.Bus
	newest bus.Table[newest]
}

// NewStore returns the store on a bus.
func NewStore(b *bus.Bus) *Store {
	return &Store{Tasks: task.NewStore(b), bus: b, newest: bus.NewTable[newest](b, bus.State)}
}

// Submit logs a request, stores it as a task and queues that. If its ID is taken,
// it returns the task that has it, which may be for another request.
func (s *Store) Submit(
	ctx context.Context, subject task.Subject, request apiv1.Request, origin apiv1.Origin,
) (*apiv1.Task, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, fmt.Errorf("encoding the request: %w", err)
	}
	submit := task.Submit{Subject: subject, Request: encoded, Origin: origin}
	latest, err := s.newest.Get(ctx, newestKey(subject.Hub, subject.Owner.UID))
	if err != nil {
		return nil, err
	}
	if latest.Value != nil {
		submit.After = latest.Value.At // Another replica's clock may be ahead.
	}
	data := events.Data{
		Hub: subject.Hub, Object: &subject.Owner, Maintenance: &request.Maintenance, Detail: request.Reason,
	}
	origin.Stamp(&data)
	// The log hears first, so that nothing is done in anyone's name without a record.
	if err := s.bus.Publish(ctx, events.New(events.MaintenanceRequested, data, origin.ID, request.Digest)); err != nil {
		return nil, err
	}
	row, err := s.Tasks.Update(ctx, subject.Hub, origin.ID, submit, time.Now())
	if err != nil {
		return nil, err
	}
	return row.Value.View(), s.Resubmit(ctx, row.Value)
}

// Resubmit completes a Submit that may have been cut short, and repeats nothing.
func (s *Store) Resubmit(ctx context.Context, r *task.Record) error {
	if r.State != apiv1.Pending {
		return nil
	}
	if _, err := s.Newest(ctx, r.View()); err != nil {
		return err
	}
	return s.Tasks.Wake(ctx, r)
}

// Newest enters a request as its owner's latest, unless there is a later one, and
// returns the ID of the latest. That is then kept for as long as the log.
func (s *Store) Newest(ctx context.Context, t *apiv1.Task) (string, error) {
	row, err := s.newest.Update(ctx, newestKey(t.Hub, t.Owner.UID), func(row *bus.Row[newest]) (bool, error) {
		if row.Value == nil || t.CreatedAt.After(row.Value.At) {
			row.Value = &newest{ID: t.ID, At: t.CreatedAt}
		}
		row.TTL = s.bus.Retention
		return true, nil
	})
	if err != nil {
		return "", err
	}
	return row.Value.ID, nil
}

// Unwritten returns the state that an owner's latest request has yet to write, or "".
func (s *Store) Unwritten(ctx context.Context, hubName string, owner *hub.Object) (string, error) {
	latest, err := s.newest.Get(ctx, newestKey(hubName, string(owner.UID)))
	if err != nil || latest.Value == nil {
		return "", err
	}
	row, err := s.Tasks.Read(ctx, hubName, latest.Value.ID)
	if err != nil || row.Value == nil || row.Value.State.Ended() || row.Value.Changes > 0 {
		return "", err
	}
	return cmp.Or(row.Value.View().Request, &apiv1.Request{}).State, nil
}

// Behind returns the request that made a change of state, or nil. The mark only says
// where to look: anyone who can annotate the owner could have left it.
func Behind(ctx context.Context, tasks *task.Store, changed events.Data) (*task.Record, error) {
	id, found := ReadMark(changed.Object.Annotations).Request()
	if !found {
		return nil, nil
	}
	record, err := tasks.Get(ctx, changed.Hub, id)
	if errors.Is(err, task.ErrNotFound) || errors.Is(err, bus.ErrCorrupt) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	asked := record.View().Request
	if asked == nil || record.Owner.UID != changed.Object.UID ||
		asked.Source != changed.Maintenance.Source || asked.State != changed.Maintenance.State {
		return nil, nil
	}
	return record, nil
}
