package watcher

import (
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
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/service"
)

// How many names of one type are worked on at once.
const (
	recorders = 8
	patchers  = 4
)

// tracker follows one type on one hub.
type tracker struct {
	watchedType
	env *service.Env
	hub *hub.Hub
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
}

func newTracker(env *service.Env, client *hub.Hub, watched watchedType) *tracker {
	part := fmt.Sprintf("hub %s: %s", client.Name, watched.resource)
	t := &tracker{
		watchedType: watched, env: env, hub: client,
		problem: health.ErrStarting, report: env.Part(part), statusChanged: make(chan struct{}, 1),
	}
	t.sightings = newBacklog(t.record, supersedes, func(err error) { env.Health.Set(part+": inventory", err) })
	// One object that refuses a patch says nothing about readiness, so it is only logged.
	var patching health.Board
	t.finalizers = newBacklog(t.adjustFinalizers, func(_, _ candidate) bool { return true },
		func(err error) { patching.Set(part+": finalizers", err) })
	return t
}

func (t *tracker) start(ctx context.Context) {
	t.env.Loop(func() { t.sightings.run(ctx, recorders) })
	t.env.Loop(func() { t.finalizers.run(ctx, patchers) })
	t.env.Loop(func() { t.writeCheckpoints(ctx) })
	t.env.Go(func() error {
		// A type that is there from the start can still have the configuration refused.
		// Found later, the same mistake makes the rule's tasks dead instead.
		if kind, err := t.hub.Resolve(ctx, t.resource); err == nil {
			if err := t.checkScopes(kind); err != nil {
				return err
			}
		}
		t.follow(ctx)
		return nil
	})
}

func (t *tracker) follow(ctx context.Context) {
	absent := false
	t.hub.Follow(ctx, hub.Follower{
		Resource: t.resource,
		Content:  t.needsContent(),
		Verify:   func(ctx context.Context) error { return t.env.Inventory.Verify(ctx, t.hub) },
		Sync:     t.list,
		Changed:  func(object *hub.Object, deleted bool) { t.see(object, deleted, false) },
		Status: func(err error) {
			if hub.IsAbsent(err) && !absent {
				slog.Info("waiting for a type to be installed", "hub", t.hub.Name, "resource", t.resource.String())
				// A CRD that is confirmed removed is as good as a complete, empty list.
				if _, listErr := t.list(ctx, nil); listErr != nil {
					err = listErr
				}
			}
			absent = hub.IsAbsent(err)
			t.mu.Lock()
			changed := fmt.Sprint(t.problem) != fmt.Sprint(err)
			t.problem = err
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

// list takes in every object of the type, and then the absence of those that the
// inventory has and the list has not.
func (t *tracker) list(ctx context.Context, kind *hub.Type) (version string, err error) {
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
		err = t.env.Inventory.Verify(ctx, t.hub)
	}
	if err != nil {
		return "", err
	}
	return version, t.env.Inventory.Entries.Scan(ctx, inventory.KeysOf(t.hub.Name, t.resource.String()), func(row bus.Row[inventory.Entry]) {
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
	if !deleted && len(t.finalizerChanges(object)) > 0 {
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

func (t *tracker) needsContent() bool { return slices.ContainsFunc(t.rules, owner.NeedsContent) }
