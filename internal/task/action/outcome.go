package action

import (
	"errors"
	"time"

	"github.com/sexton-hq/sexton/events"
)

// Verdict is the kind of an Outcome. Each is named for the state it leads to.
type Verdict string

// The verdicts.
const (
	// Finished: fresh reads show the work done. The rule's finalizer is released.
	Finished Verdict = "done"
	// Waiting costs no attempt and never expires.
	Waiting Verdict = "waiting"
	// Held needs a person. The finalizer stays.
	Held Verdict = "held"
	// Skipped: the work does not apply. The finalizer is released.
	Skipped Verdict = "skipped"
)

// Reasons that the runtime acts on.
const (
	// NotMatched and NotTriggered last only until the owner calls for the work again.
	NotMatched   = "NotMatched"
	NotTriggered = "NotTriggered"
	Superseded   = "Superseded"
	Fenced       = "Fenced"
	Protected    = "Protected"
)

// Outcome is an action's answer.
type Outcome struct {
	Verdict Verdict
	// Reason is one CamelCase word for programs, and Message a sentence for people.
	Reason, Message string
	// Blockers is all that is waited for. The task runs again at once when the last
	// of them is deleted, and soon after any other change to what it has read.
	Blockers []events.Blocker
	// Recheck bounds a wait for something that cannot be watched, such as an
	// outside system or a deadline.
	Recheck time.Duration
	// Patient marks a wait that is expected to last, and never counts as stuck.
	Patient bool
}

// Done returns the outcome of finished work.
func Done(reason, message string) Outcome {
	return Outcome{Verdict: Finished, Reason: reason, Message: message}
}

// Wait returns the outcome of blocked work.
func Wait(reason, message string, blockers ...events.Blocker) Outcome {
	return Outcome{Verdict: Waiting, Reason: reason, Message: message, Blockers: blockers}
}

// Hold returns the outcome of work that needs a person.
func Hold(reason, message string, blockers ...events.Blocker) Outcome {
	return Outcome{Verdict: Held, Reason: reason, Message: message, Blockers: blockers}
}

// Skip returns the outcome of work that does not apply.
func Skip(reason, message string) Outcome {
	return Outcome{Verdict: Skipped, Reason: reason, Message: message}
}

// Within returns the outcome with Recheck set.
func (o Outcome) Within(recheck time.Duration) Outcome {
	o.Recheck = max(recheck, time.Millisecond)
	return o
}

// Ended reports whether nothing is left to do.
func (o Outcome) Ended() bool { return o.Verdict == Finished || o.Verdict == Skipped }

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that trying again will not cure.
func Permanent(err error) error { return permanentError{err} }

// IsPermanent reports whether err was marked by Permanent.
func IsPermanent(err error) bool {
	_, permanent := errors.AsType[permanentError](err)
	return permanent
}

// ErrOwnerChanged says that what an attempt was decided on is no longer true.
// The runtime starts it again.
var ErrOwnerChanged = errors.New("the owner changed during the attempt")
