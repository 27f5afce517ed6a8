package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// fallback is the timer of a wait that a watch should end.
	fallback   = 20 * time.Minute
	maxMessage = 2048
)

// settle records the attempt's outcome, and says when the task comes back.
func (r *run) settle(ctx context.Context, outcome action.Outcome, failure error) bus.Reply {
	t, before := &r.task, r.task
	if failure == nil && t.DryRun && r.rule.DryRun {
		failure = r.publishPlan(ctx, r.plan)
	}
	if failure == nil {
		r.succeed(outcome)
		// The log hears first: after a crash it may hear twice, but it never misses one.
		if failure = r.announce(ctx); failure != nil {
			r.task = before
		}
	}
	if failure != nil && !errors.Is(failure, errLeaseLost) {
		r.fail(failure)
		_ = r.announce(ctx) // The record still says why, and a later attempt tells the log.
	}
	t.Took, t.UpdatedAt, t.Interests = time.Since(r.started), time.Now().UTC(), nil
	if t.State == task.Waiting || t.State == task.Held {
		t.Interests = r.waker.interests(t.ID)
	}
	err := r.update(ctx, r.record)
	sooner := r.waker.end(t, r.row.Revision, outcome.Blockers)
	if err != nil {
		return bus.Failed(fmt.Errorf("recording task %s: %w", t.ID, err))
	}
	r.metrics.observe(&before, t)

	switch stored := r.row.Value; {
	case stored.Reopened > stored.Handled:
		return bus.Delay(0)
	case stored.Due():
		return bus.Delay(min(time.Until(t.NextAttempt), sooner))
	}
	r.wakeFollowers(ctx)
	return bus.Ack()
}

// record copies what this run owns into the stored record.
func (r *run) record(stored *task.Record) {
	t := &r.task
	if stored.Reopened == t.Reopened && (stored.Gone != nil) == r.wasGone {
		// Nothing arrived meanwhile, so what the attempt read is the latest word.
		stored.Owner, stored.Gone, stored.Deleting = t.Owner, t.Gone, t.Deleting
	}
	if stored.Reopened == t.Reopened {
		stored.Release = t.Release
		if r.skipSpent && t.State == task.Skipped {
			stored.SkippedBy = ""
		}
	}
	stored.Charged, stored.Gate, stored.NewestFenced = t.Charged, t.Gate, t.NewestFenced
	stored.Status, stored.Handled, stored.Lease = t.Status, t.Reopened, nil
	stored.Failures, stored.Crashes, stored.Took, stored.Interests = t.Failures, 0, t.Took, t.Interests
	stored.Announced, stored.Announcements = t.Announced, t.Announcements
}

func (r *run) succeed(outcome action.Outcome) {
	t, now := &r.task, time.Now().UTC()
	if outcome.Ended() && !t.State.Ended() {
		t.Attempts++
	}
	t.Failures, t.FailingSince, t.NextAttempt = 0, time.Time{}, time.Time{}
	if t.State == task.Done && outcome.Reason == action.Superseded {
		return // The work was done before the name passed on.
	}
	t.State, t.Reason, t.Message = task.State(outcome.Verdict), outcome.Reason, text.Clip(outcome.Message, maxMessage)
	t.Blockers, t.BlockerCount = head(outcome.Blockers, task.MaxBlockers)
	t.Kept, t.KeptCount = head(r.attempt.Kept(), task.MaxBlockers)
	if t.NewestFenced = r.attempt.NewestFenced(); len(r.plan) > 0 || !t.DryRun {
		t.Plan, t.PlanCount = head(r.plan, task.MaxPlan)
	}
	if t.DryRun && t.State == task.Done {
		t.Reason, t.Message = "Planned", "dry run: "+text.Count(t.PlanCount, "change")+" planned, none made"
	}

	if outcome.Verdict != action.Waiting || outcome.Patient {
		t.WaitingSince = time.Time{}
	} else if t.WaitingSince.IsZero() {
		t.WaitingSince = now
	}
	untilStuck := t.WaitingSince.Add(r.rule.StuckAfter.Duration).Sub(now)
	t.Stuck = !t.WaitingSince.IsZero() && untilStuck <= 0
	if outcome.Ended() {
		return
	}
	delay := wait.Jitter(fallback, 0.2)
	if outcome.Recheck > 0 {
		delay = min(delay, outcome.Recheck)
	}
	if untilStuck > 0 {
		delay = min(delay, untilStuck)
	}
	t.NextAttempt = now.Add(delay)
}

func (r *run) fail(failure error) {
	t, now := &r.task, time.Now().UTC()
	t.Attempts++
	if t.Failures++; t.FailingSince.IsZero() {
		t.FailingSince = now
	}
	t.Message = text.Clip(text.Redact(failure.Error()), maxMessage)
	t.LastError, t.Stuck, t.NextAttempt = t.Message, false, time.Time{}
	t.Blockers, t.BlockerCount = []events.Blocker{}, 0
	switch {
	case action.IsPermanent(failure):
		t.State, t.Reason = task.Dead, "PermanentError"
	case now.Sub(t.FailingSince) >= r.rule.Retry.GiveUpAfter.Duration:
		t.State, t.Reason = task.Dead, "GaveUp"
	default:
		t.State, t.Reason, t.NextAttempt = task.Retrying, "Error", now.Add(r.rule.Retry.Delay(t.Failures))
	}
}

// announce tells the log of the task's status, unless a re-check changed nothing.
func (r *run) announce(ctx context.Context) error {
	t := &r.task
	status := fmt.Sprint(t.State, "/", t.Reason, "/", t.Stuck)
	if status == t.Announced {
		return nil
	}
	event := t.Event(events.Type(events.TypePrefix+"task."+string(t.State)), strconv.Itoa(t.Announcements), status)
	err := r.env.Bus.Publish(ctx, event)
	if r.env.Health.Set("event log", err); err != nil {
		return err
	}
	t.Announced, t.Announcements = status, t.Announcements+1

	level := slog.LevelInfo
	if t.State == task.Pending {
		level = slog.LevelDebug
	} else if t.Stuck || t.State == task.Retrying || t.State == task.Held || t.State == task.Dead {
		level = slog.LevelWarn
	}
	slog.Log(ctx, level, "task changed", "state", t.State, "task", t.ID, "hub", t.Hub, "rule", t.Rule,
		"owner", t.Owner.String(), "reason", t.Reason, "message", t.Message)
	return nil
}

// head returns a copy of the first items, never nil, and the count of all.
func head[T any](items []T, limit int) ([]T, int) {
	return append([]T{}, items[:min(len(items), limit)]...), len(items)
}
