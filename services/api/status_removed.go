package api

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/task"
)

// removedHubs holds the latest count of the work that removed hubs have left.
type removedHubs struct {
	found atomic.Pointer[[]apiv1.RemovedHub]
}

func (r *removedHubs) list() []apiv1.RemovedHub {
	if found := r.found.Load(); found != nil {
		return *found
	}
	return nil
}

// followRemovedHubs counts until ctx ends: after each change of the configuration, and now and then.
func (a *api) followRemovedHubs(ctx context.Context) {
	for {
		state, again := a.state(), time.Minute
		found, served, err := a.findRemovedHubs(ctx, state)
		if ctx.Err() != nil {
			return
		}
		a.Health.Note("looking for the work of removed hubs", err)
		if err == nil {
			a.removed.found.Store(&found)
		}
		if err != nil || served {
			again = 2 * time.Second
		}
		select {
		case <-ctx.Done():
		case <-state.Replaced():
		case <-time.After(again):
		}
	}
}

// findRemovedHubs passes over a hub that a process with another configuration still serves, and
// reports whether there is one.
func (a *api) findRemovedHubs(
	ctx context.Context, state *manager.State,
) (found []apiv1.RemovedHub, served bool, _ error) {
	if state.Unlisted != nil {
		return nil, false, nil //nolint:nilerr // No hub counts as removed until all are known.
	}
	clusters, err := a.Inventory.Clusters(ctx)
	if err != nil {
		return nil, false, err
	}
	configured := state.HubNames()
	for _, name := range slices.Sorted(maps.Keys(clusters)) {
		if slices.Contains(configured, name) {
			continue
		}
		reports, err := a.Reports.Read(ctx, name)
		if err != nil {
			return nil, false, err
		}
		if slices.ContainsFunc(reports, func(r process.Report) bool { return r.Current() && !r.Stopped }) {
			served = true
			continue
		}
		// Under its new name, a renamed hub opens new tasks for the owners that are still there.
		renamed := slices.ContainsFunc(configured, func(other string) bool { return clusters[other] == clusters[name] })
		removed := apiv1.RemovedHub{Name: name}
		err = a.Tasks.Scan(ctx, name, func(t *task.Record) {
			if !t.DryRun && !t.State.Ended() && (!renamed || t.Gone != nil) {
				removed.Unfinished++
			}
		})
		if err != nil {
			return nil, false, err
		}
		if removed.Unfinished > 0 {
			found = append(found, removed)
		}
	}
	return found, served, nil
}
