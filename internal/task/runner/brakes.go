package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
)

// Admit implements guard.Ledger. It applies the brakes to a batch of changes.
func (r *run) Admit(ctx context.Context, batch []events.Receipt, destructive bool) error {
	if err := r.checkPauses(ctx, batch); err != nil {
		return err
	}
	decision, charge := policy.Batch(r.batchFacts(len(batch), destructive))
	if !decision.Allows() {
		return &guard.HeldError{Reason: decision.Reason, Message: decision.Message}
	}
	if !charge {
		return r.passOnApproval(ctx, destructive)
	}
	err := r.charge(ctx, batch)
	// Closing the breaker lets new tasks through. Those that it caught need approval.
	if held, ok := errors.AsType[*guard.HeldError](err); ok {
		r.note(func(p *task.Progress) { p.Gate = &policy.Gate{Reason: held.Reason, Message: held.Message} })
	}
	return err
}

// passOnApproval enters the owner of an approved request in the budget, so that the same breaker
// does not ask for a second approval of the work which the state starts.
func (r *run) passOnApproval(ctx context.Context, destructive bool) error {
	parent := r.rule.Parent
	if parent == nil || parent.Budget.None || !destructive || r.approval().By == "" {
		return nil
	}
	return r.Brakes.Charge(ctx, r.hub.Name, parent, brake.Cost{OwnerUID: r.seen.Owner.UID, UnderWay: true})
}

// checkPauses reads the brakes of the owner's hub, and of any other on which the batch is made.
func (r *run) checkPauses(ctx context.Context, batch []events.Receipt) error {
	for _, name := range append([]string{r.hub.Name}, r.rule.OtherHubs(r.hub.Name)...) {
		there := func(change events.Receipt) bool { return change.Where == name }
		if name != r.hub.Name && !slices.ContainsFunc(batch, there) {
			continue
		}
		client, err := r.Manager.Clients.Get(name)
		if err == nil {
			err = r.Brakes.Refresh(ctx, client)
		}
		if err := cmp.Or(err, r.current.Guard.Paused(name)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) charged() bool { return r.claimed.Charged || r.progress.Charged }

func (r *run) batchFacts(size int, destructive bool) policy.BatchFacts {
	covered := r.progress.Changes+size <= max(r.claimed.ChargedUpTo, r.progress.ChargedUpTo)
	return policy.BatchFacts{
		Destructive: destructive, Skipped: r.facts.SkippedBy != "", Approval: r.approval(),
		Charged: r.charged() && (r.rule.Budget.Objects == 0 || covered), Gate: cmp.Or(r.progress.Gate, r.claimed.Gate),
		RuleDeleted: r.rule.Deleted(),
	}
}

// charge spends budget for the task, and for the objects of all that it now plans. A request
// spends that of the rule which it was implied from.
func (r *run) charge(ctx context.Context, batch []events.Receipt) error {
	payer := cmp.Or(r.rule.Parent, r.rule)
	removed, err := r.typeRemoved(ctx)
	if err != nil {
		return err
	}
	if removed && !r.charged() {
		return r.Brakes.Trip(ctx, r.hub.Name, payer.Name, "the CRD of "+r.seen.Owner.Resource+" was deleted")
	}

	cost, plan := brake.Cost{OwnerUID: r.seen.Owner.UID, UnderWay: r.charged()}, batch
	if r.rule.Parent != nil && payer.Budget.Objects > 0 {
		cost.Objects = 1 // A request changes its owner, and nothing else.
	}
	if r.rule.Budget.Objects > 0 {
		plan, err = r.plan(ctx, r.approval())
		if err != nil {
			return fmt.Errorf("counting the objects for the budget: %w", err)
		}
		objects := sets.New[events.Ref]()
		for _, change := range slices.Concat(batch, plan) {
			objects.Insert(change.Target)
		}
		cost.Objects = objects.Delete(r.seen.Owner.Ref).Len()
		if r.rule.Expires() {
			cost.Objects = 1 // The owner is all that it deletes.
		}
	}
	if err := r.Brakes.Charge(ctx, r.hub.Name, payer, cost); err != nil {
		return err
	}
	r.note(func(p *task.Progress) { p.Charged, p.ChargedUpTo = true, p.Changes+max(len(plan), len(batch)) })
	return nil
}

// typeRemoved reports whether the owner is going, or went, with its CRD. Deleting
// a CRD deletes every object of it, which is seldom meant as a cleanup of them all.
func (r *run) typeRemoved(ctx context.Context) (bool, error) {
	resource, created := r.resource(), r.seen.Owner.CreatedAt
	// A CRD terminates before its objects do, so any read since the owner's deletion shows it.
	crd, err := r.hub.DefinitionSince(ctx, r.causedBy(), resource)
	if err != nil {
		return false, err
	}
	if crd != nil {
		reinstalled := r.current.Live == nil && !created.IsZero() && crd.CreationTimestamp.After(created)
		return crd.Terminating() || reinstalled, nil
	}
	// A type that is built in has no CRD either, but it is still served.
	r.hub.Forget(resource)
	_, err = r.hub.Resolve(ctx, resource)
	if hub.IsAbsent(err) {
		return true, nil
	}
	return false, err
}
