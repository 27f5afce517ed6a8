// Package inspect says what Sexton would do to an object, and why one is still
// there. It changes nothing.
package inspect

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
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
	// Waves holds the changes in order. Those of one wave are made together.
	Waves [][]events.Receipt `json:"waves"`
	// Terminating lists dependents that are on their way out already, and Kept those
	// that would be left alone.
	Terminating []events.Blocker `json:"terminating,omitempty"`
	Kept        []events.Blocker `json:"kept,omitempty"`
	// State is where the task would then stand. It is empty if Error cut the plan short.
	State    task.State       `json:"state,omitempty"`
	Reason   string           `json:"reason,omitempty"`
	Message  string           `json:"message,omitempty"`
	Blockers []events.Blocker `json:"blockers,omitempty"`
	Error    string           `json:"error,omitempty"`
}

// Changes returns the changes of all waves.
func (p RulePlan) Changes() []events.Receipt { return slices.Concat(p.Waves...) }

// Planner runs rules on one hub as dry runs.
type Planner struct {
	Config  *config.Config
	Clients *hub.Set
	Hub     *hub.Hub
}

// Rules returns the rules with tasks that watch a type, each after those that it
// waits for.
func (p Planner) Rules(resource string) (ordered []*config.Rule) {
	rules := action.TaskRules(p.Config, p.Hub.Name)
	var add func(name string)
	add = func(name string) {
		rule := p.Config.Rule(name)
		if !slices.Contains(rules, rule) || slices.Contains(ordered, rule) {
			return
		}
		for _, first := range rule.After {
			add(first)
		}
		if _, watched := rule.Watched(resource); watched {
			ordered = append(ordered, rule)
		}
	}
	for _, rule := range rules {
		add(rule.Name)
	}
	return ordered
}

// Attempt returns a dry attempt of a rule that has no owner yet.
func (p Planner) Attempt(rule *config.Rule) *action.Attempt {
	return &action.Attempt{Rule: rule, Hub: p.Hub, Guard: &guard.Guard{DryRun: true}, Runtime: &rehearsal{clients: p.Clients}}
}

// Gone plans a rule's work for an owner that no longer exists. saved is what its
// task has saved, if it has one.
func (p Planner) Gone(ctx context.Context, rule *config.Rule, gone events.Object, fence time.Time, inferred bool, saved json.RawMessage) RulePlan {
	a := p.Attempt(rule)
	a.Owner, a.Fence, a.Inferred = gone, fence, inferred
	return p.run(ctx, a, saved)
}

func (p Planner) run(ctx context.Context, a *action.Attempt, saved json.RawMessage) RulePlan {
	plan := RulePlan{Rule: a.Rule.Name, DryRun: a.Rule.DryRun, After: a.Rule.After, Waves: [][]events.Receipt{}}
	// An action looks again after each wave, so its looks mark where they end.
	start, ends, seen := len(a.Guard.Plan()), map[int]bool{}, map[string]bool{}
	a.TaskID = task.ID(p.Hub.Name, a.Rule.Ref(), a.Owner.UID)
	a.Runtime = &rehearsal{clients: p.Clients, saved: saved, looked: func() { ends[len(a.Guard.Plan())-start] = true }}
	a.Observe = func(dependent *hub.Object) {
		if uid := string(dependent.UID); dependent.Terminating() && !seen[uid] {
			seen[uid], plan.Terminating = true, append(plan.Terminating, dependent.Blocker(""))
		}
	}
	outcome, err := a.Execute(ctx)
	if err != nil {
		plan.Error = text.Redact(err.Error())
	} else {
		plan.State, plan.Reason, plan.Message, plan.Blockers = task.State(outcome.Verdict), outcome.Reason, outcome.Message, outcome.Blockers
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

// rehearsal is the action.Runtime of an attempt that has no task.
type rehearsal struct {
	clients *hub.Set
	saved   json.RawMessage
	looked  func()
}

func (r *rehearsal) OtherHub(_ context.Context, name string) (*hub.Hub, error) {
	return r.clients.Get(name)
}

func (r *rehearsal) Watch(action.Interest) {
	if r.looked != nil {
		r.looked()
	}
}

func (r *rehearsal) Saved() json.RawMessage { return r.saved }

func (r *rehearsal) Save(_ context.Context, saved json.RawMessage) error {
	r.saved = saved
	return nil
}
