package runner

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// hanging says what holds a terminating owner, or returns "".
func hanging(owner *hub.Object) string {
	switch {
	case owner == nil || !owner.Terminating():
		return ""
	case len(owner.Finalizers) > 0:
	case owner.Type.Resource.String() == hub.Namespaces.String():
		return "the Namespace is still terminating, as Kubernetes has not emptied it"
	case owner.DeletionGracePeriodSeconds != nil && *owner.DeletionGracePeriodSeconds > 0:
		return "the owner is still terminating, as nothing has confirmed that it has stopped"
	default:
		return ""
	}
	var causes []string
	for _, name := range owner.Finalizers {
		if waitsFor := finalizers.Lookup(name).WaitsFor; waitsFor != "" {
			name += ", which waits for " + waitsFor
		}
		causes = append(causes, name)
	}
	return "the owner is still held by " + strings.Join(causes, "; and by ")
}

// holding returns the rules whose finalizer is on an owner.
func holding(owner *hub.Object, rules rule.Set) rule.Set {
	return rules.Where(func(r *rule.Rule) bool { return !r.DryRun && owner.HasFinalizer(r.Finalizer) })
}

// noteHanging has a task that ends look after its owner. If the task leaves something behind,
// that may be the very thing which the owner waits for, so it says so at once.
func (r *run) noteHanging(outcome action.Outcome) action.Outcome {
	ours := r.facts.Matches && r.facts.Triggered && !r.claimed.DryRun && r.claimed.Request == nil
	if !ours || !outcome.State.Ended() {
		return outcome
	}
	r.result.Hanging = hanging(r.current.Live)
	leaves := len(r.result.Kept) > 0 || outcome.State == apiv1.Skipped
	if r.result.Hanging != "" && leaves && len(holding(r.current.Live, r.state.Rules.On(r.hub.Name))) == 0 {
		outcome.Message += "; " + r.result.Hanging
	}
	return outcome
}

// checkHanging reads the owner of an ended task when its time has come. It runs no action.
func (r *runner) checkHanging(ctx context.Context, row task.Row) bus.Reply {
	t, rules := row.Value, r.Manager.Current().Rules.On(r.hub.Name)
	if wait := time.Until(t.Hang.CheckAt); wait > 0 {
		// A stale read must not delay a task that has been reopened.
		if err := r.tasks.Confirm(ctx, row); err != nil {
			return replyTo(err, t)
		}
		return bus.Delay(wait)
	}
	checked := task.OwnerChecked{Recheck: fallback}
	if current := rules.Get(t.Rule); current.Covers(t.Hub, t.Worker, t.Owner.Resource) {
		resource, _ := current.Watched(t.Owner.Resource)
		owner, err := r.hub.Find(ctx, resource, t.Owner.Namespace, t.Owner.Name, false)
		if err == nil && owner != nil && string(owner.UID) == t.Owner.UID {
			checked.Hanging = hanging(owner)
			checked.Explained, err = r.anyUnfinished(ctx, holding(owner, rules), t.Owner.UID)
		}
		if err != nil {
			return bus.Delay(unwatchedRecheck)
		}
		if checked.Explained {
			checked.Recheck = min(max(current.StuckAfter.Duration, unwatchedRecheck), fallback)
		}
	}
	if after, _ := task.Apply(t, checked, time.Now()); after.Hang != nil && after.Hang.Stuck && !t.Hang.Stuck {
		if err := r.Bus.Publish(ctx, after.Event(events.TaskStuck, t.Hang.Since.String())); err != nil {
			return bus.Failed(err)
		}
		slog.Warn("an owner still hangs after its task has ended",
			"task", t.ID, "hub", t.Hub, "rule", t.Rule, "owner", t.Owner.String(), "cause", checked.Hanging)
	}
	row, err := r.tasks.Put(ctx, row, checked, time.Now())
	if err != nil || row.Value.Hang == nil {
		return replyTo(err, t)
	}
	return bus.Delay(checked.Recheck)
}

// anyUnfinished reports whether one of the rules has a task for the owner that has not ended.
func (r *runner) anyUnfinished(ctx context.Context, rules rule.Set, ownerUID string) (bool, error) {
	for _, other := range rules {
		row, err := r.tasks.Read(ctx, r.hub.Name, task.ID(r.hub.Name, other.Ref(), ownerUID))
		if err != nil {
			return false, err
		}
		if t := row.Value; t != nil && t.Unfinished() {
			return true, nil
		}
	}
	return false, nil
}
