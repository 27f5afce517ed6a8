package runner

import (
	"context"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// executeWithRelease is Execute, and then what "sexton release" asked for: one
// finalizer off the blockers. They come from this attempt's own lists, so they
// have passed every rule that a dependent must.
func (r *run) executeWithRelease(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	request := r.task.Release
	if request == nil {
		return r.executeBehindGate(ctx, a)
	}
	terminating := map[string]*hub.Object{}
	a.Observe = func(dependent *hub.Object) {
		if dependent.Terminating() {
			terminating[string(dependent.UID)] = dependent
		}
	}
	outcome, err := r.executeBehindGate(ctx, a)
	if err != nil || outcome.Verdict == action.Held {
		return outcome, err
	}
	// A person is shown only the first blockers of a large wave. The request covers
	// the rest of that wave, and no later one.
	var changes []guard.Change
	if slices.ContainsFunc(outcome.Blockers, func(b events.Blocker) bool { return slices.Contains(request.Shown, b.UID) }) {
		for _, blocker := range outcome.Blockers {
			object := terminating[blocker.UID]
			if object != nil && object.HasFinalizer(request.Finalizer) && (request.More || slices.Contains(request.Shown, blocker.UID)) {
				change := guard.ForceFinalizer(object, request.Finalizer)
				change.Destructive = false // A person asked for it, so no budget applies.
				changes = append(changes, change)
			}
		}
	}
	if len(changes) == 0 {
		r.task.Release = nil
		return outcome, nil
	}
	if _, err := a.Guard.Apply(ctx, changes...); err != nil {
		return a.Conclude(ctx, action.Outcome{}, err)
	}
	return action.Outcome{}, action.ErrOwnerChanged
}
