package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/action"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/inventory"
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/task"
)

// look makes one attempt on what is true now. The task only says whom to look at.
func (r *run) look(ctx context.Context) (action.Outcome, error) {
	t := &r.task
	a := &action.Attempt{
		TaskID: t.ID, Rule: r.rule, Hub: r.hub, Owner: t.Owner, Runtime: r,
		Origin: t.Origin, Approved: t.ApprovedHold, Unprotected: t.ApprovedProtected, Guard: r.env.Guard(r.hub, r.rule),
	}
	a.Guard.Ledger = r
	r.attempt, r.plan = a, nil
	if t.DryRun && !r.rule.DryRun {
		return action.Skip("DryRunEnded", "the rule is no longer a dry run"), nil
	}
	resource, _ := r.rule.Watched(t.Owner.Resource)
	r.Watch(action.Interest{Hub: t.Hub, Resource: resource, Selection: hub.Selection{Namespace: t.Owner.Namespace, Name: t.Owner.Name}})

	if err := r.env.Brakes.Refresh(ctx, r.hub); err != nil {
		return action.Outcome{}, err
	}
	live, entry, err := r.readOwner(ctx)
	r.ownerReadAt = time.Now()
	switch {
	case err != nil:
		return a.Conclude(ctx, action.Outcome{}, err)
	case superseded(t, live, entry):
		return action.Skip(action.Superseded, "the name has passed to a newer "+t.Owner.Kind), nil
	case live != nil:
		t.Owner, t.Gone, t.Deleting = owner.Snapshot(live), nil, live.Terminating()
		a.Owner, a.Live = t.Owner, live
	}
	// A skip lasts as long as what was skipped. It must not swallow a later deletion.
	r.skipSpent = t.SkippedBy != "" && t.Request == nil && live != nil && !live.Terminating() && !owner.Triggered(r.rule, live)
	if t.SkippedBy != "" {
		return a.Conclude(ctx, action.Skip("SkippedByOperator", "skipped by "+t.SkippedBy+", with the work undone"), nil)
	}
	if t.Request != nil {
		outcome, err := r.serveRequest(ctx)
		r.plan = a.Guard.Plan()
		return a.Conclude(ctx, outcome, err)
	}
	if live == nil {
		if outcome, known := r.learnDeletion(entry); !known {
			return outcome, nil
		}
		if rebound, err := r.fromFormerCluster(ctx, entry); err != nil || rebound {
			return action.Skip("HubRebound", "the owner was on the cluster that this hub stood for before"), err
		}
		a.Owner, a.Fence, a.Inferred = t.Owner, t.Gone.Fence, t.Gone.Inferred
		if t.ApprovedFence.After(a.Fence) {
			a.Fence = t.ApprovedFence
		}
	}
	if blockers, err := r.unfinishedBefore(ctx, live, entry); err != nil || len(blockers) > 0 {
		return action.Wait("After", "waiting for "+action.Describe(blockers), blockers...).Within(time.Minute), err
	}
	outcome, err := r.executeWithRelease(ctx, a)
	if err == nil && outcome.Reason == action.Fenced {
		// Newer objects may mean that the name got a new owner after it was read.
		err = r.confirmOwner(ctx)
	}
	if r.plan = a.Guard.Plan(); err == nil && outcome.Verdict == action.Held && !t.DryRun {
		r.plan = r.planHeld(ctx, outcome)
	}
	return outcome, err
}

// readOwner returns the object that has the owner's name now. If there is none,
// it returns the latest that is known to have had it, which may be nil too.
func (r *run) readOwner(ctx context.Context) (*hub.Object, *inventory.Entry, error) {
	ref := r.task.Owner.Ref
	resource, _ := r.rule.Watched(ref.Resource)
	var live *hub.Object
	kind, err := r.hub.Resolve(ctx, resource)
	if err == nil {
		live, err = kind.Get(ctx, ref.Namespace, ref.Name)
	}
	if err != nil && !hub.IsAbsent(err) {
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
	if entry := row.Value; live == nil && entry != nil && entry.Object.UID != ref.UID && r.task.Gate == nil &&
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
