package watcher

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// recordHolds notes which finalizers the rules hold, and counts the owners that
// still carry one which no rule holds any more: those cannot be deleted. The hub
// is asked only while there are such finalizers.
func (w *watcher) recordHolds(ctx context.Context, h *hub.Hub, rules rule.Set) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		holds := map[string]*inventory.Hold{}
		for _, r := range rules {
			for _, resource := range r.Watch.Resources {
				hold := inventory.Hold{Hub: h.Name, Rule: r.Name, Resource: resource, Finalizer: r.Finalizer}
				if r.Finalizer != "" {
					holds[hold.Key()] = &hold
				}
			}
		}
		var removed []*inventory.Hold
		err := w.inventory.Holds.Scan(ctx, inventory.HoldsOf(h.Name), func(row bus.Row[inventory.Hold]) {
			if holds[row.Key] == nil {
				removed = append(removed, row.Value)
			}
		})
		for _, hold := range removed {
			holds[hold.Key()] = countOwners(ctx, h, *hold)
		}
		for key, hold := range holds {
			_, failure := w.inventory.Holds.Update(ctx, key, func(row *bus.Row[inventory.Hold]) (bool, error) {
				changed := row.Value == nil || hold == nil || *row.Value != *hold
				if changed && hold != nil && hold.Removed {
					slog.Warn("no rule holds this finalizer any more; \"sexton status\" says how to take it off",
						"hub", h.Name, "rule", hold.Rule, "finalizer", hold.Finalizer, "owners", hold.Owners)
				}
				row.Value = hold
				return changed, nil
			})
			err = errors.Join(err, failure)
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("could not record the rules' finalizers", "hub", h.Name, "error", err)
		}
	}, time.Minute)
}

// countOwners returns the hold of a removed rule, or nil if nothing is left of it.
func countOwners(ctx context.Context, h *hub.Hub, hold inventory.Hold) *inventory.Hold {
	hold.Removed, hold.Owners, hold.Problem = true, 0, ""
	err := h.Each(ctx, hold.Resource, false, func(object *hub.Object) {
		if object.HasFinalizer(hold.Finalizer) {
			hold.Owners++
		}
	})
	if err != nil {
		hold.Problem = text.Clip(err.Error(), 500)
	} else if hold.Owners == 0 {
		return nil
	}
	return &hold
}
