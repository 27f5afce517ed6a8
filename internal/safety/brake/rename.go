package brake

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// describe notes, in each stop of a rule that is in force, what a renamed copy of it would look like.
func describe(stops map[string]Stop, rules rule.Set) {
	for name, stop := range stops {
		if r := rules.Get(name); r != nil {
			stop.Resources, stop.Beside = resourcesOf(r), rules.Written().Names()
			stops[name] = stop
		}
	}
}

func resourcesOf(r *rule.Rule) (names []string) {
	for _, resource := range r.Watch.Resources {
		names = append(names, resource.String())
	}
	return names
}

// stopOf returns a rule's own stop, or else one that it takes over from a rule that is gone.
func stopOf(stops map[string]Stop, r *rule.Rule, inForce rule.Set) (Stop, bool) {
	if stop, found := stops[r.Name]; found || r.Parent != nil {
		return stop, found
	}
	for _, name := range slices.Sorted(maps.Keys(stops)) {
		stop := stops[name]
		if takesOver(r, name, stop, inForce) {
			why := fmt.Sprintf("it may be the removed rule %s under a new name", name)
			stop.Reason = strings.TrimSuffix(why+": "+stop.Reason, ": ")
			return stop, true
		}
	}
	return Stop{}, false
}

// takesOver reports whether a rule is stopped by the stop of another.
func takesOver(r *rule.Rule, stopped string, stop Stop, inForce rule.Set) bool {
	return r.Parent == nil && policy.TakesOverStop(policy.StopFacts{
		RuleGone: inForce.Get(stopped) == nil, Stopped: stop.Resources, Beside: stop.Beside,
		Rule: r.Name, Watches: resourcesOf(r),
	})
}

// exempt keeps a rule that a person has resumed from taking over any stop.
func exempt(stops map[string]Stop, ruleName string) {
	for name, stop := range stops {
		if len(stop.Resources) > 0 && !slices.Contains(stop.Beside, ruleName) {
			stop.Beside = append(slices.Clone(stop.Beside), ruleName)
			stops[name] = stop
		}
	}
}
