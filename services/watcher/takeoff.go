package watcher

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/safety/uninstall"
	"github.com/sexton-hq/sexton/internal/task"
)

// takeOff removes a CleanupRule's finalizer as "sexton uninstall" would, and counts into the hold what is left.
func (w *watcher) takeOff(ctx context.Context, state *manager.State, h *hub.Hub, hold *inventory.Hold) error {
	if err := w.brakes.Refresh(ctx, h); err != nil {
		return err
	}
	if shared, err := w.heldUnderOtherName(ctx, state, *hold); err != nil || shared {
		return err
	}
	former := formerRule(state, *hold)
	finding, err := w.findCarriers(ctx, h, former)
	if err != nil {
		return w.unlessNeverListed(ctx, *hold, err)
	}
	// An adopted finalizer is another controller's to finish.
	guarded := slices.DeleteFunc(slices.Clone(finding.Unfinished), func(owner *hub.Object) bool {
		return !policy.IsOwn(hold.Finalizer, owner.Added(hold.Finalizer))
	})
	if err := w.askAbout(ctx, state.Rules.Objects().Get(hold.Rule), guarded); err != nil {
		return err
	}
	var changes []guard.Change
	for _, owner := range finding.Remove {
		anothers, err := w.brakes.IsAnothers(ctx, h, former, owner.Labels)
		if err != nil {
			return err
		}
		if !anothers {
			changes = append(changes, guard.RemoveFinalizer(owner, hold.Finalizer))
		}
	}
	// Only the next round's list shows that they are off.
	hold.Guarding = len(changes) + len(guarded)
	hold.Owners = len(changes) + len(finding.Unfinished) + len(finding.Adopted)
	if len(changes) == 0 {
		return nil
	}
	// A replica whose watch is behind must not undo what the others do under a newer rule.
	source, err := w.manager.Clients.Get(state.Discovery.Hub)
	if err != nil {
		return err
	}
	if current, err := discover.IsCurrent(ctx, source, state, h.Name); err != nil || !current {
		return err
	}
	g := w.brakes.Guard(h, former)
	g.Ledger = ledger{w, h, former, ctx.Done()}
	_, err = g.Apply(ctx, changes...)
	return err
}

// askAbout gives each terminating owner a real task, if the rule as it is now opens none: it has become a dry
// run, or has left the hub or the type. The task rests, and a person's skip lets the owner go.
func (w *watcher) askAbout(ctx context.Context, r *rule.Rule, owners []*hub.Object) error {
	for _, owner := range owners {
		hubName := owner.Type.Hub.Name
		if r == nil || !owner.Terminating() || !r.DryRun && r.Covers(hubName, r.Worker, owner.Type.Resource.String()) {
			continue
		}
		subject := task.Subject{Hub: hubName, Rule: events.Rule{Name: r.Name, Worker: r.Worker}, Owner: rule.Set{r}.Fit(owner.Summary())}
		if err := w.tasks.Open(ctx, task.Cause{Subject: subject, Starts: true, Listed: true}); err != nil {
			return err
		}
	}
	return nil
}

// formerRule returns a rule that stands for a hold.
func formerRule(state *manager.State, hold inventory.Hold) *rule.Rule {
	former := &rule.Rule{Name: hold.Rule, Finalizer: hold.Finalizer, Trigger: policy.Trigger{Delete: true}}
	if r := state.Rules.On(hold.Hub).Watching(hold.Resource.String()).Get(hold.Rule); r != nil && r.Deleted() {
		former.Trigger.Maintenance, former.Watch.Maintenance = r.Trigger.Maintenance, r.Watch.Maintenance
	}
	former.Watch.Resources = []hub.Resource{hold.Resource}
	return former
}

func (w *watcher) findCarriers(ctx context.Context, h *hub.Hub, former *rule.Rule) (uninstall.Finding, error) {
	var unread error
	taskOf := func(ruleName, uid string) *apiv1.Task {
		row, err := w.tasks.Read(ctx, h.Name, task.ID(h.Name, events.Rule{Name: ruleName}, uid))
		unread = cmp.Or(unread, err)
		if row.Value == nil {
			return nil
		}
		return row.Value.View()
	}
	findings, err := uninstall.Request{Hub: h, Leftovers: []*rule.Rule{former}, Task: taskOf}.Plan(ctx)
	if err := errors.Join(err, unread); err != nil {
		return uninstall.Finding{}, err
	}
	return findings[0], nil
}

// heldUnderOtherName reports whether a living rule holds the finalizer on the same cluster.
func (w *watcher) heldUnderOtherName(ctx context.Context, state *manager.State, hold inventory.Hold) (bool, error) {
	twins, err := w.brakes.Twins(ctx)
	return slices.ContainsFunc(state.Rules.Watching(hold.Resource.String()), func(r *rule.Rule) bool {
		return r.Finalizer == hold.Finalizer && !r.Deleted() && !r.DryRun && slices.ContainsFunc(twins[hold.Hub], r.AppliesTo)
	}), err
}

// unlessNeverListed drops the refusal of a list that has never been allowed. No finalizer was added then,
// and a rule that was deleted for want of its rights must not wait for them.
func (w *watcher) unlessNeverListed(ctx context.Context, hold inventory.Hold, refusal error) error {
	row, err := w.inventory.Checkpoints.Get(ctx, inventory.CheckpointKey(hold.Hub, hold.Resource.String()))
	if err == nil && apierrors.IsForbidden(refusal) && (row.Value == nil || row.Value.Position.Version == "") {
		return nil
	}
	return refusal
}
