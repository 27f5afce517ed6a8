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
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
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
	Skipped map[string][]*task.Task
	// Actor names the token that opens the tasks. Without one, nothing is changed.
	Actor string
}

// Event returns what an event does for each rule that it concerns.
func (r *Replay) Event(ctx context.Context, event events.Event) (steps []apiv1.ReplayStep) {
	base := apiv1.ReplayStep{Event: event.ID, Type: event.Type, Time: event.Time, Hub: event.Data.Hub, Owner: event.Data.Object.Ref}
	rules := slices.DeleteFunc(r.Rules(base.Owner.Resource), func(rule *config.Rule) bool { return r.Rule != "" && rule.Name != r.Rule })
	switch {
	case len(rules) == 0 && r.Rule != "":
		return nil
	case len(rules) == 0:
		return append(steps, nothing(base, "no rule watches its type"))
	case event.Type == events.MaintenanceRequested:
		return append(steps, nothing(base, "a maintenance request is never repeated"))
	case event.Type != events.ObjectDeleted:
		return append(steps, nothing(base, "only its final deletion is replayed; while it exists, its present state decides"))
	}
	resource, _ := rules[0].Watched(base.Owner.Resource)
	if why, err := r.outlived(ctx, resource, base.Owner); err != nil {
		return append(steps, failed(base, err))
	} else if why != "" {
		return append(steps, nothing(base, why))
	}
	for _, rule := range rules {
		base.Rule = rule.Name
		steps = append(steps, r.deletion(ctx, base, rule, event.Data))
	}
	return steps
}

func nothing(step apiv1.ReplayStep, why string) apiv1.ReplayStep {
	step.Verdict, step.Message = apiv1.ReplayNothing, why
	return step
}

func failed(step apiv1.ReplayStep, err error) apiv1.ReplayStep {
	if errors.Is(err, task.ErrWrongState) {
		return nothing(step, task.Objection(err))
	}
	step.Verdict, step.Message = apiv1.ReplayFailed, text.Redact(err.Error())
	return step
}

// outlived says why a deleted owner may no longer act under its name, or "".
func (r *Replay) outlived(ctx context.Context, resource hub.Resource, gone events.Ref) (string, error) {
	live, err := r.Hub.Find(ctx, resource, gone.Namespace, gone.Name, false)
	if err != nil {
		return "", err
	}
	if live != nil {
		return "it has been re-created", nil
	}
	row, err := r.Inventory.Entries.Get(ctx, inventory.Key(r.Hub.Name, gone))
	if row.Value != nil && row.Value.Object.UID != gone.UID {
		return "a newer " + gone.Kind + " has had its name since", nil
	}
	return "", err
}

func (r *Replay) deletion(ctx context.Context, step apiv1.ReplayStep, rule *config.Rule, data events.Data) apiv1.ReplayStep {
	if why := r.unfit(rule, *data.Object); why != "" {
		return nothing(step, why)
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
	if earlier != nil && earlier.Worker == rule.Action.Worker {
		saved = earlier.Saved
	}
	plan := r.Gone(ctx, rule, *data.Object, data.Fence, data.Inferred, saved)
	changes := plan.Changes()
	step.Plan, step.PlanCount, step.Message = changes[:min(len(changes), task.MaxPlan)], len(changes), text.Count(len(changes), "change")
	switch {
	case plan.Error != "" && len(changes) == 0 && earlier != nil:
		// Starting it on a guess would start it again at every replay.
		return failed(step, fmt.Errorf("cannot tell whether task %s left anything; \"sexton retry\" runs it again: %s", id, plan.Error))
	case plan.Error != "":
		step.Message += " and perhaps more, as the plan is incomplete: " + plan.Error
	case plan.State == task.Held && plan.Reason != action.Fenced && plan.Reason != action.Protected:
		step.Message += ", then held: " + plan.Message
	case len(changes) == 0:
		return nothing(step, plan.Message)
	}
	if r.Actor != "" {
		cause := task.Cause{Hub: data.Hub, Rule: rule.Ref(), Owner: *data.Object, Gone: &inventory.Gone{Fence: data.Fence, Inferred: data.Inferred}}
		if _, err := r.Tasks.Revive(ctx, cause, events.OperatorReplay, r.Actor); err != nil {
			return failed(step, err)
		}
	}
	step.Verdict, step.Task = apiv1.ReplayOpens, id
	return step
}

// unfit says why a rule is not one to run for a deleted owner, or "".
func (r *Replay) unfit(rule *config.Rule, gone events.Object) string {
	if !action.Replayable(rule) {
		return "only a rule that cleans up after a deletion is replayed"
	}
	// A skip also binds a rule that has been renamed or copied since.
	for _, skipped := range r.Skipped[gone.UID] {
		if skipped.Worker == rule.Action.Worker && !skipped.DryRun {
			return fmt.Sprintf("task %s was skipped by %s", skipped.ID, skipped.SkippedBy)
		}
	}
	if !rule.Watch.Selector.Matches(gone.Labels) {
		return "the rule's selector leaves it out"
	}
	if !rule.Watch.Where.ReadsOnly("name", "namespace", "uid", "labels", "annotations", "creationTimestamp") {
		return "the rule's where reads more of the owner than an event keeps, so there is no telling whether it matched"
	}
	metadata := map[string]any{
		"name": gone.Name, "uid": gone.UID, "labels": gone.Labels, "annotations": gone.Annotations,
		"creationTimestamp": gone.CreatedAt.Format(time.RFC3339),
	}
	if gone.Namespace != "" {
		metadata["namespace"] = gone.Namespace
	}
	switch matches, err := rule.Watch.Where.Holds(expr.Owner{Hub: r.Hub.Name, Object: gone}, map[string]any{"metadata": metadata}); {
	case err != nil:
		return "there is no telling whether the rule matched: " + err.Error()
	case !matches:
		return "the rule's where leaves it out"
	}
	return ""
}
