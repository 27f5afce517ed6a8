package runner

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// Begin implements guard.Ledger. It writes the batch into the task before any of
// it is made. That write proves that the task is still ours and not skipped, and
// it leaves the receipts behind if the process dies.
func (r *run) Begin(ctx context.Context, intended []events.Receipt) error {
	if err := r.publishIntended(ctx); err != nil {
		return err
	}
	intended = slices.Clone(intended)
	for i := range intended {
		intended[i].Unconfirmed = true
	}
	r.note(func(p *task.Progress) { p.Intended, p.Batches = intended, p.Batches+1 })
	stored, err := r.storeProgress(ctx)

	// A change to the owner itself tests all that was read of it, which says more than another read.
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
	if len(plan) == r.claimed.PlanCount && slices.Equal(plan[:len(r.claimed.Plan)], r.claimed.Plan) {
		return nil
	}
	for part := range text.Chunks(plan, events.MaxReceipts, guard.MaxBatchSize, text.Size) {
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
	event.Data.Task = &events.Task{ID: t.ID, Rule: t.Rule, DryRun: t.DryRun, OtherHubs: t.OtherHubs}
	event.Data.Receipts = receipts
	return r.publish(ctx, event)
}

// publish logs an event of the task. A full log stops the work, but not a person's skip or release.
func (r *run) publish(ctx context.Context, event events.Event) error {
	if r.claimed.SkippedBy != "" || r.claimed.Force != nil {
		return r.Bus.PublishOrDefer(ctx, event)
	}
	return r.Bus.Publish(ctx, event)
}
