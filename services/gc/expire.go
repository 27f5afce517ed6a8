package gc

import (
	"context"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// expire gives notice of an owner's deletion, waits for the date, and deletes it.
func expire(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	date := a.Rule.Action.Expiry(a.Live)
	facts := policy.ExpiryFacts{Expiry: date, Now: a.Hub.Now(), Noticed: a.Task.Until.Equal(date.At) || a.Guard.DryRun}
	if a.Foresees {
		facts.Now = date.At
	}
	decision := policy.Expire(facts)
	if decision.Reason == policy.Postponed {
		return waitForDate(a, decision), nil
	}

	owner, err := findOwner(ctx, a)
	switch {
	case err != nil:
		return action.Outcome{}, err
	case owner == nil:
		kept := action.Wait("Kept", "it does not expire while "+a.Kept()[0].Detail)
		kept.Patient = true
		return kept, nil
	case !decision.Allows():
		return giveNotice(ctx, a, decision)
	}
	progress, putOff, err := a.Delete(ctx, "owner", []*hub.Object{owner})
	switch {
	case err != nil:
		return action.Outcome{}, err
	case putOff != nil && progress == 0:
		return *putOff, nil
	case a.Guard.DryRun:
		return expired, nil
	case !a.Guard.Deleted(owner.UID):
		return action.Outcome{}, action.ErrOwnerChanged
	}
	left, err := owner.Type.GetMetadata(ctx, owner.Namespace, owner.Name)
	if left != nil && left.UID == owner.UID {
		return terminating(left), nil
	}
	return expired, err
}

var expired = action.Done("Expired", "it has expired, and is deleted")

func terminating(owner *hub.Object) action.Outcome {
	blockers := action.Blockers([]*hub.Object{owner})
	return action.Wait("Terminating", "it has expired; waiting for "+action.Describe(blockers)+" to go", blockers...)
}

// findOwner returns the owner as an object to delete, or nil if it must be kept.
func findOwner(ctx context.Context, a *action.Attempt) (*hub.Object, error) {
	found, err := a.Dependents(ctx, action.Query{
		Resource: a.Live.Type.Resource, Selection: hub.Selection{Namespace: a.Owner.Namespace, Name: a.Owner.Name},
		OwnerIsTarget: true, Reads: a.Live.Basis(), Content: true,
		// The delete names this version, so the date must be read from one that agrees with it.
		Where: func(object *hub.Object) (bool, error) {
			return object.UID == a.Live.UID && a.Rule.SameOwner(a.Live, object), nil
		},
	})
	switch {
	case err != nil || len(a.Kept()) > 0:
		return nil, err
	case len(found) == 0:
		return nil, action.ErrOwnerChanged
	}
	return found[0], nil
}

// waitForDate goes by the hub's clock. A value that cannot be read is waited for until it changes.
func waitForDate(a *action.Attempt, decision policy.Decision) action.Outcome {
	wait := action.Wait(decision.Reason, decision.Message)
	if decision.Until.IsZero() {
		return wait
	}
	wait.Until, wait.Patient = decision.Until, true
	return wait.Within(decision.Until.Sub(a.Hub.Now()))
}

// giveNotice records a Kubernetes Event. The task's new state is what notifications send.
func giveNotice(ctx context.Context, a *action.Attempt, decision policy.Decision) (action.Outcome, error) {
	outcome := waitForDate(a, decision)
	if a.Task.Reason == decision.Reason && a.Task.Message == decision.Message {
		return outcome, nil
	}
	return outcome, a.Guard.Report(ctx, func(ctx context.Context) error {
		a.Guard.Event(ctx, a.Live, guard.Warning, decision.Reason, "Sexton's rule "+a.Task.Rule+": "+decision.Message)
		return nil
	})
}

// withdraw ends the task of an owner that is on its way out, or has no date any more.
func withdraw(_ context.Context, a *action.Attempt) (action.Outcome, error) {
	switch {
	case !a.Deleting():
		return action.Skip(policy.NotTriggered, "it does not expire any more"), nil
	case a.Task.Changes == 0:
		return action.Skip(policy.NotTriggered, "something else has deleted it"), nil
	case a.Live != nil:
		return terminating(a.Live), nil
	}
	return expired, nil
}
