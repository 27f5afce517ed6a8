package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// readOwner returns the object that has the owner's name now. If there is none,
// it returns the latest that is known to have had it, which may be nil too.
func (r *run) readOwner(ctx context.Context) (*hub.Object, *inventory.Entry, error) {
	ref := r.task.Owner.Ref
	resource, _ := r.rule.Watched(ref.Resource)
	live, err := r.hub.Find(ctx, resource, ref.Namespace, ref.Name, true)
	if err != nil {
		return nil, nil, err
	}
	if live != nil && string(live.UID) == ref.UID {
		return live, nil, nil
	}
	// On another cluster, every owner would look gone or replaced.
	if err := r.env.Inventory.Verify(ctx, r.hub); err != nil {
		return nil, nil, err
	}
	row, err := r.env.Inventory.Entries.Get(ctx, inventory.Key(r.hub.Name, ref))
	// On a cluster, a read from a trailing replica may show the owner's predecessor.
	if entry := row.Value; live == nil && entry != nil && entry.Object.UID != ref.UID && !r.task.FromScan() &&
		!slices.Contains(entry.Earlier, ref.UID) && entry.Object.CreatedAt.Before(r.task.Owner.CreatedAt) {
		return nil, nil, fmt.Errorf("the inventory still shows an earlier %s", ref)
	}
	return live, row.Value, err
}

func superseded(t *task.Record, live *hub.Object, entry *inventory.Entry) bool {
	if live != nil {
		return string(live.UID) != t.Owner.UID
	}
	return entry != nil && entry.Object.UID != t.Owner.UID
}

// learnDeletion finds the fence of an owner that is gone. Only the watcher knows
// it, along with the owner's last state.
func (r *run) learnDeletion(entry *inventory.Entry) (outcome action.Outcome, known bool) {
	switch t := &r.task; {
	case t.Gone != nil:
	case entry == nil:
		// The inventory has forgotten it. The owner still existed at this fence.
		t.Gone = &inventory.Gone{Fence: t.Owner.CreatedAt, Inferred: true}
		if !t.Owner.DeletingAt.IsZero() && t.Owner.DeletingAt.Before(t.CreatedAt) {
			t.Gone.Fence = t.Owner.DeletingAt
		}
	case entry.Gone == nil:
		return action.Wait("AwaitingWatcher", "the owner is gone; waiting for the watcher to record when").Within(15 * time.Second), false
	case !slices.Contains(entry.Rules, t.Rule):
		return action.Skip(action.NotMatched, "the owner no longer matched the rule when it was deleted"), false
	default:
		t.Owner, t.Gone, t.Deleting = entry.Object, entry.Gone, true
	}
	return action.Outcome{}, true
}

// fromFormerCluster reports whether a gone owner dates from before a rebind. The
// inventory was dropped then, but the log still has that cluster's events.
func (r *run) fromFormerCluster(ctx context.Context, entry *inventory.Entry) (bool, error) {
	if entry != nil {
		return false, nil
	}
	rebound, err := r.env.Inventory.ReboundAt(ctx, r.hub.Name)
	return r.task.Gone.Fence.Before(rebound.Truncate(time.Second)), err
}

// confirmOwner checks, after the dependents were listed and just before they are
// changed, that the attempt's view of the owner still holds.
func (r *run) confirmOwner(ctx context.Context) error {
	if r.attempt.Live != nil {
		_, err := r.attempt.Reconfirm(ctx)
		return err
	}
	live, entry, err := r.readOwner(ctx)
	if err == nil && (live != nil || superseded(&r.task, live, entry)) {
		return action.ErrOwnerChanged
	}
	return err
}
