package runner

import (
	"context"
	"errors"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/task"
)

// openTasks opens the tasks that an event calls for.
//
// The watcher did the matching, as only it saw the whole object. A task is opened
// even for a rule that this process does not know yet, so none is lost while a
// new configuration rolls out.
func (r *runner) openTasks(ctx context.Context, event events.Event) (failures error) {
	data := event.Data
	cause := task.Cause{Subject: task.Subject{Hub: data.Hub, Owner: *data.Object}}
	switch event.Type {
	case events.ObjectDeleting:
	case events.ObjectDeleted:
		cause.Gone = &inventory.Gone{Fence: data.Fence, Inferred: data.Inferred}
	case events.MaintenanceChanged:
		request, err := r.Origin(ctx, r.tasks, data)
		if err != nil {
			return err
		}
		cause.Change = event.ID
		if request != nil {
			cause.Origin, cause.OriginEnded = request.Origin, request.State.Ended()
		}
	default:
		// That includes a request: its event is only a record, so no replay repeats it.
		return nil
	}
	open := func(named events.Rule, starts, lateArrivals bool) {
		cause.Rule, cause.Starts, cause.LateArrivals = named, starts, lateArrivals
		failures = errors.Join(failures, r.tasks.Open(ctx, cause))
	}

	// Tasks that may need no further attempt come last, since finding that out takes a moment.
	var ended []func()
	handledAt := time.Now()

	rules, started := r.Manager.Current().Rules.On(r.hub.Name).WithTasks(), map[string]bool{}
	for _, named := range data.Rules {
		if named.Worker != r.worker {
			continue
		}
		known := rules.Get(named.Name)
		lateArrivals := known == nil || known.Action.LateArrivals
		started[named.Name] = true
		if known != nil && !known.DryRun && cause.Gone != nil {
			if e := r.endings.take(task.ID(data.Hub, named, data.Object.UID)); e != nil {
				ended = append(ended, func() {
					cause.NothingLeftAfter = nil
					if e.nothingArrived(ctx, known, *data.Object, handledAt) {
						cause.NothingLeftAfter = &e.handled
					}
					open(named, true, lateArrivals)
				})
				continue
			}
		}
		open(named, true, lateArrivals)
		if known != nil && known.DryRun && !named.DryRun {
			// This worker only plans. The real task waits for one that acts.
			named.DryRun = true
			open(named, true, lateArrivals)
		}
	}
	// A state or a deletion that starts nothing still concerns a task that an earlier state started.
	for _, other := range rules.Watching(data.Object.Resource) {
		sameSource := cause.Change != "" && other.Watch.Maintenance.Source() == data.Maintenance.Source
		if other.Worker == r.worker && !started[other.Name] && (sameSource || cause.Gone != nil) {
			cause.Expires = other.Expires()
			open(other.Ref(), false, false)
		}
	}
	cause.Expires = false
	for _, check := range ended {
		bus.FreeSlot(ctx)
		check()
	}
	return failures
}
