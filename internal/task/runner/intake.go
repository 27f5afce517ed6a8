package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/task"
)

// intake opens the tasks that an event calls for.
//
// The watcher did the matching, as only it saw the whole object. A task is opened
// even for a rule that this process does not know yet, so none is lost while a
// new configuration rolls out.
func (r *runner) intake(ctx context.Context, event events.Event) error {
	data := event.Data
	cause := task.Cause{Hub: data.Hub, Owner: *data.Object}
	switch event.Type {
	case events.ObjectDeleting:
	case events.ObjectDeleted:
		cause.Gone = &inventory.Gone{Fence: data.Fence, Inferred: data.Inferred}
	case events.MaintenanceChanged:
		request, err := r.requestBehind(ctx, data)
		if err != nil {
			return err
		}
		cause.Change, cause.Request = event.ID, request
	default:
		// That includes a request: its event is only a record, so no replay repeats it.
		return nil
	}

	var causes []task.Cause
	for _, named := range data.Rules {
		if named.Worker != r.worker {
			continue
		}
		cause := cause
		cause.Rule, cause.Starts = named, true
		rule := r.rules[named.Name]
		cause.LateArrivals = rule == nil || rule.Action.LateArrivals
		causes = append(causes, cause)
		if rule != nil && rule.DryRun && !named.DryRun {
			// This worker only plans. The real task waits for one that acts.
			cause.Rule.DryRun = true
			causes = append(causes, cause)
		}
	}
	// A state that starts nothing still concerns a task that an earlier one started.
	for _, rule := range r.rules {
		_, watched := rule.Watched(data.Object.Resource)
		if cause.Change != "" && watched && rule.Action.Worker == r.worker &&
			rule.Watch.Maintenance != nil && rule.Watch.Maintenance.Source() == data.Maintenance.Source &&
			!slices.ContainsFunc(causes, func(c task.Cause) bool { return c.Rule.Name == rule.Name }) {
			cause.Rule = rule.Ref()
			causes = append(causes, cause)
		}
	}
	var failures error
	for _, cause := range causes {
		failures = errors.Join(failures, r.env.Tasks.Open(ctx, cause))
	}
	return failures
}
