package watcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// holdsJob returns the job that notes which finalizers the rules hold, and looks after those that no
// rule holds any more: their owners cannot be deleted. The hub is asked only while there are such finalizers.
func (w *watcher) holdsJob(state *manager.State, hubName string) manager.Job {
	digest := state.Rules.On(hubName).Digest()
	for _, object := range state.Objects {
		digest += fmt.Sprint(object.UID, object.Deleted)
	}
	follow := func(ctx context.Context, h *hub.Hub) {
		for soon := time.Second; ; soon = min(2*soon, time.Minute) {
			again, err := w.recordHolds(ctx, h, soon)
			if err != nil && ctx.Err() == nil {
				slog.Warn("could not record the rules' finalizers", "hub", h.Name, "error", err)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(again):
			}
		}
	}
	start := func(ctx context.Context, job *manager.Scope) { job.Go(func() { follow(ctx, job.Hub) }) }
	return manager.Job{Hub: hubName, Name: "finalizers of removed rules", Digest: digest, Start: start}
}

// holdsOf returns the holds of the rules in force by key. Where several rules have one, a living one
// comes before a deleted one, and that before a dry run.
func holdsOf(rules rule.Set, hubName string) map[string]*inventory.Hold {
	rank := func(r *rule.Rule) int {
		return slices.Index([]bool{r.DryRun, r.Deleted(), true}, true)
	}
	holds := map[string]*inventory.Hold{}
	for _, r := range slices.SortedStableFunc(slices.Values(rules), func(a, b *rule.Rule) int { return rank(a) - rank(b) }) {
		for _, resource := range r.Watch.Resources {
			hold := inventory.Hold{Hub: hubName, Rule: r.Name, Resource: resource, Finalizer: r.Finalizer}
			if r.Object != nil {
				hold.Object, hold.Deleted, hold.Finalizer = r.Object.UID, r.Deleted(), r.Object.Holds
			}
			if hold.Finalizer != "" {
				holds[hold.Key()] = &hold
			}
		}
	}
	return holds
}

// recordHolds makes one round, and returns when the next is due: soon, if something is left to take off.
func (w *watcher) recordHolds(ctx context.Context, h *hub.Hub, soon time.Duration) (again time.Duration, _ error) {
	state := w.manager.Current()
	holds := holdsOf(state.Rules.On(h.Name).WithTasks(), h.Name)
	err := w.inventory.Holds.Scan(ctx, inventory.HoldsOf(h.Name), func(row bus.Row[inventory.Hold]) {
		if holds[row.Key] == nil {
			row.Value.Removed = true
			holds[row.Key] = row.Value
		}
	})
	again = time.Minute
	for key, hold := range holds {
		if hold.Removed || hold.Deleted {
			w.settle(ctx, state, h, hold)
		}
		if ctx.Err() != nil {
			return again, ctx.Err()
		}
		if hold.Object != "" && (hold.Guarding > 0 || hold.Problem != "") {
			again = min(again, soon)
			if hold.Deleted && !hold.Removed { // The object waits for it.
				again = min(again, 10*time.Second)
			}
		}
		if hold.Removed && hold.Owners == 0 && hold.Problem == "" {
			hold = nil
		}
		err = errors.Join(err, w.storeHold(ctx, key, hold))
	}
	if err != nil {
		again = min(again, soon)
	}
	return again, err
}

func (w *watcher) storeHold(ctx context.Context, key string, hold *inventory.Hold) error {
	_, err := w.inventory.Holds.Update(ctx, key, func(row *bus.Row[inventory.Hold]) (bool, error) {
		changed := row.Value == nil || hold == nil || *row.Value != *hold
		if changed && hold != nil && hold.Removed && hold.Guarding == 0 {
			slog.Warn("no rule holds this finalizer any more; \"sexton status\" says how to take it off",
				"hub", hold.Hub, "rule", hold.Rule, "finalizer", hold.Finalizer, "owners", hold.Owners)
		}
		row.Value = hold
		return changed, nil
	})
	return err
}

// settle counts the owners that carry a finalizer which is added no more. That of a CleanupRule it also
// takes off, if it knows that the object was edited or deleted. One that is merely missing proves nothing:
// its cluster may have been rebuilt.
func (w *watcher) settle(ctx context.Context, state *manager.State, h *hub.Hub, hold *inventory.Hold) {
	edited := false
	for _, object := range state.Objects {
		if object.UID == hold.Object {
			hold.Deleted, edited = object.Deleted, object.InForce.Spec != ""
		}
	}
	hold.Owners, hold.Guarding, hold.Problem = 0, 0, ""
	var err error
	if (hold.Deleted || edited) && state.Discovery.Rules && !w.dryRun {
		err = w.takeOff(ctx, state, h, hold)
	} else {
		err = h.Each(ctx, hold.Resource, false, func(object *hub.Object) {
			if object.HasFinalizer(hold.Finalizer) {
				hold.Owners++
			}
		})
	}
	if err != nil {
		hold.Problem = text.Clip(err.Error(), 500)
	}
}
