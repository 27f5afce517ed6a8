package policy

import "time"

// Approval is what a person has allowed a task that was held. It is stored in the task.
type Approval struct {
	// By names the token that approved. No gate or budget applies from then on.
	By string `json:"approvedBy,omitempty"`
	// Hold says that it was for a hold of the action's own.
	Hold bool `json:"approvedHold,omitempty"`
	// Protected says that it was for a gone owner's protect label.
	Protected bool `json:"approvedProtected,omitempty"`
	// After says that it was for another rule's task that a person had skipped.
	After bool `json:"approvedAfter,omitempty"`
	// SystemNamespace says that it was for objects in one, and WhilePaused for an owner that went while paused.
	SystemNamespace bool `json:"approvedSystemNamespace,omitempty"`
	WhilePaused     bool `json:"approvedWhilePaused,omitempty"`
	// NoSnapshot says that it was for going on without copies.
	NoSnapshot bool `json:"approvedNoSnapshot,omitempty"`
	// RuleDeleted says that it was for finishing the work of a CleanupRule that has been deleted.
	RuleDeleted bool `json:"approvedRuleDeleted,omitempty"`
	// Fence moves the task's fence up to the newest object that the person was shown.
	Fence time.Time `json:"approvedFence,omitzero"`
	// RuleDigest stands for the rule's selection and action as the person saw them. An
	// approval that an earlier release stored has none, and covers any.
	RuleDigest string `json:"approvedRule,omitempty"`
}

// Under returns what is left of the approval under a rule with this digest: all or nothing.
func (a Approval) Under(ruleDigest string) Approval {
	if a.RuleDigest != "" && a.RuleDigest != ruleDigest {
		return Approval{}
	}
	return a
}

// Grant returns the approval widened to a hold with this reason, and to no other.
// newestFenced is when the newest object behind the fence was created.
func (a Approval) Grant(by, reason string, newestFenced time.Time) Approval {
	a.By = by
	switch reason {
	case Paused, BreakerOpen, OverBudget, Rebuilt:
	case SystemNamespace:
		a.SystemNamespace = true
	case DeletedWhilePaused:
		a.WhilePaused = true
	case PredecessorSkipped, SkippedBefore:
		a.After = true
	case RuleDeleted:
		a.RuleDeleted = true
	case NoSnapshot:
		a.NoSnapshot = true
	case Fenced:
		a.Fence = newestFenced
	case Protected:
		a.Hold, a.Protected = true, true
	default:
		a.Hold = true
	}
	return a
}

// Gate is a hold that lasts until its task is approved. It is stored in the task.
type Gate struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// IsBudgets reports whether a budget has set the gate, which may be nil.
func (g *Gate) IsBudgets() bool {
	return g != nil && (g.Reason == BreakerOpen || g.Reason == OverBudget)
}

// BatchFacts is what is known about a task's next changes.
type BatchFacts struct {
	Destructive bool
	// Skipped says that a person has skipped the task, so it only lets its owner go.
	Skipped bool
	// Charged says that the task has spent enough budget for them already.
	Charged bool
	// RuleDeleted says that the task's CleanupRule is terminating.
	RuleDeleted bool
	Gate        *Gate
	Approval    Approval
}

// Batch decides whether a task's gate lets changes through, and whether they must be
// charged to the rule's budget first. A budget's gate stops only destructive ones.
func Batch(f BatchFacts) (_ Decision, charge bool) {
	switch {
	case f.RuleDeleted && !f.Skipped && !f.Approval.RuleDeleted:
		message := "its rule was deleted; approve this task to finish its work, or skip it"
		if f.Gate != nil && f.Approval.By == "" { // One approval opens that too.
			message += ". It was held already: " + f.Gate.Message
		}
		return decide(Hold, RuleDeleted, message), false
	case f.Skipped || f.Approval.By != "":
		return allow, false
	case f.Gate != nil && (f.Destructive || !f.Gate.IsBudgets()):
		return decide(Hold, f.Gate.Reason, f.Gate.Message), false
	}
	return allow, f.Destructive && !f.Charged
}
