package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/task"
)

// unfinishedBefore returns the tasks that must end before this one may act.
func (r *run) unfinishedBefore(ctx context.Context, live *hub.Object, entry *inventory.Entry) (blockers []events.Blocker, err error) {
	if r.task.DryRun || live != nil && !owner.Triggered(r.rule, live) {
		return nil, nil
	}
	for _, name := range r.rule.After {
		first := r.rules[name]
		if first == nil {
			continue
		}
		if _, watched := first.Watched(r.task.Owner.Resource); !watched {
			continue
		}
		expected := first.Trigger.Delete && entry != nil && slices.Contains(entry.Rules, name)
		if live != nil {
			if expected, err = owner.Matches(first, live); err != nil {
				return nil, err
			}
			expected = expected && owner.Triggered(first, live)
		}
		id := task.ID(r.hub.Name, first.Ref(), r.task.Owner.UID)
		other, err := r.env.Tasks.Get(ctx, r.hub.Name, id)
		if err != nil && !errors.Is(err, task.ErrNotFound) {
			return nil, err
		}
		// A task that ended for a maintenance has yet to hear of the deletion.
		behind := other == nil || r.task.Deleting && first.Trigger.Delete && !other.Deleting
		if expected && behind || other != nil && (other.Due() || !other.State.Ended()) {
			blockers = append(blockers, events.Blocker{Ref: events.Ref{Kind: "Rule", Name: name}, Detail: "task " + id})
		}
	}
	return blockers, nil
}

// wakeFollowers wakes the tasks that come after this one. They also look by
// themselves, so a wake that is lost only delays them.
func (r *run) wakeFollowers(ctx context.Context) {
	for _, rule := range r.rules {
		if slices.Contains(rule.After, r.rule.Name) {
			_ = r.env.Bus.Enqueue(ctx, r.hub.Name, rule.Action.Worker, task.ID(r.hub.Name, rule.Ref(), r.task.Owner.UID))
		}
	}
}
