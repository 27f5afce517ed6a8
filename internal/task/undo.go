package task

import (
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
)

// Undo stops a task, so that what it deleted can be put back. It is a skip that also fits a task
// which has ended, and that keeps the rule's finalizer on the owner.
type Undo struct{ Actor, Reason string }

func (c Undo) event(r, _ *Record) events.Event {
	return r.command(events.OperatorUndo, c.Actor, c.Reason)
}

func (c Undo) apply(r *Record, now time.Time) error {
	if !r.exists() {
		return ErrNotFound
	}
	if r.DryRun || r.Request != nil {
		return r.refuse("is a dry run or a request, so it deletes nothing")
	}
	if r.SkippedBy == "" {
		r.SkippedBy, r.KeepsOwner = c.Actor, true
	}
	r.UndoneBy = c.Actor
	if r.State.Ended() && !r.Due() {
		// It needs no attempt. Counting the command still gives the next one's event an ID of its own.
		r.Handled++
	}
	return r.commanded(apiv1.Command{Verb: apiv1.VerbUndo, By: c.Actor, Reason: c.Reason}, now)
}

// forgetSpentSkip ends an undo along with the skip that it is, and drops that skip's list.
func (r *Record) forgetSpentSkip() {
	if r.SkippedBy == "" {
		r.UndoneBy, r.KeepsOwner, r.Left = "", false, nil
	}
}
