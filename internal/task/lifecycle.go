package task

import (
	"context"
	"fmt"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/inventory"
)

// DropAll deletes every task of a hub, and counts them. Their queued messages go
// when a worker finds no record behind them.
func (s *Store) DropAll(ctx context.Context, hub string) (int, error) {
	return inventory.Drop(ctx, s.table, events.EncodeToken(hub)+".>")
}

// RunsUnder reports whether a rule, which may be nil, is still the task's.
func (t *Task) RunsUnder(rule *config.Rule) bool {
	if rule == nil || rule.Action.Worker != t.Worker || !rule.AppliesTo(t.Hub) {
		return false
	}
	_, watched := rule.Watched(t.Owner.Resource)
	return watched
}

// SkipRemoved is Skip for a task that runs under no rule any more. No worker
// would carry a skip out, so the task ends here, and its finalizer stays until
// "sexton uninstall" takes it off.
func (s *Store) SkipRemoved(ctx context.Context, hub, id, actor string) (*Task, error) {
	return s.steer(ctx, hub, id, actor, events.OperatorSkip, "its rule was removed", func(r *Record) error {
		if r.State.Ended() {
			return fmt.Errorf("%w: task %s is %s already", ErrWrongState, id, r.State)
		}
		r.SkippedBy, r.Handled, r.Interests = actor, r.Reopened+1, nil
		r.Status = Status{
			State: Skipped, Reason: "SkippedByOperator", Blockers: []events.Blocker{}, Attempts: r.Attempts, Changes: r.Changes,
			Message: fmt.Sprintf("skipped by %s; \"sexton uninstall --rule %s\" takes the removed rule's finalizer off", actor, r.Rule),
		}
		return nil
	})
}
