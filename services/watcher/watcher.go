// Package watcher turns what happens to owners into facts in the log. It keeps the
// inventory, and the rules' finalizers on their owners.
//
// Any number of watchers may run at once: compare-and-set on the inventory decides
// each fact, so they need no leader.
package watcher

import (
	"context"
	"slices"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/process/rbac"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/uninstall"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/services/watcher/cleanuprules"
)

// Service is the watcher.
var Service = process.Service{Name: "watcher", Start: start, Access: access}

// watcher is what the work on every hub and type has in common.
type watcher struct {
	manager   *manager.Manager
	bus       *bus.Bus
	brakes    *brake.Brakes
	health    *health.Board
	inventory *inventory.Inventory
	tasks     *task.Store
	// dryRun says that the process was started with --dry-run.
	dryRun bool
}

func start(_ context.Context, shared process.Shared) (manager.Plan, error) {
	w := &watcher{
		manager: shared.Manager, bus: shared.Bus, brakes: shared.Brakes, health: shared.Health,
		inventory: inventory.New(shared.Bus), tasks: task.NewStore(shared.Bus), dryRun: shared.DryRun,
	}
	objects := cleanuprules.New(shared)
	return func(state *manager.State, hubName string) []manager.Job {
		return append(w.jobs(state, hubName), objects.Jobs(state, hubName)...)
	}, nil
}

func (w *watcher) jobs(state *manager.State, hubName string) []manager.Job {
	rules := state.Rules.On(hubName)
	jobs := []manager.Job{w.brakes.Job(hubName), w.holdsJob(state, hubName)}
	// A tracker outlasts changes of its type's rules, so that it misses no deletion.
	for _, resource := range rules.WithTasks().Resources() {
		jobs = append(jobs, manager.Job{
			Hub: hubName, Name: "watch of " + resource.String(), Digest: resource.Version,
			Start: func(ctx context.Context, job *manager.Scope) { w.track(ctx, job, resource) },
		})
	}
	if !acts(rules) {
		return jobs
	}
	return append(jobs, w.brakes.MirrorJob(hubName))
}

// acts is false when every rule is a dry run, and nothing may be written.
func acts(rules rule.Set) bool {
	return slices.ContainsFunc(rules, func(r *rule.Rule) bool { return !r.DryRun })
}

func access(rules rule.Set, hubName string) []hub.Access {
	access := rbac.Hub()
	if acts(rules.On(hubName)) {
		access = append(access, brake.Access("create", "patch"), uninstall.MarkerAccess())
	}
	for _, r := range rules.On(hubName).WithTasks() {
		access = append(access, rbac.Owners(r)...)
	}
	return access
}
