package runner

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/task"
)

func (r *run) takesSnapshots() bool {
	return r.Snapshots.Off == "" && r.rule.Snapshots && !r.rule.DryRun
}

// snapshot is the attempt's guard.Snapshot. What it notes is stored with the batch, before any
// of that is made.
func (r *run) snapshot(ctx context.Context, intended []events.Receipt, going []guard.Going) ([]string, error) {
	summary := r.progress.Snapshots
	defer r.note(func(p *task.Progress) { p.Snapshots = summary })
	var saved snapshot.Saved
	var failure error
	if len(going) > 0 && r.takesSnapshots() {
		going = r.withOwner(going)
		summary, failure = r.copyAhead(ctx, summary)
		if failure == nil {
			saved, failure = r.Snapshots.Save(ctx, r.hub.Name, r.claimed.ID, going)
			summary = summary.With(saved, time.Now())
		}
	}
	if err := r.refuseUncopied(ctx, failure); err != nil {
		return nil, err
	}
	if len(going) > 0 && (failure != nil || !r.takesSnapshots()) {
		summary = summary.WithGap(snapshot.Uncopied)
	} else if slices.ContainsFunc(going, r.isOwner) && !slices.Contains(saved.Outdated, r.seen.Owner.UID) {
		summary.Owner = true
	}
	for _, change := range intended {
		summary = summary.WithGap(snapshot.GapOf(change))
	}
	for _, object := range going {
		summary = summary.WithGap(snapshot.GapOfDeleting(object.Type.Resource.String()))
	}
	return saved.Outdated, nil
}

// copyAhead stores the dependents that Kubernetes may take along with the batch. One that cannot be
// read does not hold the batch up, as a later target never does.
func (r *run) copyAhead(ctx context.Context, summary snapshot.Summary) (snapshot.Summary, error) {
	find := r.current.Ahead
	if find == nil {
		return summary, nil
	}
	r.current.Ahead = nil
	objects, unread := find(ctx)
	var going []guard.Going
	for _, object := range objects {
		going = append(going, guard.Going{Object: object})
	}
	saved, err := r.Snapshots.Save(ctx, r.hub.Name, r.claimed.ID, going)
	if ctx.Err() == nil && (unread != nil || len(saved.Outdated) > 0) {
		summary = summary.WithGap(snapshot.Collected)
	}
	return summary.With(saved, time.Now()), err
}

func (r *run) isOwner(object guard.Going) bool { return string(object.UID) == r.seen.Owner.UID }

// withOwner adds a terminating owner that has no copy yet. It may go at any moment, and a rule
// without a finalizer gets no other chance.
func (r *run) withOwner(going []guard.Going) []guard.Going {
	live := r.current.Live
	if live == nil || !live.Terminating() || r.progress.Snapshots.Owner || slices.ContainsFunc(going, r.isOwner) {
		return going
	}
	return append(going, guard.Going{Object: live, Finalizer: r.rule.Finalizer})
}

// refuseUncopied returns why a batch must wait for its copies, or nil.
func (r *run) refuseUncopied(ctx context.Context, failure error) error {
	if ctx.Err() != nil || hub.IsNotServed(failure) {
		return errors.Join(ctx.Err(), failure)
	}
	decision := policy.Snapshot(policy.SnapshotFacts{
		Failure: failure, Failures: r.claimed.Failures, Held: r.claimed.Reason == policy.NoSnapshot,
		Approval: r.approval(),
	})
	if decision.Verdict == policy.Hold {
		// The hold is tried again as if it were one more failure.
		return &guard.HeldError{Reason: decision.Reason, Message: decision.Message, Recheck: r.rule.Retry.Delay(5)}
	}
	if decision.Allows() && failure != nil {
		slog.Warn("going on without copies, as approved", "task", r.claimed.ID, "error", failure)
	}
	return decision.Err
}
