package runner

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/sexton-hq/sexton/events"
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
	r.setIntended(intended)
	r.task.Batches++
	var skippedBy string
	err := r.update(ctx, func(record *task.Record) {
		record.Batches, record.Changes, record.Charged = r.task.Batches, r.task.Changes, r.task.Charged
		skippedBy = record.SkippedBy
	})
	// A change to the owner itself carries its resourceVersion, which says more.
	onlyOwner := !slices.ContainsFunc(intended, func(receipt events.Receipt) bool { return receipt.Target != r.task.Owner.Ref })
	switch {
	case err != nil:
	case skippedBy != r.task.SkippedBy:
		err = action.ErrOwnerChanged
	case !onlyOwner || r.attempt.Live == nil || intended[0].Where != r.hub.Name:
		err = r.confirmOwner(ctx)
	}
	if err != nil {
		r.setIntended(nil)
	}
	return err
}

// Commit implements guard.Ledger.
func (r *run) Commit(ctx context.Context, made []events.Receipt) error {
	r.setIntended(made)
	return r.publishIntended(ctx)
}

func (r *run) setIntended(receipts []events.Receipt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intended = receipts
}

// publishIntended moves the latest batch's receipts into the log. Until that has
// worked they stay in the task, and no further change is made.
func (r *run) publishIntended(ctx context.Context) error {
	if len(r.intended) == 0 {
		return nil
	}
	if err := r.publishReceipts(ctx, r.intended, strconv.Itoa(r.task.Batches)); err != nil {
		return err
	}
	for _, receipt := range r.intended {
		r.metrics.changes.WithLabelValues(r.hub.Name, r.rule.Name, receipt.Action, strconv.FormatBool(receipt.Forced)).Inc()
	}
	r.task.Changes += len(r.intended)
	r.setIntended(nil)
	return nil
}

// publishPlan logs a dry run's plan, when it is not the one that the task has.
func (r *run) publishPlan(ctx context.Context, plan []events.Receipt) error {
	if len(plan) == r.task.PlanCount && slices.Equal(plan[:min(len(plan), task.MaxPlan)], r.task.Plan) {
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
	event := r.task.Event(events.TaskReceipts, fact)
	event.Data.Task = &events.Task{ID: r.task.ID, Rule: r.task.Rule, DryRun: r.task.DryRun}
	event.Data.Receipts = receipts
	return r.env.Bus.Publish(ctx, event)
}
