package action

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/text"
)

// Execute runs the rule's action under the safety rules that concern one owner.
// Real runs, dry runs and plans all go through it.
func (a *Attempt) Execute(ctx context.Context) (Outcome, error) {
	outcome, err := a.act(ctx)
	if err == nil && outcome.Verdict == Finished && len(a.Fenced()) > 0 {
		outcome = Hold(Fenced, fmt.Sprintf("left %s, created after the owner's deletion at %s",
			Describe(a.Fenced()), a.Fence.UTC().Format(time.RFC3339)), a.Fenced()...)
	}
	return a.Conclude(ctx, outcome, err)
}

func (a *Attempt) act(ctx context.Context) (outcome Outcome, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("an action panicked", "task", a.TaskID, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	triggered := a.Rule.Trigger.Delete
	if a.Live != nil {
		matches, err := owner.Matches(a.Rule, a.Live)
		if err != nil {
			return Outcome{}, err
		}
		if !matches && a.Live.Terminating() {
			return Skip(NotMatched, "the owner no longer matches the rule"), nil
		}
		triggered = matches && owner.Triggered(a.Rule, a.Live)
	}
	withdrawer, withdraws := a.Rule.Spec.(Withdrawer)
	switch scope, scoped := a.Rule.Spec.(config.ScopeChecker); {
	case !triggered && !withdraws:
		return Skip(NotTriggered, "the owner's present state does not call for this work"), nil
	case a.Owner.Labels[hub.ProtectLabel] == "true" && (a.Live != nil || !a.Unprotected):
		return Hold(Protected, "the owner has the label "+hub.ProtectLabel), nil
	case !triggered:
		return withdrawer.Withdraw(ctx, a)
	case scoped:
		if err := scope.CheckScope(a.Owner.Namespace != ""); err != nil {
			return Outcome{}, Permanent(err)
		}
	}
	return a.Rule.Spec.(Action).Run(ctx, a)
}

// Conclude releases the rule's finalizer if the outcome ends the task, and turns
// the errors that are no failures into outcomes.
func (a *Attempt) Conclude(ctx context.Context, outcome Outcome, err error) (Outcome, error) {
	if err == nil && outcome.Ended() {
		err = a.release(ctx, outcome)
	}
	if held, ok := errors.AsType[*guard.HeldError](err); ok {
		return Hold(held.Reason, held.Message), nil
	}
	if away, ok := errors.AsType[*awayError](err); ok {
		return Wait("HubAway", away.Error(), events.Blocker{Ref: events.Ref{Kind: "Hub", Name: away.hub}}).Within(15 * time.Second), nil
	}
	if notServed, ok := errors.AsType[*hub.NotServedError](err); ok {
		return Wait("TypeNotServed", notServed.Error(), events.Blocker{
			Ref: events.Ref{Kind: "APIResource", Name: notServed.Resource.String()}, Detail: "not served",
		}), nil
	}
	return outcome, err
}

// IsFailure reports whether an error of the Attempt or its Guard will count as
// a failure, and not as a wait, a hold or a fresh start.
func IsFailure(err error) bool {
	_, held := errors.AsType[*guard.HeldError](err)
	_, away := errors.AsType[*awayError](err)
	return err != nil && !held && !away && !hub.IsNotServed(err) && !errors.Is(err, ErrOwnerChanged) && !errors.Is(err, context.Canceled)
}

func (a *Attempt) release(ctx context.Context, outcome Outcome) error {
	for range 20 {
		if a.Live == nil || !a.Live.Terminating() || !a.Live.HasFinalizer(a.Rule.Finalizer) {
			return nil
		}
		progress, err := a.Guard.Apply(ctx, guard.RemoveFinalizer(a.Live, a.Rule.Finalizer))
		if err != nil || progress == 0 || a.Guard.DryRun || !a.Live.HasFinalizer(a.Rule.Finalizer) {
			return err
		}
		// Another writer came first. Finished work stays finished, but a skip may
		// rest on anything in the owner.
		if outcome.Verdict == Skipped {
			break
		}
		if a.Live, err = a.Reconfirm(ctx); err != nil {
			return err
		}
	}
	return ErrOwnerChanged
}

// Reconfirm reads a live owner again. It returns ErrOwnerChanged if the owner
// has gone, or differs in anything that the attempt was decided on.
func (a *Attempt) Reconfirm(ctx context.Context) (*hub.Object, error) {
	before := a.Live
	now, err := before.Reread(ctx)
	if err != nil {
		return nil, err
	}
	if now == nil || now.Generation != before.Generation || now.Terminating() != before.Terminating() ||
		now.HasFinalizer(a.Rule.Finalizer) != before.HasFinalizer(a.Rule.Finalizer) ||
		owner.State(a.Rule, now) != owner.State(a.Rule, before) ||
		!maps.Equal(now.Labels, before.Labels) || !maps.Equal(now.Annotations, before.Annotations) {
		return nil, ErrOwnerChanged
	}
	if matches, err := owner.Matches(a.Rule, now); err != nil || !matches {
		return nil, ErrOwnerChanged
	}
	return now, nil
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
