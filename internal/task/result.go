package task

import (
	"cmp"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// How an attempt ends, and the clocks that this starts.

func (res Result) apply(r *Record, now time.Time) error {
	if err := (Abandon{res.Progress}).apply(r, now); err != nil {
		return err
	}
	if r.Handled > res.Claimed.Reopened {
		return nil // A person has ended the task meanwhile, and that stands.
	}
	r.RanUnder, r.Approval = res.RuleDigest, r.Approval.Under(res.RuleDigest)
	if res.Failure != nil {
		r.fail(res, now)
	} else {
		r.succeed(res, now)
	}
	r.Warning = cmp.Or(text.Clip(res.Warning, maxMessage), r.Warning)
	r.Left = cmp.Or(res.Left, r.Left)
	r.noteHang(res, now)
	if res.Seen.Deleting && !r.Deleting {
		r.trigger(now) // The attempt has found the deletion before its event came.
	}
	// What arrived during the attempt is newer than what the attempt read.
	if r.Reopened == res.Claimed.Reopened {
		if (r.Gone != nil) == (res.Claimed.Gone != nil) {
			r.OwnerState = res.Seen
		}
		if res.Forced {
			r.Force = nil
		}
		if res.SkipSpent && r.State == apiv1.Skipped {
			r.SkippedBy = ""
		}
	}
	r.Handled, r.Crashes, r.Took, r.UpdatedAt, r.Interests = res.Claimed.Reopened, 0, res.Took, now, nil
	if r.State == apiv1.Waiting || r.State == apiv1.Held {
		r.Interests = res.Interests
	}
	return nil
}

// noteHang starts the clock of an owner that outlasts its task, or lets it run on.
func (r *Record) noteHang(res Result, now time.Time) {
	if res.Hanging == "" || !r.State.Ended() || r.Gone != nil {
		r.Hang = nil
		return
	}
	hang := *cmp.Or(r.Hang, &Hang{Since: now, CheckAt: now.Add(res.StuckAfter)})
	hang.Cause = text.Clip(res.Hanging, maxMessage)
	r.Hang = &hang
}

func (c OwnerChecked) apply(r *Record, now time.Time) error {
	if !r.exists() {
		return ErrNotFound
	}
	if r.Hang == nil || c.Hanging == "" {
		r.Hang = nil
		return nil
	}
	r.Hang = &Hang{
		Cause: text.Clip(c.Hanging, maxMessage), Since: r.Hang.Since, CheckAt: now.Add(c.Recheck), Stuck: !c.Explained,
	}
	return nil
}

func (r *Record) succeed(res Result, now time.Time) {
	outcome := res.Outcome
	if outcome.State.Ended() && !r.State.Ended() {
		r.Attempts++
	}
	r.Failures, r.FailingSince, r.NextAttempt = 0, time.Time{}, time.Time{}
	r.rememberDone()
	doneAs := r.DoneAs
	r.DoneAs = nil
	if doneAs != nil && outcome.Reason == policy.Superseded {
		// The work was done before the name passed on, and stays so.
		r.State, r.Reason, r.Message = apiv1.Done, doneAs.Reason, doneAs.Message
		r.stopClock()
		return
	}

	r.State, r.Reason, r.Message = outcome.State, outcome.Reason, text.Clip(outcome.Message, maxMessage)
	r.Blockers, r.BlockerCount = head(outcome.Blockers, MaxBlockers), len(outcome.Blockers)
	r.Holders = nil
	if r.BlockerCount > len(r.Blockers) {
		r.Holders = holdersOf(outcome.Blockers, r.Owner.UID)
	}
	r.Kept, r.KeptCount = head(res.Kept, MaxBlockers), len(res.Kept)
	r.Until = cmp.Or(outcome.Until, r.Until)
	if r.State == apiv1.Skipped {
		r.Until = time.Time{}
	}
	r.NewestFenced, r.AfterSkip = res.NewestFenced, outcome.Reason == policy.PredecessorSkipped
	if len(res.Plan) > 0 || !r.DryRun {
		r.Plan, r.PlanCount = head(res.Plan, MaxPlan), len(res.Plan)
	}
	if res.PlanError != nil {
		r.LastError = text.Clip("the plan is incomplete: "+text.Redact(res.PlanError.Error()), maxMessage)
	}
	if r.DryRun && r.State == apiv1.Done {
		r.Reason, r.Message = "Planned", "dry run: "+text.Count(r.PlanCount, "change")+" planned, none made"
	}

	var untilStuck time.Duration
	switch {
	case r.State == apiv1.Waiting && !outcome.Patient:
		untilStuck = r.runClock(res.StuckAfter, now)
	case r.State == apiv1.Held && r.Reason == policy.Paused:
		// A pause cures nothing, so the clock goes on.
	default:
		r.stopClock()
	}
	if r.State.Ended() {
		return
	}
	r.NextAttempt = now.Add(soonest(res.Fallback, outcome.Recheck, untilStuck))
	if !outcome.Until.IsZero() {
		r.NextAttempt = now.Add(outcome.Recheck)
	}
}

// holdersOf counts the finalizers of more blockers than a task lists. The more finalizers there
// are, the fewer objects each names.
func holdersOf(blockers []events.Blocker, ownerUID string) []apiv1.Holder {
	holders := apiv1.HoldersOf(blockers, ownerUID)
	if len(holders) == 0 {
		return nil
	}
	holders = holders[:min(len(holders), maxHeld)]
	for i, holder := range holders {
		named := text.Fitting(holder.Objects, min(MaxBlockers, maxHeld/len(holders)), maxListSize/len(holders), text.Size)
		holders[i].Objects = slices.Clone(holder.Objects[:max(named, 1)])
		for j := range holders[i].Objects {
			holders[i].Objects[j].Finalizers = []string{holder.Finalizer}
		}
	}
	return head(holders, maxHeld)
}

func (r *Record) fail(res Result, now time.Time) {
	r.rememberDone()
	r.Attempts++
	r.Failures++
	if r.FailingSince.IsZero() {
		r.FailingSince = now
	}
	r.Message = text.Clip(text.Redact(res.Failure.Error()), maxMessage)
	r.LastError, r.NextAttempt = r.Message, time.Time{}
	r.Blockers, r.BlockerCount, r.Holders = []events.Blocker{}, 0, nil
	if !r.DryRun {
		r.Plan, r.PlanCount = nil, 0 // The attempt may have made a part of it.
	}
	switch {
	case action.IsPermanent(res.Failure):
		r.State, r.Reason = apiv1.Dead, "PermanentError"
	case now.Sub(r.FailingSince) >= res.GiveUpAfter:
		r.State, r.Reason = apiv1.Dead, "GaveUp"
	default:
		r.State, r.Reason = apiv1.Retrying, "Error"
		untilStuck, pause := r.runClock(res.StuckAfter, now), remote.PauseOf(res.Failure)
		r.NextAttempt = now.Add(max(soonest(res.RetryDelay, untilStuck), pause))
		r.Stuck = r.Stuck || pause >= untilStuck // No attempt will be there to say so in time.
		return
	}
	r.stopClock()
}

// runClock counts the time that a task has been waiting or failing, in any mix of the two.
// It returns how long it is until the task is stuck.
func (r *Record) runClock(stuckAfter time.Duration, now time.Time) time.Duration {
	r.WaitingSince = cmp.Or(r.WaitingSince, r.FailingSince, now)
	left := r.WaitingSince.Add(stuckAfter).Sub(now)
	r.Stuck = left <= 0
	return left
}

func (r *Record) stopClock() { r.WaitingSince, r.Stuck = time.Time{}, false }

// soonest returns the delay, or the shortest of the others that is still ahead.
func soonest(delay time.Duration, others ...time.Duration) time.Duration {
	for _, other := range others {
		if other > 0 {
			delay = min(delay, other)
		}
	}
	return delay
}
