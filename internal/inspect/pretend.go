package inspect

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Plan is what every rule would do for one owner.
type Plan struct {
	Hub   string     `json:"hub"`
	Owner events.Ref `json:"owner"`
	// Maintenance is the state that the owner is taken to enter. Empty is its deletion.
	Maintenance string     `json:"maintenance,omitempty"`
	Rules       []RulePlan `json:"rules"`
}

// Pretend plans what would follow if a whole, live object entered a maintenance
// state now, or with "" if it were deleted.
func (p Planner) Pretend(ctx context.Context, live *hub.Object, state string) Plan {
	plan := Plan{Hub: p.Hub.Name, Owner: live.Ref(), Maintenance: state, Rules: []RulePlan{}}
	guards := map[string]*guard.Guard{}
	for _, r := range p.RulesFor(plan.Owner.Resource) {
		a := p.Attempt(r)
		// What an earlier rule has planned away is gone for one that waits for it.
		for _, first := range r.After {
			if guards[first] != nil {
				a.Guard = guards[first]
			}
		}
		guards[r.Name] = a.Guard
		plan.Rules = append(plan.Rules, p.pretend(ctx, r, a, live, state))
	}
	return plan
}

func (p Planner) pretend(
	ctx context.Context, r *rule.Rule, a *action.Attempt, live *hub.Object, state string,
) RulePlan {
	without := RulePlan{Rule: r.Name, DryRun: r.DryRun, Waves: [][]events.Receipt{}}
	skipped := func(reason, message string) RulePlan {
		without.State, without.Reason, without.Message = apiv1.Skipped, reason, message
		return without
	}
	switch {
	case r.Expires():
		return p.foresee(ctx, r, a, live)
	case r.Trigger.Fires(state == "", state):
	case state == "":
		return skipped(policy.NotTriggered, "a deletion does not start this rule")
	default:
		return skipped(policy.NotTriggered, fmt.Sprintf("the state %q does not start this rule", state))
	}
	pretended, matches, err := p.after(r, live, state)
	switch {
	case err != nil:
		without.Error = err.Error()
		return without
	case !matches:
		return skipped(policy.NotMatched, leftOut)
	}
	a.Live, a.Owner = pretended, r.Describe(pretended)
	return p.run(ctx, r, a, nil)
}

// foresee plans what a rule that expires its owners would do at an object's date.
func (p Planner) foresee(ctx context.Context, r *rule.Rule, a *action.Attempt, live *hub.Object) RulePlan {
	a.Live, a.Owner, a.Foresees = live, r.Describe(live), true
	plan := p.run(ctx, r, a, nil)
	switch matches, _ := r.Matches(live); { // The plan has the error.
	case matches && r.Triggered(live):
		plan.ExpiresAt = r.Expiry(live).At
	case matches && !live.Terminating():
		plan.Message = "nothing gives this object a date, so it does not expire"
	case !matches && plan.Error == "":
		plan.Reason, plan.Message = policy.NotMatched, leftOut
	}
	return plan
}

const leftOut = "the rule's selector or where leaves this object out"

// after returns a copy of the object as a task would find it after the change.
func (p Planner) after(r *rule.Rule, live *hub.Object, state string) (_ *hub.Object, matches bool, err error) {
	changed := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(live.Content)}
	if state != "" {
		if err := setState(changed, r.Watch.Maintenance, state); err != nil {
			return nil, false, err
		}
	}
	object, err := live.Type.Wrap(changed)
	if err != nil {
		return nil, false, err
	}
	matches, err = r.Matches(object)
	if err != nil || !matches || live.Terminating() {
		return object, matches, err
	}
	if r.Finalizer != "" && !r.DryRun && !live.HasFinalizer(r.Finalizer) {
		changed.SetFinalizers(append(changed.GetFinalizers(), r.Finalizer)) // As the watcher would have.
	}
	if state == "" {
		changed.SetDeletionTimestamp(&metav1.Time{Time: p.Hub.Now()})
	}
	object, err = live.Type.Wrap(changed)
	return object, true, err
}

// setState is the reverse of rule.Maintenance.Read.
func setState(object *unstructured.Unstructured, at *rule.Maintenance, state string) error {
	switch {
	case at.Label != "":
		return unstructured.SetNestedField(object.Object, state, "metadata", "labels", at.Label)
	case at.Annotation != "":
		return unstructured.SetNestedField(object.Object, state, "metadata", "annotations", at.Annotation)
	case at.Condition != "":
		// The first condition of a type is the one that is read.
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		entered := map[string]any{"type": at.Condition, "status": state}
		return unstructured.SetNestedSlice(object.Object, append([]any{entered}, conditions...), "status", "conditions")
	case state == strconv.FormatBool(true):
		return unstructured.SetNestedField(object.Object, true, strings.Split(at.Field, ".")...)
	}
	return unstructured.SetNestedField(object.Object, state, strings.Split(at.Field, ".")...)
}
