package runner

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/maintenance"
	"github.com/sexton-hq/sexton/internal/task"
)

// followWork wakes an owner's open requests when another of its tasks has run.
// They also look by themselves, so a wake that is lost only delays them.
func (r *runner) followWork(ctx context.Context, health func(error)) {
	r.env.Tasks.Follow(ctx, r.hub.Name, health, func() (func(string, bus.Row[task.Record]), func()) {
		open := map[string]sets.Set[string]{}
		return func(id string, row bus.Row[task.Record]) {
			switch t := row.Value; {
			case t == nil:
			case t.Request != nil && t.Due():
				open[t.Owner.UID] = open[t.Owner.UID].Union(sets.New(id))
			case t.Request != nil:
				if len(open[t.Owner.UID].Delete(id)) == 0 {
					delete(open, t.Owner.UID)
				}
			case t.Lease == nil:
				for request := range open[t.Owner.UID] {
					_ = r.env.Bus.Enqueue(ctx, r.hub.Name, r.worker, request)
				}
			}
		}, func() {}
	})
}

// requestBehind returns the request that made a change of state, or nil. The mark
// only says where to look: anyone who can annotate the owner could have left it.
func (r *runner) requestBehind(ctx context.Context, changed events.Data) (*task.Task, error) {
	id, found := maintenance.ReadMark(changed.Object.Annotations).Request()
	if !found {
		return nil, nil
	}
	record, err := r.env.Tasks.Get(ctx, r.hub.Name, id)
	switch {
	case errors.Is(err, task.ErrNotFound), errors.Is(err, bus.ErrCorrupt):
		return nil, nil
	case err != nil:
		return nil, err
	case record.Request == nil || record.Owner.UID != changed.Object.UID ||
		record.Request.Source != changed.Maintenance.Source || record.Request.State != changed.Maintenance.State:
		return nil, nil
	}
	return &record.Task, nil
}
