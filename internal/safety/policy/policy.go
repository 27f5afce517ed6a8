// Package policy decides whether an owner's work may run and whether an object may
// be touched. Its functions take facts and return a decision: they read nothing,
// change nothing and know no clock. Workers, the watcher, plans and scans all ask
// here, so that none of them can forget a safety rule.
package policy

import (
	"time"

	"github.com/sexton-hq/sexton/events"
)

// Verdict is the kind of a Decision.
type Verdict string

// The verdicts.
const (
	// Allow lets the work or the change go ahead.
	Allow Verdict = "allow"
	// Keep leaves an object alone. It is reported, and blocks nothing.
	Keep Verdict = "keep"
	// Hold stops the work until a person acts.
	Hold Verdict = "hold"
	// Skip ends work that does not apply.
	Skip Verdict = "skip"
	// Wait puts the work off until something else has happened.
	Wait Verdict = "wait"
	// Withdraw has an action take back what it did for a trigger that has ended.
	Withdraw Verdict = "withdraw"
	// Fail says that a fact could not be established. An error never counts as absence.
	Fail Verdict = "fail"
)

// The reasons that tasks show, and that other code acts on.
const (
	// NotMatched and NotTriggered last only until the owner calls for the work again.
	NotMatched        = "NotMatched"
	NotTriggered      = "NotTriggered"
	Superseded        = "Superseded"
	SkippedByOperator = "SkippedByOperator"
	AwaitingWatcher   = "AwaitingWatcher"
	After             = "After"
	RuleRefused       = "RuleRefused"
	Fenced            = "Fenced"
	Protected         = "Protected"
	Paused            = "Paused"
	BreakerOpen       = "BreakerOpen"
	Orphaned          = "Orphaned"
	RuleDeleted       = "RuleDeleted"
	// CascadeOrphan and Moved say that the owner's deletion was not meant to take anything along.
	CascadeOrphan   = "CascadeOrphan"
	Moved           = "Moved"
	SystemNamespace = "SystemNamespace"
	SkippedBefore   = "SkippedBefore"
	OverBudget      = "OverBudget"
	ClusterPaused   = "ClusterPaused"
)

// Decision is a verdict with its grounds.
type Decision struct {
	Verdict Verdict
	// Reason is one CamelCase word for programs, and Message a sentence for people.
	Reason, Message string
	// Blockers is what a Wait or a Hold is for, and Err is why the verdict is Fail.
	Blockers []events.Blocker
	Err      error
	// Until is the date at which a Wait ends, if it has one. Patient marks another that is meant to last.
	Until   time.Time
	Patient bool
}

// Allows reports whether the verdict is Allow.
func (d Decision) Allows() bool { return d.Verdict == Allow }

var allow = Decision{Verdict: Allow}

func decide(verdict Verdict, reason, message string) Decision {
	return Decision{Verdict: verdict, Reason: reason, Message: message}
}
