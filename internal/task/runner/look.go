package runner

import (
	"context"
	"time"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/task/action"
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
	return r.work(ctx, entry)
}

// work runs the rule's action, once the fence is known and the rules before it have ended.
func (r *run) work(ctx context.Context, entry *inventory.Entry) (action.Outcome, error) {
	t, a := &r.task, r.attempt
	if a.Live == nil {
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
	if blockers, err := r.unfinishedBefore(ctx, a.Live, entry); err != nil || len(blockers) > 0 {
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
