package action

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// Outcome is an action's answer.
type Outcome struct {
	// State is done, skipped, waiting or held. The first two let the owner go. A wait
	// costs no attempt and never expires, and a hold needs a person.
	State apiv1.State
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
	// Until is the date that a wait is for, if it has one. Recheck is then the task's only timer.
	Until time.Time
}

// Done returns the outcome of finished work.
func Done(reason, message string) Outcome {
	return Outcome{State: apiv1.Done, Reason: reason, Message: message}
}

// Wait returns the outcome of blocked work.
func Wait(reason, message string, blockers ...events.Blocker) Outcome {
	return Outcome{State: apiv1.Waiting, Reason: reason, Message: message, Blockers: blockers}
}

// Hold returns the outcome of work that needs a person.
func Hold(reason, message string, blockers ...events.Blocker) Outcome {
	return Outcome{State: apiv1.Held, Reason: reason, Message: message, Blockers: blockers}
}

// Skip returns the outcome of work that does not apply.
func Skip(reason, message string) Outcome {
	return Outcome{State: apiv1.Skipped, Reason: reason, Message: message}
}

// Decided returns the outcome of work that policy does not allow.
func Decided(decision policy.Decision) (Outcome, error) {
	switch decision.Verdict {
	case policy.Fail:
		return Outcome{}, decision.Err
	case policy.Hold:
		return Hold(decision.Reason, decision.Message, decision.Blockers...), nil
	case policy.Wait:
		// Whatever ends such a wait also wakes the task. The timer is for a wake that is lost.
		recheck := time.Minute
		if decision.Reason == policy.AwaitingWatcher {
			recheck = 15 * time.Second
		}
		if !decision.Until.IsZero() {
			recheck = time.Until(decision.Until)
		}
		wait := Wait(decision.Reason, decision.Message, decision.Blockers...).Within(recheck)
		wait.Until, wait.Patient = decision.Until, decision.Patient || !decision.Until.IsZero()
		return wait, nil
	}
	return Skip(decision.Reason, decision.Message), nil
}

// Within returns the outcome with Recheck set.
func (o Outcome) Within(recheck time.Duration) Outcome {
	o.Recheck = max(recheck, time.Millisecond)
	return o
}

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

// HubAway is the reason of a wait for another hub, where dependents live.
const HubAway = "HubAway"

// Interpret turns the errors that are no failures into outcomes.
func Interpret(outcome Outcome, err error) (Outcome, error) {
	if held, ok := errors.AsType[*guard.HeldError](err); ok {
		hold := Hold(held.Reason, held.Message, held.Blockers...)
		hold.Recheck = held.Recheck
		return hold, nil
	}
	if objection, ok := errors.AsType[*objectionError](err); ok {
		return Decided(objection.Decision)
	}
	if away, ok := errors.AsType[*awayError](err); ok {
		blocker := events.Blocker{Ref: events.Ref{Kind: "Hub", Name: away.hub}}
		return Wait(HubAway, away.Error(), blocker).Within(15 * time.Second), nil
	}
	if missing, ok := errors.AsType[*hub.NotServedError](err); ok {
		resource := events.Ref{Kind: "APIResource", Name: missing.Resource.String()}
		blocker := events.Blocker{Ref: resource, Detail: "not served"}
		return Wait("TypeNotServed", missing.Error(), blocker), nil
	}
	return outcome, err
}

// IsFailure reports whether an error of the Attempt or its Guard will count as
// a failure, and not as a wait, a hold or a fresh start.
func IsFailure(err error) bool {
	_, err = Interpret(Outcome{}, err)
	return err != nil && !errors.Is(err, ErrOwnerChanged) && !errors.Is(err, context.Canceled)
}

// Describe names the first few blockers with their finalizers, for a message.
func Describe(blockers []events.Blocker) string {
	const shown = 3
	names := make([]string, len(blockers))
	for i, blocker := range blockers[:min(shown, len(blockers))] {
		names[i] = blocker.String()
		if len(blocker.Finalizers) > 0 {
			names[i] += " (held by " + strings.Join(blocker.Finalizers, ", ") + ")"
		}
	}
	return text.List(names, shown)
}

// Blockers describes objects as what a task waits for.
func Blockers(objects []*hub.Object) []events.Blocker {
	blockers := make([]events.Blocker, len(objects))
	for i, object := range objects {
		blockers[i] = object.Blocker("")
	}
	return blockers
}
