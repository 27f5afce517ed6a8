// Package replay takes past events through today's rules. Only a deletion can
// start anything: a live owner's tasks follow its present state by themselves.
package replay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

// Replay replays the events of one hub, whose identity has been verified.
type Replay struct {
	inspect.Planner
	Tasks     *task.Store
	Inventory *inventory.Inventory
	// Rule, if set, is the only one to try.
	Rule string
	// Skipped holds the hub's tasks that a person has skipped, by their owner's UID.
	Skipped map[string][]*apiv1.Task
	// Allowed returns why the caller may not run a rule, or nil.
	Allowed func(rule string) error
	// Actor names the token or person that opens the tasks. Without one, nothing is changed.
	Actor string
	// Reason is why they are opened.
	Reason string
}

// Event returns what an event does for each rule that it concerns.
func (r *Replay) Event(ctx context.Context, event events.Event) (steps []apiv1.ReplayStep) {
	base := apiv1.ReplayStep{
		Event: event.ID, Type: event.Type, Time: event.Time, Hub: event.Data.Hub, Owner: event.Data.Object.Ref,
	}
	rules := slices.DeleteFunc(r.RulesFor(base.Owner.Resource), func(rule *rule.Rule) bool {
		return r.Rule != "" && rule.Name != r.Rule
	})
	switch {
	case len(rules) == 0 && r.Rule != "":
		return nil
	case len(rules) == 0:
		return append(steps, nothing(base, "no rule watches its type"))
	case event.Type == events.MaintenanceRequested:
		return append(steps, nothing(base, "a maintenance request is never repeated"))
	case event.Type != events.ObjectDeleted:
		const why = "only its final deletion is replayed; while it exists, its present state decides"
		return append(steps, nothing(base, why))
	}
	resource, _ := rules[0].Watched(base.Owner.Resource)
	holder, err := r.Inventory.HolderOf(ctx, r.Hub, resource, base.Owner)
	switch {
	case err != nil:
		return append(steps, failed(base, err))
	case holder.Live != nil:
		return append(steps, nothing(base, "it has been re-created"))
	case holder.Supersedes(base.Owner.UID):
		return append(steps, nothing(base, "a newer "+base.Owner.Kind+" has had its name since"))
	}
	var last *policy.LastLive
	if holder.Entry != nil {
		last = holder.Entry.LastLive
	}
	for _, rule := range rules {
		base.Rule = rule.Name
		steps = append(steps, r.deletion(ctx, base, rule, event.Data, last))
	}
	return steps
}

func nothing(step apiv1.ReplayStep, why string) apiv1.ReplayStep {
	step.Verdict, step.Message = apiv1.ReplayNothing, why
	return step
}

func failed(step apiv1.ReplayStep, err error) apiv1.ReplayStep {
	if errors.Is(err, apiv1.ErrWrongState) {
		return nothing(step, apiv1.Objection(err))
	}
	step.Verdict, step.Message = apiv1.ReplayFailed, text.Redact(err.Error())
	return step
}

func (r *Replay) deletion(
	ctx context.Context, step apiv1.ReplayStep, rule *rule.Rule, data events.Data, last *policy.LastLive,
) apiv1.ReplayStep {
	if err := r.Allowed(rule.Name); err != nil {
		return nothing(step, err.Error())
	}
	if decision := policy.Replay(r.facts(rule, *data.Object, last)); !decision.Allows() {
		return nothing(step, decision.Message)
	}
	if err := rule.MissingField(*data.Object); err != nil {
		return nothing(step, err.Error())
	}
	id := task.ID(data.Hub, rule.Ref(), data.Object.UID)
	earlier, err := r.Tasks.Get(ctx, data.Hub, id)
	if err == nil || errors.Is(err, task.ErrNotFound) {
		err = earlier.Revivable()
	}
	if err != nil {
		return failed(step, err)
	}
	var saved json.RawMessage
	if earlier != nil && earlier.Worker == rule.Worker {
		saved = earlier.Saved
	}
	plan := r.Gone(ctx, rule, *data.Object, data.Fence, data.Inferred, saved)
	changes := plan.Changes()
	step.Plan, step.PlanCount = changes[:min(len(changes), task.MaxPlan)], len(changes)
	step.Message = text.Count(len(changes), "change")
	switch {
	case plan.Error != "" && len(changes) == 0 && earlier != nil:
		// Starting it on a guess would start it again at every replay.
		return failed(step, fmt.Errorf("cannot tell whether task %s left anything; "+
			"\"sexton retry\" runs it again: %s", id, plan.Error))
	case plan.Error != "":
		step.Message += " and perhaps more, as the plan is incomplete: " + plan.Error
	case plan.State == apiv1.Held && plan.Reason != policy.Fenced && plan.Reason != policy.Protected:
		step.Message += ", then held: " + plan.Message
	case len(changes) == 0:
		return nothing(step, plan.Message)
	}
	if r.Actor != "" {
		revive := task.Revive{
			Subject: task.Subject{Hub: data.Hub, Rule: rule.Ref(), Owner: *data.Object},
			Actor:   r.Actor, Reason: r.Reason, Type: events.OperatorReplay,
			Gone: inventory.Gone{Fence: data.Fence, Inferred: data.Inferred},
		}
		if _, err := r.Tasks.Steer(ctx, data.Hub, id, revive); err != nil {
			return failed(step, err)
		}
	}
	step.Verdict, step.Task = apiv1.ReplayOpens, id
	return step
}

// unkept reports whether the rule's watch reads a label or an annotation that the event may have left out.
func unkept(r *rule.Rule, gone events.Object) bool {
	reads := r.Watch.Reads()
	if gone.LongAnnotations && !gone.Trimmed {
		gone.Trimmed = true
		reads = slices.DeleteFunc(reads, func(part hub.Part) bool { return len(part.Path) < 2 || part.Path[1] != "annotations" })
	}
	return rule.Unkept(gone, reads) != ""
}

// facts returns what an event and the skipped tasks say about a rule and a deleted owner.
func (r *Replay) facts(rule *rule.Rule, gone events.Object, last *policy.LastLive) policy.ReplayFacts {
	where := rule.Watch.Where
	facts := policy.ReplayFacts{
		Replayable: rule.Replayable(), Selected: rule.SelectsGone(last, gone.Labels),
		ReadsLostFields: !where.ReadsOnly("name", "namespace", "uid", "labels", "annotations", "creationTimestamp") ||
			unkept(rule, gone),
	}
	for _, skipped := range r.Skipped[gone.UID] {
		if skipped.Worker == rule.Worker && !skipped.DryRun {
			facts.SkippedTask, facts.SkippedBy = skipped.ID, skipped.SkippedBy
			break
		}
	}
	metadata := map[string]any{
		"name": gone.Name, "uid": gone.UID, "labels": gone.Labels, "annotations": gone.Annotations,
		"creationTimestamp": gone.CreatedAt.Format(time.RFC3339),
	}
	if gone.Namespace != "" {
		metadata["namespace"] = gone.Namespace
	}
	owner := expr.Owner{Hub: r.Hub.Name, Object: gone}
	facts.Satisfied, facts.Unknown = where.Holds(owner, map[string]any{"metadata": metadata}, r.Hub.Now())
	return facts
}
