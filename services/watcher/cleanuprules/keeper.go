// Package cleanuprules is the part of the watcher that looks after the CleanupRule objects themselves: it
// keeps their status, and lets a deleted one go when nothing depends on it any more.
package cleanuprules

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task"
)

// How often the objects are looked at: briskly for a while after a change, and otherwise at leisure.
const (
	brisk    = 250 * time.Millisecond
	briskFor = 10 * time.Second
	leisure  = 2 * time.Second
	// What the processes have said is used for this long while every rule is ready.
	factsLast = 10 * time.Second
)

// Keeper keeps the objects. Any number may run: each write is on condition that the object is as it was read.
type Keeper struct {
	process.Shared
	tasks     *task.Store
	inventory *inventory.Inventory
	counts    *counts
}

// New returns the keeper of a process.
func New(shared process.Shared) *Keeper {
	return &Keeper{
		Shared: shared, tasks: task.NewStore(shared.Bus), inventory: inventory.New(shared.Bus),
		counts: &counts{hubs: map[string]map[counted]int{}},
	}
}

// Jobs is the keeper's plan. A process that only plans leaves the objects to the installation that acts.
func (k *Keeper) Jobs(state *manager.State, hubName string) []manager.Job {
	if !state.Discovery.Rules || k.DryRun {
		return nil
	}
	count := func(ctx context.Context, job *manager.Scope) {
		report := job.Part("counting the tasks of CleanupRules")
		job.Go(func() { k.counts.follow(ctx, k.tasks, hubName, report) })
	}
	jobs := []manager.Job{{Hub: hubName, Name: "counts of CleanupRules", BusOnly: true, Start: count}}
	if hubName != state.Discovery.Hub {
		return jobs
	}
	keep := func(ctx context.Context, job *manager.Scope) { job.Go(func() { k.run(ctx, job) }) }
	return append(jobs, manager.Job{Hub: hubName, Name: "CleanupRules", Start: keep})
}

func (k *Keeper) run(ctx context.Context, job *manager.Scope) {
	var known *facts
	var changedAt time.Time
	// free holds, by UID, since when nothing has depended on a deleted object.
	free := map[string]time.Time{}
	for {
		state, objects := k.Manager.Current(), k.Source.Rules()
		if known == nil || known.state != state {
			changedAt = time.Now()
		}
		unready := func(o manager.RuleObject) bool { return objects[o.Name].Status.Ready().Reason != discover.InForce }
		settled := !slices.ContainsFunc(state.Objects, unready)
		if known == nil || known.state != state || !settled || time.Since(known.readAt) > factsLast {
			known = k.newFacts(state)
		}
		var failure error
		stillClear := map[string]time.Time{}
		for _, verdict := range state.Objects {
			object := objects[verdict.Name]
			if object.UID != verdict.UID || object.Generation != verdict.Generation {
				continue // The state is about to follow.
			}
			since := cmp.Or(free[object.UID], time.Now())
			isClear, err := k.keep(ctx, known, verdict, object, since)
			if isClear {
				stillClear[object.UID] = since
			}
			if err != nil && !errors.Is(err, guard.ErrStale) && !errors.Is(err, guard.ErrUnchanged) {
				failure = fmt.Errorf("%s: %w", object.Name, err)
			}
		}
		free = stillClear
		if ctx.Err() == nil {
			job.Note("keeping the CleanupRules", failure)
		}
		again := leisure
		if !settled && time.Since(changedAt) < briskFor {
			again = brisk
		}
		select {
		case <-ctx.Done():
			return
		case <-state.Replaced():
		case <-time.After(again):
		}
	}
}

// keep makes the next write that an object needs. It reports whether that is deleted, and nothing depends on it.
func (k *Keeper) keep(
	ctx context.Context, known *facts, verdict manager.RuleObject, object discover.Rule, clearSince time.Time,
) (isClear bool, _ error) {
	g, read := &guard.Guard{}, new(*object.Object) // A write changes the copy.
	switch guarded := read.HasFinalizer(discover.Finalizer); {
	case !guarded && !verdict.Deleted:
		return false, g.Report(ctx, guard.AddFinalizer(read, discover.Finalizer).Do)
	case !guarded:
		return false, nil
	}
	standing := known.standing(ctx, verdict)
	if verdict.Deleted {
		standing.waitsFor = k.dependents(ctx, known, verdict)
		isClear = len(standing.waitsFor) == 0
	}
	if isClear && time.Since(clearSince) >= grace {
		return true, k.letGo(ctx, known.state, read)
	}
	return isClear, writeStatus(ctx, g, read, object.Status, standing.status(object.Status, time.Now()))
}

func writeStatus(ctx context.Context, g *guard.Guard, object *hub.Object, before, now discover.Status) error {
	if reflect.DeepEqual(before, now) {
		return nil
	}
	encoded, err := json.Marshal(now)
	if err != nil {
		return err
	}
	return g.ReplaceStatus(ctx, object, encoded)
}
