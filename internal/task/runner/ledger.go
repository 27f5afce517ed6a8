package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Begin implements guard.Ledger. It writes the batch into the task before any of
// it is made. That write proves that the task is still ours and not skipped, and
// it leaves the receipts behind if the process dies.
func (r *run) Begin(ctx context.Context, intended []events.Receipt, destructive bool) error {
	if err := r.admit(ctx, destructive); err != nil {
		return err
	}
	if err := r.publishIntended(ctx); err != nil {
		return err
	}
	intended = slices.Clone(intended)
	for i := range intended {
		intended[i].Unconfirmed = true
	}
	r.note(func(p *task.Progress) { p.Intended, p.Batches = intended, p.Batches+1 })
	stored, err := r.storeProgress(ctx)

	// A change to the owner itself carries its resourceVersion, which says more than a read.
	onlyOwner := r.current.Live != nil && !slices.ContainsFunc(intended, func(receipt events.Receipt) bool {
		return receipt.Target != r.seen.Owner.Ref || receipt.Where != r.hub.Name
	})
	switch {
	case err != nil:
	case stored.SkippedBy != r.facts.SkippedBy:
		err = action.ErrOwnerChanged
	case !onlyOwner:
		err = r.confirmOwner(ctx)
	}
	if err != nil {
		r.note(func(p *task.Progress) { p.Intended = nil })
	}
	return err
}

// Commit implements guard.Ledger.
func (r *run) Commit(ctx context.Context, made []events.Receipt) error {
	r.note(func(p *task.Progress) { p.Intended = made })
	return r.publishIntended(ctx)
}

func (r *run) batchFacts(destructive bool) policy.BatchFacts {
	return policy.BatchFacts{
		Destructive: destructive, Skipped: r.facts.SkippedBy != "", Approval: r.approval(),
		Charged: r.claimed.Charged || r.progress.Charged, Gate: cmp.Or(r.progress.Gate, r.claimed.Gate),
	}
}

// admit applies the brakes to a batch of changes.
func (r *run) admit(ctx context.Context, destructive bool) error {
	if err := r.Brakes.Refresh(ctx, r.hub); err != nil {
		return err
	}
	if err := r.current.Guard.Paused(); err != nil {
		return err
	}
	decision, charge := policy.Batch(r.batchFacts(destructive))
	if !decision.Allows() {
		return &guard.HeldError{Reason: decision.Reason, Message: decision.Message}
	}
	if !charge {
		return nil
	}
	removed, err := r.typeRemoved(ctx)
	if err != nil {
		return err
	}
	if removed {
		err = r.Brakes.Trip(ctx, r.hub.Name, r.rule.Name, "the CRD of "+r.seen.Owner.Resource+" was deleted")
	} else {
		err = r.Brakes.Charge(ctx, r.hub.Name, r.rule, r.claimed.ID)
	}
	r.note(func(p *task.Progress) {
		p.Charged = err == nil
		// Closing the breaker lets new tasks through. Those that it caught need approval.
		if held, ok := errors.AsType[*guard.HeldError](err); ok {
			p.Gate = &policy.Gate{Reason: held.Reason, Message: held.Message}
		}
	})
	return err
}

// typeRemoved reports whether the owner is going, or went, with its CRD. Deleting
// a CRD deletes every object of it, which is seldom meant as a cleanup of them all.
func (r *run) typeRemoved(ctx context.Context) (bool, error) {
	resource, created := r.resource(), r.seen.Owner.CreatedAt
	// A CRD terminates before its objects do, so any read since the owner's shows it.
	crd, err := r.hub.DefinitionSince(ctx, r.ownerReadAt, resource)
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

// publishIntended moves the latest batch's receipts into the log. Until that has
// worked they stay in the task, and no further change is made.
func (r *run) publishIntended(ctx context.Context) error {
	receipts := r.progress.Intended
	if len(receipts) == 0 {
		return nil
	}
	if err := r.publishReceipts(ctx, receipts, strconv.Itoa(r.progress.Batches)); err != nil {
		return err
	}
	for _, receipt := range receipts {
		forced := strconv.FormatBool(receipt.Forced)
		r.metrics.changes.WithLabelValues(r.hub.Name, r.rule.Name, receipt.Action, forced).Inc()
	}
	r.note(func(p *task.Progress) { p.Intended, p.Changes = nil, p.Changes+len(receipts) })
	return nil
}

// publishPlan logs a dry run's plan, when it is not the one that the task has.
func (r *run) publishPlan(ctx context.Context, plan []events.Receipt) error {
	if len(plan) == r.claimed.PlanCount && slices.Equal(plan[:min(len(plan), task.MaxPlan)], r.claimed.Plan) {
		return nil
	}
	for part := range slices.Chunk(plan, events.MaxReceipts) {
		encoded, err := json.Marshal(part)
		if err == nil {
			err = r.publishReceipts(ctx, part, fmt.Sprintf("%x", sha256.Sum256(encoded)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) publishReceipts(ctx context.Context, receipts []events.Receipt, fact string) error {
	t := r.claimed
	event := t.Event(events.TaskReceipts, fact)
	event.Data.Task, event.Data.Receipts = &events.Task{ID: t.ID, Rule: t.Rule, DryRun: t.DryRun}, receipts
	return r.Bus.Publish(ctx, event)
}
