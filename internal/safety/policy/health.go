package policy

import (
	"fmt"

	"github.com/sexton-hq/sexton/internal/text"
)

// The words for how a hub stands, from the worst to the best.
const (
	HealthAway    = "away"
	HealthFailing = "failing"
	HealthBreaker = "breaker"
	HealthPaused  = "paused"
	HealthDead    = "dead"
	HealthStuck   = "stuck"
	HealthHeld    = "held"
	HealthStale   = "stale"
	HealthOK      = "ok"
)

// HealthFacts is what is known of the work on one hub.
type HealthFacts struct {
	// Away is why the hub is not being watched, and Faults say what else does not work.
	Away   string
	Faults []string
	// Paused and Breakers say what is stopped, such as "rule ocm".
	Paused, Breakers []string
	// Dead, Stuck and Held count real tasks.
	Dead, Stuck, Held int
	// Stale names the processes that do not run on their configuration as it is now.
	Stale []string
}

// Health returns the word for a hub's worst problem, and a line for each. It is HealthOK
// only if there is none.
func Health(f HealthFacts) (word string, problems []string) {
	word, problems = HealthOK, []string{}
	add := func(kind, format string, subjects ...string) {
		for _, subject := range subjects {
			if len(problems) == 0 {
				word = kind
			}
			problems = append(problems, fmt.Sprintf(format, subject))
		}
	}
	tasks := func(kind string, count int) {
		if count > 0 {
			add(kind, "%s", text.Count(count, kind+" task"))
		}
	}
	if f.Away != "" {
		add(HealthAway, "the hub is not being watched: %s", f.Away)
	}
	add(HealthFailing, "%s", f.Faults...)
	add(HealthBreaker, "the breaker of %s is open", f.Breakers...)
	add(HealthPaused, "%s is paused", f.Paused...)
	tasks(HealthDead, f.Dead)
	tasks(HealthStuck, f.Stuck)
	tasks(HealthHeld, f.Held)
	add(HealthStale, "sexton %s does not run on its configuration file as it is now", f.Stale...)
	return word, problems
}
