package task

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// Apply returns a task as it is after an input. nil is a task that does not exist. It
// does no I/O, reads no clock and leaves its argument alone. If the input changes
// nothing, it returns that very argument.
func Apply(before *Record, input Input, now time.Time) (*Record, error) {
	var after Record
	if before != nil {
		after = *before
	}
	if err := input.apply(&after, now.UTC()); err != nil {
		return before, err
	}
	after.forgetSpentSkip()
	if !after.exists() || before != nil && reflect.DeepEqual(*before, after) {
		return before, nil
	}
	return &after, nil
}

func (r *Record) exists() bool { return r.ID != "" }

func (r *Record) create(id string, s Subject, now time.Time) {
	*r = Record{ID: id, Hub: s.Hub, Rule: s.Rule.Name, Worker: s.Rule.Worker, DryRun: s.Rule.DryRun, CreatedAt: now}
	r.Owner, r.State, r.Blockers, r.UpdatedAt = s.Owner, apiv1.Pending, []events.Blocker{}, now
}

// useWorker follows a rule that now has another action, which could not read what
// the earlier one saved.
func (r *Record) useWorker(worker string) {
	if r.Worker != worker {
		r.Worker, r.Saved = worker, nil
	}
}

// startOver keeps the charge and the approval of work that has ended from covering new work.
func (r *Record) startOver() {
	if r.State.Ended() {
		r.Charged, r.ChargedUpTo, r.Approval, r.Warning = false, 0, policy.Approval{}, ""
	}
	if r.State.Ended() && r.Gate.IsBudgets() {
		r.Gate = nil
	}
	r.DoneAs = nil
}

// trigger starts the rule's delay anew.
func (r *Record) trigger(at time.Time) { r.TriggeredAt, r.RunNowBy = at, "" }

// rememberDone is called before a task leaves its state with no new work in sight.
func (r *Record) rememberDone() {
	if r.State == apiv1.Done {
		r.DoneAs = &Ending{Reason: r.Reason, Message: r.Message}
	}
}

// News of the owner.

func (c Cause) apply(r *Record, now time.Time) error {
	existed := r.exists()
	if !existed && !c.Starts {
		return nil
	}
	if !existed {
		r.create(c.TaskID(), c.Subject, now)
		if policy.PredatesLoss(c.LostAt, c.Owner.CreatedAt, inventory.DeletedAt(c.Owner, c.Gone), now) && !c.LostAt.IsZero() {
			r.Gate = policy.RebuiltGate()
		}
	}
	if c.Starts {
		r.useWorker(c.Rule.Worker)
	}
	newState := r.noteMaintenance(c)
	newDeletion := c.Starts && r.noteDeletion(c)
	nowGone := r.noteGone(c)
	// A restore of etcd can bring back the finalizer that was released, or the owner itself.
	restored := r.State.Ended() && (c.Finalized || r.Gone != nil)
	calledFor := c.Listed && !r.Due() && (r.skippedForNow() || restored)
	// An attempt that is under way may have read the predecessor as it was before.
	reconsider := c.PredecessorEnded && (r.Reason == policy.PredecessorDeclined || r.Lease != nil)
	// And it may have read an owner that had lost its date for a moment.
	reconsider = reconsider || c.Expires && c.Starts && r.Lease != nil
	if existed && c.Starts && (newState && !r.Deleting || newDeletion || calledFor) {
		r.trigger(now)
	}
	// Only a person brings a dead task back. Once one has, it is due, and takes news again.
	if (newState || newDeletion || nowGone || calledFor || reconsider) && (r.State != apiv1.Dead || r.Due()) {
		r.Reopened++
	}
	return nil
}

func (r *Record) noteMaintenance(c Cause) (reopen bool) {
	changed := c.Change != "" && c.Change != r.LastChange
	knownOrigin := c.Origin != nil && r.Origin != nil && r.Origin.ID == c.Origin.ID
	requested := c.Origin != nil && !knownOrigin && !c.OriginEnded
	if requested {
		r.Origin = c.Origin
	} else if changed && !knownOrigin {
		r.Origin = nil // Someone else set this state, whatever mark is left on the owner.
	}
	changedAgain := changed && r.LastChange != ""
	if c.Starts && !r.Deleting && (requested || changedAgain) {
		r.SkippedBy = "" // The skip was for an earlier maintenance.
	}
	if c.Starts && !r.Deleting && changedAgain {
		r.startOver()
	}
	if changed {
		r.LastChange = c.Change
	}
	return requested || changed
}

// noteDeletion takes in the first word of a deletion. An owner can be deleted a second
// time under one UID, after the hub's etcd has been restored.
func (r *Record) noteDeletion(c Cause) (reopen bool) {
	began := c.Owner.DeletingAt
	isNew := !began.IsZero() && (!r.Deleting || began.After(r.Owner.DeletingAt))
	if c.Gone != nil {
		isNew = !r.Deleting || r.Gone != nil && c.Gone.Fence.After(r.Gone.Fence)
	}
	if !isNew {
		return false
	}
	if r.Gone != nil && c.Gone == nil && began.After(r.Gone.Fence) {
		r.SkippedBy = "" // The owner has come back, and the skip was for its earlier deletion.
	}
	if r.UndoneBy != "" && !r.Deleting {
		r.SkippedBy = "" // What was undone was a maintenance.
	}
	r.startOver()
	r.OwnerState = OwnerState{Owner: c.Owner, Deleting: true}
	return true
}

func (r *Record) noteGone(c Cause) (reopen bool) {
	if c.Gone == nil || r.Gone != nil {
		return false
	}
	if r.Hang != nil {
		r.Message, r.Hang = strings.TrimSuffix(r.Message, "; "+r.Hang.Cause), nil
	}
	if !c.Starts {
		// The deletion is no work for this rule. It only lets a task that has ended expire, or one
		// that has brought it about.
		if r.State.Ended() && !r.Due() || c.Expires {
			r.Gone = c.Gone
		}
		return false
	}
	r.Owner, r.Gone = c.Owner, c.Gone
	checked := c.NothingLeftAfter != nil && *c.NothingLeftAfter == r.Reopened
	return !r.State.Ended() || r.State == apiv1.Done && c.LateArrivals && !checked || r.skippedForNow()
}

func (r *Record) skippedForNow() bool {
	mayPass := []string{policy.NotMatched, policy.NotTriggered, policy.PredecessorDeclined, policy.RuleDeleted}
	return r.State == apiv1.Skipped && slices.Contains(mayPass, r.Reason)
}

// What people and outside systems ask for.

func (c Submit) apply(r *Record, now time.Time) error {
	if r.exists() {
		return nil
	}
	if !now.After(c.After) {
		now = c.After.Add(time.Nanosecond)
	}
	r.create(c.Origin.ID, c.Subject, now)
	r.Request, r.Origin = c.Request, &c.Origin
	return nil
}

func (c Retry) apply(r *Record, now time.Time) error {
	if r.State == apiv1.Dead || r.State.Ended() {
		r.rememberDone()
		r.State, r.Reason, r.Message = apiv1.Pending, "Retried", "retried by "+c.Actor
	}
	r.SkippedBy, r.Failures, r.Crashes, r.FailingSince = "", 0, 0, time.Time{}
	r.Lineages = nil // Whoever asks may have stopped the controller.
	return r.commanded(apiv1.Command{Verb: apiv1.VerbRetry, By: c.Actor, Reason: c.Reason}, now)
}

func (c RunNow) apply(r *Record, now time.Time) error {
	if err := r.View().Delayed(); err != nil {
		return err
	}
	if r.SkippedBy != "" {
		return r.refuse("was skipped by %s", r.SkippedBy)
	}
	r.RunNowBy = c.Actor
	return r.commanded(apiv1.Command{Verb: apiv1.VerbRunNow, By: c.Actor, Reason: c.Reason}, now)
}

func (c Skip) apply(r *Record, now time.Time) error {
	if err := r.View().Skippable(); err != nil {
		return err
	}
	r.SkippedBy, r.KeepsOwner = c.Actor, false
	r.Left = cmp.Or(r.Left, r.KnownRemains("no worker has been able to look since the skip"))
	if c.RuleRemoved {
		r.Left = r.KnownRemains(UnlistedWithoutRule)
		r.Handled, r.Interests = r.Reopened+1, nil
		r.TaskStatus = apiv1.TaskStatus{
			State: apiv1.Skipped, Reason: policy.SkippedByOperator,
			Message: fmt.Sprintf(`skipped by %s; "sexton uninstall --rule %s" takes the removed rule's finalizer off`,
				c.Actor, r.Rule),
			Blockers: []events.Blocker{}, Attempts: r.Attempts, Changes: r.Changes,
		}
	}
	return r.commanded(apiv1.Command{Verb: apiv1.VerbSkip, By: c.Actor, Reason: c.Reason}, now)
}

func (c Approve) apply(r *Record, now time.Time) error {
	if err := r.View().Approvable(); err != nil {
		return err
	}
	otherRule := cmp.Or(c.Shown.RuleDigest, r.RanUnder) != r.RanUnder
	if otherRule || r.Reason != c.Shown.Reason || r.Message != c.Shown.Message {
		return r.refuse("has changed since it was shown; look again")
	}
	r.Approval = r.Approval.Grant(c.Actor, r.Reason, r.NewestFenced)
	r.Approval.RuleDigest = r.RanUnder
	return r.commanded(apiv1.Command{Verb: apiv1.VerbApprove, By: c.Actor, Reason: c.Reason}, now)
}

func (c Release) apply(r *Record, now time.Time) error {
	t := r.View()
	holder, err := t.HeldBy(c.Finalizer)
	if err != nil {
		return err
	}
	var shown []string
	for _, held := range slices.Concat(holder.Objects, r.Blockers) {
		carries := slices.Contains(held.Finalizers, c.Finalizer) && !held.Since.IsZero() && held.UID != r.Owner.UID
		if carries && slices.Contains(c.Shown, held.UID) && !slices.Contains(shown, held.UID) {
			shown = append(shown, held.UID)
		}
	}
	if len(shown) == 0 {
		return r.refuse("is now blocked by other objects than were shown; look again")
	}
	allShown := t.Counted(c.Finalizer) && holder.Count <= len(shown)
	r.Force = &Force{
		Finalizer: c.Finalizer, Shown: shown, More: r.BlockerCount > len(r.Blockers) && !allShown,
		By: c.Actor, Reason: c.Reason,
	}
	return r.commanded(apiv1.Command{Verb: apiv1.VerbRelease, Finalizer: c.Finalizer, By: c.Actor, Reason: c.Reason}, now)
}

func (c Revive) apply(r *Record, now time.Time) error {
	if !r.exists() {
		r.create(c.TaskID(), c.Subject, now)
	} else if err := r.Revivable(); err != nil {
		return err
	}
	r.useWorker(c.Rule.Worker)
	if r.Gone == nil && !c.Owner.CreatedAt.IsZero() {
		r.Owner = c.Owner
	}
	r.Gone, r.Deleting, r.Gate = &c.Gone, true, c.Gate
	r.trigger(inventory.DeletedAt(c.Owner, &c.Gone))
	r.startOver()
	r.State, r.Reason, r.Message = apiv1.Pending, "", ""
	verb := apiv1.VerbReplay
	if c.Type == events.OperatorScan {
		verb = apiv1.VerbScan
	}
	return r.commanded(apiv1.Command{Verb: verb, By: c.Actor, Reason: c.Reason}, now)
}

// What workers report.

// available returns why a worker must leave the task alone, or nil.
func (r *Record) available(holder string, now time.Time) error {
	switch {
	case !r.exists() || !r.Due():
		return ErrNotDue
	case r.Lease != nil && r.Lease.Holder != holder && now.Before(r.Lease.Until):
		return ErrLeased
	}
	return nil
}

func (c Claim) apply(r *Record, now time.Time) error {
	if err := r.available(c.Holder, now); err != nil {
		return err
	}
	if r.State == apiv1.Retrying && r.Reopened == r.Handled && now.Before(r.NextAttempt) {
		return ErrTooEarly
	}
	if r.Lease != nil { // The attempt that took this lease never reported back.
		r.Attempts++
		r.Crashes++
	}
	r.Lease, r.RestedAt = &c.Lease, time.Time{}
	r.OtherHubs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.OtherHubs, c.OtherHubs))))
	return nil
}

func (c Rest) apply(r *Record, now time.Time) error {
	r.RestedAt = now
	return r.available(c.Holder, now)
}

func (p Progress) apply(r *Record, _ time.Time) error {
	if r.Lease == nil || r.Lease.Holder != p.Holder {
		return ErrLeaseLost
	}
	r.Lease, r.Outbox, r.Changes, r.Snapshots = &p.Lease, p.Outbox, p.Changes, p.Snapshots
	r.Lineages = p.Lineages
	r.Charged, r.Gate = r.Charged || p.Charged, cmp.Or(p.Gate, r.Gate)
	r.ChargedUpTo = max(r.ChargedUpTo, p.ChargedUpTo)
	return nil
}

func (s Save) apply(r *Record, now time.Time) error {
	r.Saved = s.Saved
	return s.Progress.apply(r, now)
}

func (a Abandon) apply(r *Record, now time.Time) error {
	err := a.Progress.apply(r, now)
	r.Lease = nil
	return err
}

// head returns a copy of the first items, and never nil.
func head[T any](items []T, limit int) []T {
	return append([]T{}, items[:text.Fitting(items, limit, maxListSize, text.Size)]...)
}
