package runner

import (
	"context"
	"errors"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// admit applies the brakes to a batch of changes.
func (r *run) admit(ctx context.Context, destructive bool) error {
	t, brakes := &r.task, r.env.Brakes
	if err := brakes.Refresh(ctx, r.hub); err != nil {
		return err
	}
	if err := brakes.Check(t.Hub, t.Rule); err != nil || t.SkippedBy != "" || t.ApprovedBy != "" {
		return err
	}
	if gate := t.Gate; gate != nil && (destructive || gate.Reason != brake.BreakerOpen) {
		return &guard.HeldError{Reason: gate.Reason, Message: gate.Message}
	}
	if !destructive || t.Charged {
		return nil
	}
	removed, err := r.typeRemoved(ctx)
	if err != nil {
		return err
	}
	if removed {
		err = brakes.Trip(ctx, t.Hub, t.Rule, "the CRD of "+t.Owner.Resource+" was deleted")
	} else {
		err = brakes.Charge(ctx, t.Hub, r.rule, t.ID)
	}
	// Closing the breaker lets new tasks through. Those that it caught need approval.
	if held, ok := errors.AsType[*guard.HeldError](err); ok {
		t.Gate = &task.Gate{Reason: held.Reason, Message: held.Message}
	}
	t.Charged = err == nil
	return err
}

// executeBehindGate is Execute, but a task that was opened behind a gate shows as
// held from the start, and not only once its first change is due.
func (r *run) executeBehindGate(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	outcome, err := a.Execute(ctx)
	t := &r.task
	gated := t.Gate != nil && t.Gate.Reason != brake.BreakerOpen && t.ApprovedBy == "" && !t.DryRun
	if err == nil && gated && !outcome.Ended() && outcome.Reason != brake.Paused && outcome.Reason != action.Protected {
		outcome = action.Hold(t.Gate.Reason, t.Gate.Message)
	}
	return outcome, err
}

// typeRemoved reports whether the owner is going, or went, with its CRD. Deleting
// a CRD deletes every object of it, which is seldom meant as a cleanup of them all.
func (r *run) typeRemoved(ctx context.Context) (bool, error) {
	resource, _ := r.rule.Watched(r.task.Owner.Resource)
	// A CRD terminates before its objects do, so any read since the owner's shows it.
	crd, err := r.hub.DefinitionSince(ctx, r.ownerReadAt, resource)
	if err != nil {
		return false, err
	}
	if crd != nil {
		return crd.Terminating() || r.attempt.Live == nil && !r.task.Owner.CreatedAt.IsZero() && crd.CreationTimestamp.After(r.task.Owner.CreatedAt), nil
	}
	// A type that is built in has no CRD either, but it is still served.
	r.hub.Forget(resource)
	if _, err = r.hub.Resolve(ctx, resource); hub.IsAbsent(err) {
		return true, nil
	}
	return false, err
}

// planHeld returns what a held task would change if it were let go.
func (r *run) planHeld(ctx context.Context, held action.Outcome) []events.Receipt {
	preview := r.attempt.Preview()
	switch held.Reason {
	case brake.Paused, brake.BreakerOpen:
	case action.Fenced:
		preview.Fence = r.attempt.NewestFenced()
	default:
		preview.Approved, preview.Unprotected = true, preview.Unprotected || held.Reason == action.Protected
	}
	if _, err := preview.Execute(ctx); err != nil {
		// Whoever approves the task is shown this.
		r.task.LastError = text.Clip("the plan is incomplete: "+text.Redact(err.Error()), maxMessage)
	}
	return preview.Guard.Plan()
}
