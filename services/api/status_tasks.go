package api

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/text"
)

// tally counts the tasks of one hub.
type tally struct {
	// loaded is false while the tasks are still being read.
	loaded bool
	rules  map[string]*ruleTally
}

type ruleTally struct {
	apiv1.RuleStatus
	// unfinished counts the real tasks that have not ended, and untried those of them
	// that have been pending since before overdue.
	unfinished, untried int
	overdue             time.Time
	// open says that some task has not ended, or is stuck.
	configured, open bool
}

func (a *api) tally(hubs []string) map[string]tally {
	tallies := map[string]tally{}
	for _, name := range hubs {
		tallies[name] = tally{loaded: a.index.Loaded([]string{name}), rules: map[string]*ruleTally{}}
		for _, r := range a.state().Rules.On(name) {
			tallies[name].rules[r.Name] = &ruleTally{
				RuleStatus: apiv1.RuleStatus{Name: r.Name, DryRun: r.DryRun, Tasks: map[apiv1.State]int{}},
				overdue:    time.Now().Add(-max(r.StuckAfter.Duration, process.Silence)),
				configured: true,
			}
		}
	}
	listed := a.state().Unlisted == nil
	a.index.Each(func(t *apiv1.Task) {
		rules := tallies[t.Hub].rules
		if rules != nil && rules[t.Rule] == nil {
			removed := apiv1.RuleStatus{Name: t.Rule, Removed: listed, Tasks: map[apiv1.State]int{}}
			rules[t.Rule] = &ruleTally{RuleStatus: removed}
		}
		if rule := rules[t.Rule]; rule != nil {
			rule.count(t)
		}
	})
	for _, hub := range tallies {
		// A removed rule is shown for as long as it has a task that needs something.
		maps.DeleteFunc(hub.rules, func(_ string, r *ruleTally) bool { return !r.configured && !r.open })
	}
	return tallies
}

func (r *ruleTally) count(t *apiv1.Task) {
	r.Tasks[t.State]++
	r.open = r.open || !t.State.Ended() || t.Stuck
	if t.Stuck {
		r.Stuck++
		if r.StuckIn == nil {
			r.StuckIn = map[apiv1.State]int{}
		}
		r.StuckIn[t.State]++
	}
	if t.DryRun || t.State.Ended() {
		return
	}
	r.unfinished++
	if t.State == apiv1.Pending && t.UpdatedAt.Before(r.overdue) {
		r.untried++
	}
}

// addTo gives a hub its rules, and a fault for the tasks that nothing runs. Those never become stuck,
// since only an attempt makes them so.
func (t tally) addTo(status *apiv1.HubStatus) {
	fault := func(format string, count int, rule string) {
		status.Faults = append(status.Faults, fmt.Sprintf(format, text.Count(count, "task"), rule))
	}
	if !t.loaded {
		status.Loading = true
		status.Faults = append(status.Faults, "the api has not read the tasks yet")
	}
	for _, name := range slices.Sorted(maps.Keys(t.rules)) {
		rule := t.rules[name]
		for _, watch := range status.Watches {
			rule.Problem = cmp.Or(rule.Problem, watch.Refused[name])
		}
		status.Rules = append(status.Rules, rule.RuleStatus)
		switch {
		case rule.unfinished == 0:
		case rule.Removed:
			fault("%s cannot go on, as the rule %s is not configured any more", rule.unfinished, name)
		case rule.DryRun:
			fault("%s cannot go on, as the rule %s has become a dry run", rule.unfinished, name)
		case rule.untried > 0:
			fault("nothing has tried %s of rule %s within its stuckAfter", rule.untried, name)
		}
	}
}
