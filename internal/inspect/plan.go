// Package inspect says what Sexton would do to an object, and why one is still
// there. It changes nothing.
package inspect

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// RulePlan is what one rule would do for one owner.
type RulePlan struct {
	Rule string `json:"rule"`
	// DryRun says that the rule is configured to record this plan and no more.
	DryRun bool     `json:"dryRun,omitempty"`
	After  []string `json:"after,omitempty"`
	// Delay is how long the rule waits first. ExpiresAt is set for a rule that deletes the owner itself: its
	// plan is for that date, and not for a deletion.
	Delay     string    `json:"delay,omitempty"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Waves holds the changes in order. Those of one wave are made together.
	Waves [][]events.Receipt `json:"waves"`
	// Terminating lists dependents that are on their way out already, and Kept those
	// that would be left alone.
	Terminating []events.Blocker `json:"terminating,omitempty"`
	Kept        []events.Blocker `json:"kept,omitempty"`
	// State is where the task would then stand. It is empty if Error cut the plan short.
	State    apiv1.State      `json:"state,omitempty"`
	Reason   string           `json:"reason,omitempty"`
	Message  string           `json:"message,omitempty"`
	Blockers []events.Blocker `json:"blockers,omitempty"`
	Error    string           `json:"error,omitempty"`
}

// Changes returns the changes of all waves.
func (p RulePlan) Changes() []events.Receipt { return slices.Concat(p.Waves...) }

// Planner runs rules on one hub as dry runs.
type Planner struct {
	manager.Spec
	Clients *hub.Set
	Hub     *hub.Hub
}

// RulesFor returns the rules with tasks that watch a type, each after those that it
// waits for.
func (p Planner) RulesFor(resource string) (ordered rule.Set) {
	rules := p.Rules.On(p.Hub.Name).WithTasks()
	var add func(name string)
	add = func(name string) {
		r := rules.Get(name)
		if r == nil || slices.Contains(ordered, r) {
			return
		}
		for _, first := range r.After {
			add(first)
		}
		ordered = append(ordered, r)
	}
	for _, r := range rules {
		add(r.Name)
	}
	return ordered.Watching(resource)
}

// Attempt returns a dry attempt of a rule that has no owner yet.
func (p Planner) Attempt(r *rule.Rule) *action.Attempt {
	return &action.Attempt{Rule: r.ForAttempt(), Hub: p.Hub, Guard: &guard.Guard{DryRun: true}, Runtime: p.scratch()}
}

func (p Planner) scratch() *action.Scratch {
	hubs := func(_ context.Context, name string) (*hub.Hub, error) { return p.Clients.Get(name) }
	return &action.Scratch{Hubs: hubs, Watched: func(action.Interest) {}}
}

// Gone plans a rule's work for an owner that no longer exists. saved is what its
// task has saved, if it has one.
func (p Planner) Gone(
	ctx context.Context, r *rule.Rule, gone events.Object, fence time.Time, inferred bool, saved json.RawMessage,
) RulePlan {
	a := p.Attempt(r)
	a.Owner, a.Fence, a.Inferred = gone, fence, inferred
	return p.run(ctx, r, a, saved)
}

func (p Planner) run(ctx context.Context, r *rule.Rule, a *action.Attempt, saved json.RawMessage) RulePlan {
	plan := RulePlan{Rule: r.Name, DryRun: r.DryRun, After: r.After, Waves: [][]events.Receipt{}}
	if r.Delay.Duration > 0 {
		plan.Delay = r.Delay.Days()
	}
	// An action lists again after each wave, so its lists mark where they end.
	start, ends, seen := len(a.Guard.Plan()), map[int]bool{}, map[string]bool{}
	scratch := p.scratch()
	scratch.Memory = saved
	scratch.Watched = func(action.Interest) { ends[len(a.Guard.Plan())-start] = true }
	a.Task = &apiv1.Task{ID: task.ID(p.Hub.Name, r.Ref(), a.Owner.UID)}
	a.Runtime = scratch
	a.Observe = func(dependent *hub.Object) {
		if uid := string(dependent.UID); dependent.Terminating() && !seen[uid] {
			seen[uid] = true
			plan.Terminating = append(plan.Terminating, dependent.Blocker(""))
		}
	}
	facts := r.Facts(a, nil)
	outcome, err := a.Plan(ctx, facts)
	if outcome.Reason == policy.RuleRefused {
		err = facts.Refused
	}
	if err != nil {
		plan.Error = text.Redact(err.Error())
	} else {
		plan.State, plan.Reason, plan.Message = outcome.State, outcome.Reason, outcome.Message
		plan.Blockers = outcome.Blockers
	}
	changes := a.Guard.Plan()[start:]
	for i, change := range changes {
		if i == 0 || ends[i] || change.Action != changes[i-1].Action || change.Target.Kind != changes[i-1].Target.Kind {
			plan.Waves = append(plan.Waves, nil)
		}
		plan.Waves[len(plan.Waves)-1] = append(plan.Waves[len(plan.Waves)-1], change)
	}
	plan.Kept = a.Kept()
	return plan
}
