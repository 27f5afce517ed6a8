package task

import (
	"time"

	"github.com/sexton-hq/sexton/internal/task/action"
)

// note records what is new in a cause, and reports whether anything was.
func (r *Record) note(cause Cause) (changed bool) {
	if cause.Starts && r.Worker != cause.Rule.Worker {
		// The rule now has another action, which could not read what this one saved.
		r.Worker, r.Saved, changed = cause.Rule.Worker, nil, true
	}
	reopen := r.noteOrigin(cause)
	if cause.Change != "" && cause.Change != r.LastChange {
		if cause.Starts && r.LastChange != "" && !r.Deleting {
			r.SkippedBy = "" // The skip was for an earlier maintenance.
			r.startOver()
		}
		r.LastChange, reopen = cause.Change, true
	}
	if cause.Starts && r.isNewDeletion(cause) {
		if r.Gone != nil && cause.Gone == nil && cause.Owner.DeletingAt.After(r.Gone.Fence) {
			r.SkippedBy = "" // The owner has come back, and the skip was for its earlier deletion.
		}
		r.startOver()
		r.Owner, r.Gone, r.Deleting, reopen = cause.Owner, nil, true, true
	}
	if cause.Starts && cause.Gone != nil && r.Gone == nil {
		r.Owner, r.Gone, changed = cause.Owner, cause.Gone, true
		reopen = reopen || !r.State.Ended() || r.State == Done && cause.LateArrivals || r.skippedForNow()
	}
	// A restore of etcd can bring back the finalizer that was released, or the owner itself.
	if cause.Standing && !r.Due() && (r.skippedForNow() || r.State.Ended() && (cause.Finalized || r.Gone != nil)) {
		reopen = true
	}
	if reopen && r.State != Dead {
		r.Reopened++
	}
	return changed || reopen
}

// isNewDeletion is true for the first word of a deletion. An owner can be deleted
// a second time under one UID, after the hub's etcd has been restored.
func (r *Record) isNewDeletion(cause Cause) bool {
	if cause.Gone != nil {
		return !r.Deleting || r.Gone != nil && cause.Gone.Fence.After(r.Gone.Fence)
	}
	return !cause.Owner.DeletingAt.IsZero() && (!r.Deleting || cause.Owner.DeletingAt.After(r.Owner.DeletingAt))
}

func (r *Record) skippedForNow() bool {
	return r.State == Skipped && (r.Reason == action.NotMatched || r.Reason == action.NotTriggered)
}

// startOver keeps the charge and the approval of work that has ended from covering
// new work.
func (r *Record) startOver() {
	if r.State.Ended() {
		r.Charged, r.ApprovedBy, r.ApprovedHold, r.ApprovedProtected, r.ApprovedFence = false, "", false, false, time.Time{}
	}
}
