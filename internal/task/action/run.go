package action

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// Run calls the action if policy has allowed that, and otherwise returns what policy
// decided. Work that left objects behind the fence is not done.
func (a *Attempt) Run(ctx context.Context, decision policy.Decision) (outcome Outcome, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("an action panicked", "task", a.Task.ID, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	switch decision.Verdict {
	case policy.Allow:
		if err := a.Rule.MissingField(a.Owner); err != nil {
			return Outcome{}, Permanent(err)
		}
		if a.Inferred && len(a.Vars().Values) > 0 && !a.Owner.CreatedAt.IsZero() {
			a.Warn("the deletion was not seen, so the fields are as Sexton last saw them")
		}
		a.Guard.Withheld = a.missedDeletion()
		outcome, err = a.Rule.Action.Run(ctx, a)
	case policy.Withdraw:
		outcome, err = a.Rule.Action.Withdraw(ctx, a)
	default:
		return Decided(decision)
	}
	if err == nil && outcome.State == apiv1.Done && len(a.Fenced()) > 0 {
		outcome = Hold(policy.Fenced, fmt.Sprintf("left %s, created after the owner's deletion at %s",
			Describe(a.Fenced()), a.Fence.UTC().Format(time.RFC3339)), a.Fenced()...)
		if a.fencedBy != "" {
			outcome.Message += " by " + a.fencedBy
		}
	}
	return outcome, err
}

// missedDeletion returns the hold that a deletion which was not seen puts on the work, or nil.
func (a *Attempt) missedDeletion() *guard.HeldError {
	decision := policy.MissedDeletion(policy.MissedFacts{
		Kind: a.Owner.Kind, Inferred: a.Inferred, FoundDeleting: a.FoundDeleting,
		Setting: a.Rule.OnMissedDelete, HoldsByDefault: a.Rule.Action.HoldsMissed, Approval: a.Approval,
		Unkept: a.Rule.Unkept(a.Owner),
	})
	if decision.Allows() {
		return nil
	}
	return &guard.HeldError{Reason: decision.Reason, Message: decision.Message}
}

// LetsGo reports whether an outcome has the rule's finalizer taken off the owner.
func (a *Attempt) LetsGo(facts policy.OwnerFacts, outcome Outcome) bool {
	return a.Live != nil && policy.MayLetGo(facts, &a.Live.ObjectMeta, a.Rule.Finalizer, outcome.State.Ended())
}

// RemoveFinalizer takes the rule's finalizer off the owner, if the outcome ends the task.
func (a *Attempt) RemoveFinalizer(ctx context.Context, facts policy.OwnerFacts, outcome Outcome) error {
	finalizer := a.Rule.Finalizer
	for range 20 {
		if !a.LetsGo(facts, outcome) {
			return nil
		}
		progress, err := a.Guard.Apply(ctx, guard.RemoveFinalizer(a.Live, finalizer))
		if err != nil || progress == 0 || a.Guard.DryRun || !a.Live.HasFinalizer(finalizer) {
			return err
		}
		// Another writer came first. Finished work stays finished, but a skip may
		// rest on anything in the owner.
		if outcome.State == apiv1.Skipped {
			break
		}
		now, err := a.Reconfirm(ctx)
		if err != nil {
			return err
		}
		a.Live.Become(now)
	}
	return ErrOwnerChanged
}

// Reconfirm reads a live owner again. It returns ErrOwnerChanged if the owner
// has gone, or differs in anything that the attempt was decided on.
func (a *Attempt) Reconfirm(ctx context.Context) (*hub.Object, error) {
	now, err := a.Live.Reread(ctx)
	if err == nil && (now == nil || !a.Rule.SameOwner(a.Live, now)) {
		return nil, ErrOwnerChanged
	}
	return now, err
}

// Plan takes an attempt whose guard is a dry run through the steps of a real one.
func (a *Attempt) Plan(ctx context.Context, facts policy.OwnerFacts) (Outcome, error) {
	outcome, err := a.Run(ctx, policy.Owner(facts))
	if err == nil {
		err = a.RemoveFinalizer(ctx, facts, outcome)
	}
	return Interpret(outcome, err)
}

// Scratch is the Runtime of a plan. What is saved in it is forgotten with it.
type Scratch struct {
	// Hubs opens the other hubs, and Watched is told of each read.
	Hubs    func(ctx context.Context, name string) (*hub.Hub, error)
	Watched func(Interest)
	Memory  json.RawMessage
}

// OtherHub implements Runtime.
func (s *Scratch) OtherHub(ctx context.Context, name string) (*hub.Hub, error) {
	return s.Hubs(ctx, name)
}

// Watch implements Runtime.
func (s *Scratch) Watch(interest Interest) { s.Watched(interest) }

// Saved implements Runtime.
func (s *Scratch) Saved() json.RawMessage { return s.Memory }

// Save implements Runtime.
func (s *Scratch) Save(_ context.Context, saved json.RawMessage) error {
	s.Memory = saved
	return nil
}
