package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

// ownerPatience is how long the list of what a skip leaves waits for the hub to show the owner.
const ownerPatience = 3 * time.Second

func (a *api) getTask(r *request) (*apiv1.Task, error) {
	record, err := a.findTask(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	t, situation := record.View(), a.situationOf(r.Context(), record)
	t.Undo, t.Left = a.undoOf(r.Context(), record), record.Left
	t.Followers, t.Finalizer, t.Actions = situation.Followers, situation.Finalizer, t.ActionsIn(situation)
	steering := r.caller
	if asAdmin, err := r.caller.as(admin); err == nil && asAdmin.sees(t.Hub) {
		steering = asAdmin
	}
	if err := a.mayCause(steering, t.Hub, t.Rule, t.OtherHubs); err != nil {
		t.Refusal, t.Actions = err.Error(), onlySkip(t.Actions)
	}
	return a.shownTask(r.caller, t), nil
}

// ruleSituation returns the part of a task's situation that the rules in force decide.
func (a *api) ruleSituation(t *apiv1.Task) (s apiv1.Situation) {
	r := a.state().Rules.Get(t.Rule)
	covered := r.Covers(t.Hub, t.Worker, t.Owner.Resource)
	s.RuleIsDryRun = covered && r.DryRun && !t.DryRun
	// A dry run that has been deleted will never run a real task again.
	s.RuleRemoved = !covered || r.Deleted() && s.RuleIsDryRun
	return s
}

// situationOf never fails, as a task must stay readable and steerable whatever else is not.
func (a *api) situationOf(ctx context.Context, t *task.Record) apiv1.Situation {
	s, rules := a.ruleSituation(t.View()), a.state().Rules
	if !t.DryRun {
		s.Followers = rules.On(t.Hub).Watching(t.Owner.Resource).Following(t.Rule).Names()
	}
	own := rules.On(t.Hub).Get(t.Rule)
	if own != nil && !own.DryRun {
		s.Finalizer = own.Finalizer
	}
	breakerOpen := false
	for _, hubName := range append([]string{t.Hub}, own.OtherHubs(t.Hub)...) {
		state, err := a.Brakes.Read(ctx, hubName)
		brakes := state.View(hubName, rules)
		if _, all := brakes.Pauses[apiv1.EveryRule]; all || stopsRule(brakes.Pauses, own) {
			s.PausedOn = append(s.PausedOn, hubName)
		}
		if hubName == t.Hub {
			s.BrakesUnknown, breakerOpen = err != nil, stopsRule(brakes.Breakers, own)
		}
	}
	s.Unpaused = unpausedTypes(own, t.Hub, s.PausedOn)
	approved := own != nil && t.Approval.Under(own.WorkDigest).By != ""
	s.NeedsApproval = !approved && !t.DryRun && (t.Gate != nil || breakerOpen && !t.Charged)
	if t.Gone != nil {
		row, _ := a.Inventory.Entries.Get(ctx, inventory.Key(t.Hub, t.Owner.Ref)) // An attempt checks for itself.
		// A read that trails may show the owner's predecessor.
		s.Superseded = row.Value != nil && row.Value.Object.UID != t.Owner.UID &&
			(slices.Contains(row.Value.Earlier, t.Owner.UID) || row.Value.Object.CreatedAt.After(t.Owner.CreatedAt))
	}
	return s
}

// unpausedTypes returns the types that a rule, which may be nil, uses on none of the paused hubs.
func unpausedTypes(r *rule.Rule, hubName string, pausedOn []string) []string {
	if r == nil {
		return nil
	}
	used, paused := sets.New[string](), sets.New[string]()
	for _, use := range r.Action.Uses {
		used.Insert(use.Resource.String())
		if slices.Contains(pausedOn, cmp.Or(use.Hub, hubName)) {
			paused.Insert(use.Resource.String())
		}
	}
	return sets.List(used.Difference(paused))
}

// stopsRule reports whether one of the stops is a rule's, or that of the rule which implies it.
func stopsRule(stops map[string]apiv1.Stop, r *rule.Rule) bool {
	for ; r != nil; r = r.Parent {
		if _, stopped := stops[r.Name]; stopped {
			return true
		}
	}
	return false
}

func (a *api) getRemains(r *request) (*apiv1.Remains, error) {
	record, err := a.findTask(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if err := record.View().Skippable(); err != nil {
		return nil, err
	}
	if len(a.unseen(r.caller, record.Hub, record.Rule, record.OtherHubs)) > 0 {
		return hiddenRemains(), nil
	}
	return a.remainsOf(r.Context(), record), nil
}

// hiddenRemains stands for a list that may name objects on a hub which is not the caller's.
func hiddenRemains() *apiv1.Remains {
	return &apiv1.Remains{Items: []events.Blocker{}, Incomplete: hiddenMessage}
}

// remainsOf lists what a skip would leave. If it cannot look, it goes by the task and says so.
func (a *api) remainsOf(ctx context.Context, t *task.Record) *apiv1.Remains {
	r := a.state().Rules.Get(t.Rule)
	if !r.Covers(t.Hub, t.Worker, t.Owner.Resource) || t.DryRun || t.Request != nil {
		return t.KnownRemains(task.UnlistedWithoutRule)
	}
	if !r.Replayable() { // The api's role covers no other plans.
		return t.KnownRemains("only the worker can plan this rule, and it makes the list when it carries the skip out")
	}
	planner, err := a.planner(t.Hub)
	var holder inventory.Holder
	if err == nil {
		reading, cancel := context.WithTimeout(ctx, ownerPatience)
		defer cancel()
		resource, _ := r.Watched(t.Owner.Resource)
		holder, err = a.Inventory.HolderOf(reading, planner.Hub, resource, t.Owner.Ref)
	}
	switch {
	case err != nil:
		return t.KnownRemains("hub " + t.Hub + " cannot be read, and a skip is carried out only once it can: " +
			text.Redact(err.Error()))
	case holder.Supersedes(t.Owner.UID):
		return t.Remaining(nil, "") // What is there belongs to the newer owner.
	}
	return planner.Remains(ctx, r, t, holder.Live)
}
