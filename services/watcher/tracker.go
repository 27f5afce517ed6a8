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

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

// How many names of one type are worked on at once.
const (
	recorders = 8
	patchers  = 4
	// An admission webhook may hang for some owners only.
	mostPatchers = 64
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
	calendar   *calendar
	warnings   *warnings
	report     func(error)
	// statusChanged has the checkpoint written early, so that a status is current.
	statusChanged chan struct{}

	// uninstalled also guards warnedOf.
	uninstalled hub.Shared[[]string]
	warnedOf    []string
	// historyFailures counts the failed reads of the history in a row.
	historyFailures int

	mu sync.Mutex
	// problem is why the watch is not open.
	problem  error
	progress progress
	// position is how far the changes have been queued. Its Rules are set only while it is
	// an earlier process's.
	position inventory.Position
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
		warnings: &warnings{show: job.Warn, undecided: map[string]map[string]string{}},
	}
	t.sightings = newBacklog(t.record, supersedes, func(err error) { job.Report(part+": inventory", err) })
	// One object that refuses a patch says nothing about readiness.
	t.finalizers = newBacklog(t.adjustFinalizers, func(_, _ candidate) bool { return true },
		func(err error) { job.Note(part+": finalizers", err) })
	expiring := newBacklog(func(ctx context.Context, _ string, cause task.Cause) error { return t.tasks.Open(ctx, cause) },
		func(_, _ task.Cause) bool { return true }, func(err error) { job.Report(part+": expiry", err) })
	t.calendar = newCalendar(t.hub.Now, func(cause task.Cause) { expiring.add(cause.TaskID(), cause) })

	job.Go(func() { expiring.run(ctx, recorders, recorders) })
	job.Go(func() { t.sightings.run(ctx, recorders, recorders) })
	job.Go(func() { t.finalizers.run(ctx, patchers, mostPatchers) })
	job.Go(func() { t.writeCheckpoints(ctx) })
	job.Go(func() { t.followRules(ctx) })
}

func (t *tracker) rules() rule.Set {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inForce
}

func (t *tracker) needsContent() bool {
	return slices.ContainsFunc(t.rules(), func(r *rule.Rule) bool {
		return r.NeedsContent() || t.resource.PausesBySpec() && !r.Action.RunsWhenKept
	})
}

// followRules follows the type under each version of its rules in turn.
func (t *tracker) followRules(ctx context.Context) {
	rulesIn := func(state *manager.State) rule.Set {
		return state.Rules.On(t.hub.Name).WithTasks().Watching(t.resource.String())
	}
	for ctx.Err() == nil {
		state := t.manager.Current()
		t.mu.Lock()
		t.inForce, t.relisting = rulesIn(state), true
		t.mu.Unlock()
		unchanged, stop := t.manager.While(ctx, state, func(s *manager.State) string { return rulesIn(s).Digest() })
		var probing sync.WaitGroup
		probing.Go(func() { t.takeProbes(unchanged, stop) })
		t.follow(unchanged)
		stop()
		probing.Wait()
		t.calendar.clear()
	}
}

// follow lists the type and watches it until ctx ends.
func (t *tracker) follow(ctx context.Context) {
	absent := false
	t.hub.Follow(ctx, hub.Follower{
		Resource: t.resource,
		Content:  t.needsContent(),
		Verify: func(ctx context.Context) error {
			return cmp.Or(t.inventory.Verify(ctx, t.hub), t.readCheckpoint(ctx))
		},
		Sync: func(ctx context.Context, kind *hub.Type) (string, error) {
			t.checkScopes(kind)
			return t.catchUp(ctx, kind)
		},
		Changed: func(object *hub.Object, deleted bool) {
			t.queue(t.stampChange(t.see(object, deleted), object.ResourceVersion))
		},
		Reached: t.reach,
		Quiet:   t.wasQuiet,
		Status: func(err error) {
			if hub.IsAbsent(err) && !absent {
				slog.Info("waiting for a type to be installed", "hub", t.hub.Name, "resource", t.resource.String())
				// A CRD that is confirmed removed is as good as a complete, empty list.
				_, listErr := t.catchUp(ctx, nil)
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

// see queues the changes that an object's finalizers need, notes when it expires, and returns its sighting.
func (t *tracker) see(object *hub.Object, deleted bool) sighting {
	seen := t.describe(object)
	seen.deleted = deleted
	t.schedule(object, seen)
	if object.NameTooLong() && len(seen.rules) > 0 && !deleted {
		slog.Warn("leaving an object alone, as its name is too long to store", "hub", t.hub.Name, "object", object.Ref().UID,
			"resource", t.resource.String(), "rules", seen.rules)
	}
	if !deleted && len(t.finalizerChanges(object, nil)) > 0 {
		// A patch gives its object a later version, which the watch must not take for one that it has reached.
		t.finalizers.add(t.key(seen), candidate{new(*object), time.Now()})
	}
	return seen
}

func (t *tracker) key(seen sighting) string { return inventory.Key(t.hub.Name, seen.object.Ref) }

func (t *tracker) queue(seen sighting) {
	if !seen.unnamed {
		t.sightings.add(t.key(seen), seen)
	}
}

// onOtherCluster reports whether the hub is stopped because it points elsewhere.
func (t *tracker) onOtherCluster() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Is(t.problem, inventory.ErrOtherCluster)
}
