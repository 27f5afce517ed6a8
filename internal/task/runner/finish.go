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
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	// After maxCrashes attempts in a row that never reported back, the task may be
	// what kills the process. It then counts as failing, and backs off.
	maxCrashes = 10
	// fallback is the timer of a wait that a watch should end.
	fallback = 20 * time.Minute
)

// catchUp tells the log what it has yet to hear of the task, before any new work.
func (r *run) catchUp(ctx context.Context) error {
	if t := r.claimed; t.Crashes >= maxCrashes && t.SkippedBy == "" {
		return fmt.Errorf("the worker stopped during each of the last %d attempts", t.Crashes)
	}
	if err := r.publishIntended(ctx); err != nil || r.claimed.State != apiv1.Pending {
		return err
	}
	return r.announce(ctx, r.claimed)
}

// abandon hands the task back untried.
func (r *run) abandon(ctx context.Context) bus.Reply {
	// If this fails, the lease runs out.
	_, _ = r.store(ctx, time.Now(), func(p task.Progress) task.Input { return task.Abandon{Progress: p} })
	r.waker.abandon(r.claimed.ID)
	return bus.Delay(0)
}

// finish logs and stores the attempt's result, and says when the task comes back.
func (r *run) finish(ctx context.Context, outcome action.Outcome, failure error) bus.Reply {
	now, result := time.Now(), r.result
	result.Claimed, result.Seen, result.Outcome, result.Failure = r.claimed, r.seen, outcome, failure
	result.Seen.Owner = r.state.Rules.Fit(r.seen.Owner)
	result.Took, result.Interests = now.Sub(r.started), r.waker.interests(r.claimed.ID)
	result.RuleDigest = r.rule.WorkDigest
	result.StuckAfter, result.GiveUpAfter = r.rule.StuckAfter.Duration, r.rule.Retry.GiveUpAfter.Duration
	result.RetryDelay, result.Fallback = r.rule.Retry.Delay(r.claimed.Failures+1), wait.Jitter(fallback, 0.2)
	input := func(p task.Progress) task.Input {
		result.Progress = p
		return result
	}
	// The log hears first: after a crash it may hear twice, but it never misses one.
	announce := func() error {
		progress := r.progress
		progress.Lease = r.lease()
		after, err := task.Apply(r.stored(), input(progress), now)
		if err != nil {
			return err
		}
		return r.announce(ctx, after)
	}
	if result.Failure == nil && r.claimed.DryRun && r.rule.DryRun {
		result.Failure = r.publishPlan(ctx, result.Plan)
	}
	if result.Failure == nil {
		result.Failure = announce()
	}
	if result.Failure != nil && !errors.Is(result.Failure, task.ErrLeaseLost) {
		_ = announce() // The record still says why, and a later attempt tells the log.
	}

	r.noteEnding(result)
	stored, err := r.store(ctx, now, input)
	if err != nil {
		r.waker.abandon(r.claimed.ID)
		return bus.Failed(fmt.Errorf("recording task %s: %w", r.claimed.ID, err))
	}
	sooner := r.waker.end(stored, r.row.Revision, outcome.Blockers)
	r.metrics.observe(r.claimed, stored)
	switch {
	case stored.Reopened > stored.Handled:
		return bus.Delay(0)
	case stored.Due():
		return bus.Delay(min(time.Until(stored.NextAttempt), sooner))
	}
	r.wakeFollowers(ctx)
	if stored.Hang != nil {
		return bus.Delay(max(time.Until(stored.Hang.CheckAt), 0))
	}
	return bus.Ack()
}

// announce tells the log of the task's status, unless a re-check changed nothing.
func (r *run) announce(ctx context.Context, t *task.Record) error {
	status := fmt.Sprint(t.State, "/", t.Reason, "/", t.Stuck)
	if t.Reason == policy.Expiring || t.Reason == policy.Delayed {
		status += "/" + t.Until.Format(time.RFC3339Nano) // A date that moves is news.
	}
	if status == r.progress.Announced {
		return nil
	}
	kind := events.Type(events.TypePrefix + "task." + string(t.State))
	err := r.publish(ctx, t.Event(kind, strconv.Itoa(r.progress.Announcements), status))
	if err == nil && t.State == apiv1.Retrying && t.Stuck && !r.claimed.Stuck {
		// Whoever asks to hear of stuck tasks does not listen to every failure.
		err = r.Bus.Publish(ctx, t.Event(events.TaskStuck, t.WaitingSince.String()))
	}
	r.Health.Met("event log", err)
	if err != nil {
		return err
	}
	r.note(func(p *task.Progress) { p.Announced, p.Announcements = status, p.Announcements+1 })

	level := slog.LevelInfo
	if t.State == apiv1.Pending {
		level = slog.LevelDebug
	} else if t.Stuck || t.State == apiv1.Retrying || t.State == apiv1.Held || t.State == apiv1.Dead {
		level = slog.LevelWarn
	}
	slog.Log(ctx, level, "task changed", "state", t.State, "task", t.ID, "hub", t.Hub, "rule", t.Rule,
		"owner", t.Owner.String(), "reason", t.Reason, "message", t.Message)
	return nil
}

// wakeFollowers wakes the tasks that come after this one. They also have a timer, and
// one that has declined is opened again by the next list, so a lost wake only delays them.
func (r *run) wakeFollowers(ctx context.Context) {
	for _, follower := range r.state.Rules.On(r.hub.Name).Following(r.rule.Name) {
		subject := task.Subject{Hub: r.hub.Name, Rule: follower.Ref(), Owner: r.seen.Owner}
		_ = r.tasks.Open(ctx, task.Cause{Subject: subject, PredecessorEnded: true})
	}
}
