package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// OtherHub implements action.Runtime.
func (r *run) OtherHub(ctx context.Context, name string) (*hub.Hub, error) {
	other, err := r.env.Clients.Get(name)
	if err == nil {
		err = r.env.Inventory.Verify(ctx, other)
	}
	// A pause of that hub covers what other hubs' rules would change on it.
	if err == nil && !r.task.DryRun {
		if err = r.env.Brakes.Refresh(ctx, other); err == nil {
			err = r.env.Brakes.Check(name, r.rule.Name)
		}
	}
	return other, err
}

// Watch implements action.Runtime.
func (r *run) Watch(interest action.Interest) { r.waker.watch(r.task.ID, interest) }

// Saved implements action.Runtime.
func (r *run) Saved() json.RawMessage { return r.task.Saved }

// Save implements action.Runtime.
func (r *run) Save(ctx context.Context, saved json.RawMessage) error {
	if slices.Equal(saved, r.task.Saved) {
		return nil
	}
	if err := r.update(ctx, func(record *task.Record) { record.Saved = saved }); err != nil {
		return fmt.Errorf("saving the task's progress: %w", err)
	}
	r.task.Saved = saved
	return nil
}
