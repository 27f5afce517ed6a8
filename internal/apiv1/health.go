package apiv1

import (
	"maps"
	"slices"

	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// Judge sets each hub's OK, Health and Problems from the other fields.
func (s *Status) Judge() {
	var stale []string
	for _, problem := range s.Config {
		stale = append(stale, problem.Process)
	}
	slices.Sort(stale)
	stale = slices.Compact(stale)
	for i := range s.Hubs {
		hub := &s.Hubs[i]
		facts := policy.HealthFacts{
			Away: hub.Problem, Faults: slices.Clone(hub.Faults), Stale: stale,
			Paused: stopped(hub.Brakes.Pauses), Breakers: stopped(hub.Brakes.Breakers),
		}
		for _, rule := range hub.Rules {
			if rule.Problem != "" {
				facts.Faults = append(facts.Faults, "rule "+rule.Name+" is refused: "+rule.Problem)
			}
			if !rule.DryRun {
				facts.Dead += rule.Tasks[Dead]
				facts.Held += rule.Tasks[Held]
				facts.Stuck += rule.Stuck
			}
		}
		hub.Health, hub.Problems = policy.Health(facts)
		hub.OK = hub.Health == policy.HealthOK
	}
}

func stopped(stops map[string]Stop) (what []string) {
	for _, rule := range slices.Sorted(maps.Keys(stops)) {
		if rule == EveryRule {
			what = append(what, "every rule")
		} else {
			what = append(what, "rule "+rule)
		}
	}
	return what
}
