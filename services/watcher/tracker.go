package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// How many names of one type are worked on at once.
const (
	recorders = 8
	patchers  = 4
)

// tracker follows one type on one hub.
type tracker struct {
	*watcher
	hub      *hub.Hub
	resource hub.Resource
	// Finalizers have their own backlog, so that adding thousands on a first start
	// does not delay a deletion.
	sightings  *backlog[sighting]
	finalizers *backlog[candidate]
	report     func(error)
	// statusChanged has the checkpoint written early, so that a status is current.
	statusChanged chan struct{}

	// uninstalled also guards warnedOf.
	uninstalled hub.Shared[[]string]
	warnedOf    []string

	mu sync.Mutex
	// problem is why the watch is not open, and checkpoint the latest one known.
	problem    error
	checkpoint time.Time
	// relisting is set while the watch is closed for a list under changed rules.
	relisting bool
	// inForce are the rules that watch the type, and refused says why some do not fit it.
	inForce rule.Set
	refused map[string]string
}

func (w *watcher) track(ctx context.Context, job *manager.Scope, resource hub.Resource) {
	part := resource.String()
	t := &tracker{
		watcher: w, hub: job.Hub, resource: resource,
		problem: health.ErrStarting, report: job.Part(part), statusChanged: make(chan struct{}, 1),
	}
	t.sightings = newBacklog(t.record, supersedes, func(err error) { job.Report(part+": inventory", err) })
	// One object that refuses a patch says nothing about readiness, so it is only logged.
	var patching health.Board
	t.finalizers = newBacklog(t.adjustFinalizers, func(_, _ candidate) bool { return true },
		func(err error) { patching.Set("hub "+t.hub.Name+": "+part+": finalizers", err) })

	job.Go(func() { t.sightings.run(ctx, recorders) })
	job.Go(func() { t.finalizers.run(ctx, patchers) })
	job.Go(func() { t.writeCheckpoints(ctx) })
	job.Go(func() { t.followRules(ctx) })
}

func (t *tracker) rules() rule.Set {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inForce
}

func (t *tracker) needsContent() bool {
	return slices.ContainsFunc(t.rules(), (*rule.Rule).NeedsContent)
}

// followRules follows the type under each version of its rules in turn.
func (t *tracker) followRules(ctx context.Context) {
	rulesIn := func(state *manager.State) rule.Set {
		return state.Rules.On(t.hub.Name).WithTasks().Watching(t.resource.String())
	}
	for version := ""; ctx.Err() == nil; {
		state := t.manager.Current()
		t.mu.Lock()
		t.inForce, t.relisting = rulesIn(state), true
		t.mu.Unlock()
		unchanged, stop := t.manager.While(ctx, state, func(s *manager.State) string { return rulesIn(s).Digest() })
		version = t.follow(unchanged, version)
		stop()
	}
}

// follow lists the type and watches it until ctx ends, and returns how far the watch
// came. With such a version to resume from, the list only shows the live objects to new
// rules: the watch goes on from there, and sees every deletion for itself.
func (t *tracker) follow(ctx context.Context, resume string) string {
	absent := false
	return t.hub.Follow(ctx, hub.Follower{
		Resource: t.resource,
		Content:  t.needsContent(),
		Verify:   func(ctx context.Context) error { return t.inventory.Verify(ctx, t.hub) },
		Sync: func(ctx context.Context, kind *hub.Type) (string, error) {
			t.checkScopes(kind)
			version, err := t.list(ctx, kind, resume == "")
			return cmp.Or(resume, version), err
		},
		Changed: func(object *hub.Object, deleted bool) { t.see(object, deleted, false) },
		Status: func(err error) {
			resume = ""
			if hub.IsAbsent(err) && !absent {
				slog.Info("waiting for a type to be installed", "hub", t.hub.Name, "resource", t.resource.String())
				// A CRD that is confirmed removed is as good as a complete, empty list.
				_, listErr := t.list(ctx, nil, true)
				err = cmp.Or(listErr, err)
			}
			absent = hub.IsAbsent(err)
			t.mu.Lock()
			changed := fmt.Sprint(t.problem) != fmt.Sprint(err) || t.relisting
			t.problem, t.relisting = err, false
			t.mu.Unlock()
			if changed && len(t.statusChanged) == 0 {
				t.statusChanged <- struct{}{}
			}
			if absent {
				err = nil
			}
			t.report(err)
		},
	})
}

// checkScopes makes the checks of the rules that need to know the type. A rule that is
// refused adds no finalizer, and its tasks wait until it has been corrected.
func (t *tracker) checkScopes(kind *hub.Type) {
	t.mu.Lock()
	defer t.mu.Unlock()
	refused := map[string]string{}
	for _, r := range t.inForce {
		err := r.CheckScope(kind.Namespaced)
		if err == nil {
			continue
		}
		refused[r.Name] = text.Clip(err.Error(), 1024)
		if refused[r.Name] != t.refused[r.Name] {
			slog.Error("a rule does not fit its hub, and is stopped there",
				"hub", t.hub.Name, "rule", r.Name, "error", err)
		}
	}
	t.refused = refused
}

// list takes in every object of the type, and with inferDeletions the absence of those
// that the inventory has and the list has not.
func (t *tracker) list(ctx context.Context, kind *hub.Type, inferDeletions bool) (version string, err error) {
	if err := t.readCheckpoint(ctx); err != nil {
		return "", err
	}
	listed := sets.New[string]()
	if kind != nil {
		version, err = kind.List(ctx, hub.Selection{}, t.needsContent(), func(object *hub.Object) error {
			listed.Insert(t.see(object, false, true))
			return nil
		})
	}
	if err == nil {
		// The connection may have moved to another cluster since it was checked.
		err = t.inventory.Verify(ctx, t.hub)
	}
	if err != nil || !inferDeletions {
		return version, err
	}
	keys := inventory.KeysOf(t.hub.Name, t.resource.String())
	return version, t.inventory.Entries.Scan(ctx, keys, func(row bus.Row[inventory.Entry]) {
		if entry := row.Value; !listed.Has(row.Key) && (entry.Gone == nil || len(entry.Unpublished) > 0) {
			t.sightings.add(row.Key, t.stamp(sighting{object: entry.Object, deleted: true, listed: true}))
		}
	})
}

// see queues what there is to do about an object, and returns its key.
func (t *tracker) see(object *hub.Object, deleted, listed bool) string {
	seen := t.describe(object)
	seen.deleted, seen.listed = deleted, listed
	key := inventory.Key(t.hub.Name, seen.object.Ref)
	t.sightings.add(key, t.stamp(seen))
	if !deleted && len(t.finalizerChanges(object, nil)) > 0 {
		t.finalizers.add(key, candidate{object, time.Now()})
	}
	return key
}

// onOtherCluster reports whether the hub is stopped because it points elsewhere.
func (t *tracker) onOtherCluster() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Is(t.problem, inventory.ErrOtherCluster)
}
