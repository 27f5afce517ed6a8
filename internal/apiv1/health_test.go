package apiv1

import (
	"slices"
	"testing"
)

func TestAHubIsOKOnlyWithoutAnyProblem(t *testing.T) {
	tasks := func(state State) []RuleStatus { return []RuleStatus{{Name: "r", Tasks: map[State]int{state: 2}}} }
	pause := Brakes{Pauses: map[string]Stop{EveryRule: {}}}
	for _, c := range []struct {
		hub      HubStatus
		config   []ConfigProblem
		health   string
		problems []string
	}{
		{hub: HubStatus{Rules: tasks(Waiting), Warnings: []string{"w"}, MissingGrants: []string{"g"}}, health: "ok"},
		{hub: HubStatus{Rules: tasks(Retrying)}, health: "ok"},
		{hub: HubStatus{Rules: []RuleStatus{{DryRun: true, Stuck: 1}}}, health: "ok"},
		{hub: HubStatus{Brakes: pause}, health: "paused", problems: []string{"every rule is paused"}},
		{
			hub:    HubStatus{Brakes: Brakes{Breakers: map[string]Stop{"r": {}}}, Rules: tasks(Held)},
			health: "breaker", problems: []string{"the breaker of rule r is open", "2 held tasks"},
		},
		{hub: HubStatus{Rules: tasks(Dead)}, health: "dead", problems: []string{"2 dead tasks"}},
		{hub: HubStatus{Rules: []RuleStatus{{Stuck: 1}}}, health: "stuck", problems: []string{"1 stuck task"}},
		{
			hub:    HubStatus{Rules: []RuleStatus{{Name: "r", Problem: "no fit"}}},
			health: "failing", problems: []string{"rule r is refused: no fit"},
		},
		{
			hub:    HubStatus{Problem: "down", Faults: []string{"100% full"}, Brakes: pause},
			health: "away", problems: []string{"the hub is not being watched: down", "100% full", "every rule is paused"},
		},
		{
			config: []ConfigProblem{{Process: "api", Error: "a"}, {Process: "api", Error: "b"}},
			health: "stale", problems: []string{"sexton api does not run on its configuration file as it is now"},
		},
	} {
		status := Status{Hubs: []HubStatus{c.hub}, Config: c.config}
		status.Judge()
		got := status.Hubs[0]
		if got.Health != c.health || got.OK != (c.problems == nil) || !slices.Equal(got.Problems, c.problems) {
			t.Errorf("got %s (%t) %q, want %s %q", got.Health, got.OK, got.Problems, c.health, c.problems)
		}
	}
}
