package policy

import (
	"fmt"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/text"
)

// The reasons of a task whose predecessor ended without doing its work.
const (
	PredecessorDeclined = "PredecessorDeclined"
	PredecessorSkipped  = "PredecessorSkipped"
)

// Predecessor is what is known about a rule in another's "after", for one owner.
type Predecessor struct {
	Rule, TaskID string
	// Due says that the rule matches the owner, which calls for its work.
	Due bool
	// SameTrigger says that what started the follower also starts this rule.
	SameTrigger bool
	// HasTask says that it has a task for the owner, and Unfinished that this will run again.
	HasTask, Unfinished bool
	// Delayed says that its task waits for a delay, its own or an earlier rule's.
	Delayed bool
	// MissedDeletion says that its task has yet to hear of a deletion that triggers it.
	MissedDeletion bool
	// SkippedAs is the reason of a task that is skipped, and SkippedBy names the person who did it.
	SkippedAs, SkippedBy string
	// WasSkipped says that the follower has been held for a person's skip. That still
	// counts when the skipped task has expired.
	WasSkipped bool
}

func (p Predecessor) pending() bool { return p.Unfinished || p.Due && (!p.HasTask || p.MissedDeletion) }

// declined reports whether the rule applied to the owner, and chose to leave it alone.
func (p Predecessor) declined() bool {
	// A person's skip without a name on it has been spent, on an earlier maintenance.
	// A follower hears for itself that the owner's dependents are to stay, and its metrics still go.
	notItsChoice := []string{"", NotMatched, NotTriggered, SkippedByOperator, CascadeOrphan, Moved}
	return p.SameTrigger && !slices.Contains(notItsChoice, p.SkippedAs)
}

// after decides whether the rules that come first let a follower run. Declining is not
// finishing: what waited for a backup must not go ahead without one.
func after(predecessors []Predecessor, approval Approval) Decision {
	var pending []events.Blocker
	var names []string
	for _, p := range predecessors {
		if p.pending() {
			blocker := events.Blocker{Ref: events.Ref{Kind: "Rule", Name: p.Rule}, Detail: "task " + p.TaskID}
			pending = append(pending, blocker)
			names = append(names, blocker.String())
		}
	}
	if len(pending) > 0 {
		overdue := slices.ContainsFunc(predecessors, func(p Predecessor) bool { return p.pending() && !p.Delayed })
		return Decision{
			Verdict: Wait, Reason: After, Message: "waiting for " + text.List(names, 3), Blockers: pending, Patient: !overdue,
		}
	}
	if i := slices.IndexFunc(predecessors, Predecessor.declined); i >= 0 {
		p := predecessors[i]
		return decide(Skip, PredecessorDeclined,
			fmt.Sprintf("rule %s, which comes first, left the owner alone (%s, in task %s)",
				p.Rule, p.SkippedAs, p.TaskID))
	}
	for _, p := range predecessors {
		skipped := p.SkippedBy != "" || p.WasSkipped && !p.HasTask
		if p.SameTrigger && skipped && !approval.After {
			return decide(Hold, PredecessorSkipped, fmt.Sprintf("rule %s comes first, and its task %s was skipped; "+
				"approve this task to run it all the same, or skip it too", p.Rule, p.TaskID))
		}
	}
	return allow
}
