package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
)

// A rule may have targets on other hubs than its owners'. A token then sees, and may cause, only
// what happens on its own hubs.

const hiddenMessage = "the details concern a hub that you may not use"

// unseen returns the hubs that a rule's task reaches and the caller may not use. recorded are
// those that it has reached, which still count when the rule has changed.
func (a *api) unseen(who caller, hubName, ruleName string, recorded []string) []string {
	if len(who.hubs) == 0 {
		return nil
	}
	rules := a.state().Rules
	r := rules.Get(ruleName)
	reached := slices.Concat(recorded, r.OtherHubs(hubName))
	if r != nil && r.Parent != nil { // A request starts, and reports on, the work of its state.
		for _, work := range rules.On(hubName) {
			watched := func(resource hub.Resource) bool { return work.Watches(resource.String()) }
			if slices.ContainsFunc(r.Watch.Resources, watched) && len(work.Trigger.Maintenance) > 0 {
				reached = append(reached, work.OtherHubs(hubName)...)
			}
		}
	}
	return slices.DeleteFunc(reached, who.sees)
}

// mayCause refuses a caller who would set off changes on a hub that is not theirs.
func (a *api) mayCause(who caller, hubName, ruleName string, recorded []string) error {
	unseen := a.unseen(who, hubName, ruleName, recorded)
	if len(unseen) == 0 {
		return nil
	}
	if held, found := who.grants.on(unseen[0]); found {
		return apiv1.Errorf(http.StatusForbidden, "rule %s also changes hub %s, where %s has the role %s, and this needs %s",
			ruleName, unseen[0], who, held, who.role)
	}
	return apiv1.Errorf(http.StatusForbidden, "rule %s also changes a hub that %s may not use", ruleName, who)
}

// onlySkip returns the actions that are left to a caller whom mayCause refuses.
func onlySkip(actions []apiv1.Action) []apiv1.Action {
	return slices.DeleteFunc(slices.Clone(actions), func(a apiv1.Action) bool { return a.Verb != apiv1.VerbSkip })
}

// onlySeen returns the hubs that the caller may use.
func onlySeen(who caller, hubNames []string) []string {
	return slices.DeleteFunc(slices.Clone(hubNames), func(name string) bool { return !who.sees(name) })
}

// shownTask returns a task without what it says of hubs that the caller may not use.
func (a *api) shownTask(who caller, t *apiv1.Task) *apiv1.Task {
	unseen := a.unseen(who, t.Hub, t.Rule, t.OtherHubs)
	if len(unseen) == 0 {
		return t
	}
	shown := *t
	shown.Message, shown.Warning, shown.LastError = hiddenMessage, "", ""
	shown.Blockers, shown.Kept, shown.Holders = []events.Blocker{}, nil, nil
	shown.Hidden, shown.Actions, shown.OtherHubs = true, onlySkip(t.Actions), onlySeen(who, t.OtherHubs)
	shown.Commands = slices.Clone(t.Commands)
	for i := range shown.Commands {
		shown.Commands[i].Finalizer = ""
	}
	if t.Left != nil {
		shown.Left = hiddenRemains()
	}
	shown.Plan = madeOn(t.Plan, func(where string) bool { return !slices.Contains(unseen, where) })
	return &shown
}

// shownEvent returns what the caller may see of an event, if anything. hubName, if set, is the
// only hub of interest. Of another hub's task, that is the receipts for changes made here.
func (a *api) shownEvent(who caller, hubName string, event events.Event) (_ events.Event, visible bool) {
	data := &event.Data
	wanted := func(name string) bool { return who.sees(name) && cmp.Or(hubName, name) == name }
	if data.Task == nil {
		return event, wanted(data.Hub)
	}
	t, recorded := *data.Task, data.Task.OtherHubs
	data.Task, t.OtherHubs = &t, onlySeen(who, recorded)
	if !wanted(data.Hub) {
		reached := slices.Concat(recorded, a.state().Rules.Get(t.Rule).OtherHubs(data.Hub))
		here := func(where string) bool { return wanted(where) && slices.Contains(reached, where) }
		data.Receipts = madeOn(data.Receipts, here)
		if !who.sees(data.Hub) && data.Object != nil {
			data.Object = &events.Object{Ref: events.Ref{Resource: data.Object.Resource, Kind: data.Object.Kind}}
		}
		return event, len(data.Receipts) > 0
	}
	if unseen := a.unseen(who, data.Hub, t.Rule, recorded); len(unseen) > 0 {
		data.Receipts = madeOn(data.Receipts, func(where string) bool { return !slices.Contains(unseen, where) })
		if t.Message != "" {
			t.Message, t.Blockers = hiddenMessage, nil
		}
	}
	return event, event.Type != events.TaskReceipts || len(data.Receipts) > 0
}

// madeOn returns the receipts whose place passes.
func madeOn(receipts []events.Receipt, pass func(where string) bool) []events.Receipt {
	return slices.DeleteFunc(slices.Clone(receipts), func(r events.Receipt) bool { return !pass(r.Where) })
}

// hubFilter returns the hub by which the log can be narrowed for one hub's events: none, if other
// hubs' rules make changes there.
func (a *api) hubFilter(hubName string) string {
	reachesIn := func(r *rule.Rule) bool { return slices.Contains(r.OtherHubs(""), hubName) }
	if slices.ContainsFunc(a.state().Rules, reachesIn) {
		return ""
	}
	return hubName
}

// onlyHub is hubFilter for a page of the log, which looks only so far and must not spend that on other
// hubs. It also knows the caller who has one hub, and the rules that reached in before they were changed.
func (a *api) onlyHub(who caller, hubName string) string {
	if hubName == "" && len(who.hubs) == 1 {
		hubName = who.hubs[0]
	}
	if a.hubFilter(hubName) == "" {
		return ""
	}
	reachedIn := false
	a.index.Each(func(t *apiv1.Task) { reachedIn = reachedIn || slices.Contains(t.OtherHubs, hubName) })
	if reachedIn {
		return ""
	}
	return hubName
}

// rightsOf returns a text that differs between callers who may be shown different things. Every replica gives the same.
func rightsOf(who caller) string {
	return fmt.Sprintf("%q %s %q", who.name, who.role, slices.Sorted(slices.Values(who.hubs)))
}
