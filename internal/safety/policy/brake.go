package policy

import (
	"fmt"
	"slices"

	"github.com/sexton-hq/sexton/internal/text"
)

// StopFacts is what is known about one rule's pause or open breaker, and about another rule.
type StopFacts struct {
	// RuleGone says that the stopped rule is not in force. Stopped are the types that it
	// watched, and Beside the rules that there were with it.
	RuleGone        bool
	Stopped, Beside []string
	// Rule is the other rule, and Watches its types.
	Rule    string
	Watches []string
}

// TakesOverStop reports whether a rule is stopped because it may be the stopped one, renamed.
func TakesOverStop(f StopFacts) bool {
	return f.RuleGone && shareAType(f.Watches, f.Stopped) && !slices.Contains(f.Beside, f.Rule)
}

// BudgetFacts is what is known about a rule's budget in its period, and about a task that asks for some.
type BudgetFacts struct {
	// Tasks and Objects are the limits. Objects is zero for none.
	Tasks, Objects           int
	SpentTasks, SpentObjects int
	BreakerOpen              bool
	// Charged says that the task, or another for its owner, is among the spent.
	Charged bool
	// Wanted is how many more objects the task would change.
	Wanted int
}

// Budget decides whether a task may go on. A hold as BreakerOpen opens the breaker, and one as
// OverBudget concerns this task alone.
func Budget(f BudgetFacts) Decision {
	switch {
	case f.Objects > 0 && f.Wanted > f.Objects:
		return decide(Hold, OverBudget, fmt.Sprintf("its plan changes %d objects, and the rule's budget is %d; "+
			"\"sexton approve\" lets this task run", f.Wanted, f.Objects))
	case f.BreakerOpen && !f.Charged:
		return decide(Hold, BreakerOpen, "")
	case !f.Charged && f.SpentTasks >= f.Tasks:
		return decide(Hold, BreakerOpen, "more than "+text.Count(f.Tasks, "task"))
	case f.Objects > 0 && f.SpentObjects+f.Wanted > f.Objects:
		return decide(Hold, BreakerOpen, "more than "+text.Count(f.Objects, "object"))
	}
	return allow
}
