package finalizer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	// maxPasses ends an attempt whose objects keep changing under it.
	maxPasses = 20
	// maxClocks keeps a task's memory small. Further objects start their wait
	// when earlier ones have gone.
	maxClocks = 5000
)

// memory is what a task saves.
type memory struct {
	// Clocks holds when each object was first seen terminating, in Unix milliseconds.
	// Its deletionTimestamp would make everything old due at Sexton's first start.
	Clocks map[types.UID]int64 `json:"clocks"`
	// Charts holds each HelmRelease's chart by the release's name, as nothing else
	// leads to the chart once the release is gone.
	Charts map[string]claim `json:"charts"`
}

// pass is one read of an owner's objects, with the changes that are due.
type pass struct {
	*action.Attempt
	memory memory

	progress int
	timed    sets.Set[types.UID]
	// next is the earliest deadline that is still ahead.
	next     time.Time
	failures []error
	// partial is set when some objects could not be read.
	partial bool
	// settled is set when none of a cluster's releases is waiting for Flux.
	settled bool

	// What is waited for: terminating objects that will be released in time, those that only
	// other finalizers block, live ones, and those that Kubernetes still has a reason to hold.
	releasing, foreign, live, inUse []events.Blocker
	// paused holds the owner, if it is a paused Cluster that the rule leaves so.
	paused []events.Blocker
	// putOff is the wait for live objects that another controller keeps from being deleted.
	putOff *action.Outcome
	// delayed is why the live objects have not been changed, if the owner's pause is.
	delayed policy.Decision
	// inNamespace is set if a live object is in the owner, which is a terminating Namespace.
	inNamespace bool
	// holdsOwner is a finalizer of the rule's list that is on the owner, and that the rule leaves there.
	holdsOwner string
}

// converge makes passes until one changes nothing, and returns that one. So an
// outcome rests on fresh reads, and a conflict is simply tried again.
func converge(
	ctx context.Context, a *action.Attempt, reconcile func(context.Context, *pass) error,
) (*pass, error) {
	saved, err := action.Load[memory](a)
	if err != nil {
		return nil, err
	}
	if saved.Clocks == nil {
		saved = memory{Clocks: map[types.UID]int64{}, Charts: map[string]claim{}}
	}
	for count := 1; ; count++ {
		p := &pass{Attempt: a, memory: saved, timed: sets.New[types.UID]()}
		if err := reconcile(ctx, p); err != nil {
			return nil, err
		}
		// An object that could not be read keeps its clock, while there is room.
		if !p.partial || len(saved.Clocks) >= maxClocks {
			maps.DeleteFunc(saved.Clocks, func(uid types.UID, _ int64) bool { return !p.timed.Has(uid) })
		}
		if err := p.save(ctx); err != nil {
			return nil, err
		}
		if p.progress == 0 || a.Guard.DryRun {
			return p, nil
		}
		if count == maxPasses {
			p.wakeAt(time.Now().Add(time.Second))
			return p, nil
		}
	}
}

func (p *pass) save(ctx context.Context) error { return action.Save(ctx, p.Attempt, p.memory) }

// since returns when the task first saw the object terminating, which may be now.
func (p *pass) since(object *hub.Object) time.Time {
	p.timed.Insert(object.UID)
	started, known := p.memory.Clocks[object.UID]
	if !known {
		started = time.Now().UnixMilli()
		if len(p.memory.Clocks) < maxClocks {
			p.memory.Clocks[object.UID] = started
		}
	}
	return time.UnixMilli(started)
}

// due reports whether a terminating object has had this long. If not, the task
// is woken when it has. A dry run waits for nothing.
func (p *pass) due(object *hub.Object, wait time.Duration) bool {
	deadline := p.since(object).Add(wait)
	if p.Guard.DryRun || !time.Now().Before(deadline) {
		return true
	}
	p.wakeAt(deadline)
	return false
}

func (p *pass) wakeAt(deadline time.Time) {
	if p.next.IsZero() || deadline.Before(p.next) {
		p.next = deadline
	}
}

// tolerate notes an error that need not delay the other objects, and returns
// any other: a hold, a changed owner or a permanent error ends the attempt.
func (p *pass) tolerate(err error) error {
	switch {
	case hub.IsNotServed(err):
		p.failures = append(p.failures, err)
	case !action.IsFailure(err) || action.IsPermanent(err):
		return err
	default:
		if apierrors.IsForbidden(err) {
			err = fmt.Errorf(`%w; "sexton rbac" prints the roles that this rule needs`, err)
		}
		p.failures = slices.Insert(p.failures, 0, err)
	}
	return nil
}

// tolerateRead is tolerate for a read.
func (p *pass) tolerateRead(err error) error {
	p.partial = p.partial || err != nil
	return p.tolerate(err)
}

// apply makes one change to each of the objects.
func (p *pass) apply(ctx context.Context, objects []*hub.Object, change func(*hub.Object) guard.Change) error {
	var changes []guard.Change
	for _, object := range objects {
		changes = append(changes, change(object))
	}
	progress, err := p.Guard.Apply(ctx, changes...)
	p.progress += progress
	return p.tolerate(err)
}

// remove deletes live objects. A real run finds them terminating in its next pass.
// A dry run has none, so it gets them back to plan the further steps with.
func (p *pass) remove(ctx context.Context, objects []*hub.Object) (planned []*hub.Object, _ error) {
	progress, putOff, err := p.Delete(ctx, "", objects)
	p.progress += progress
	if putOff != nil {
		p.putOff = cmp.Or(p.putOff, putOff)
		p.wakeAt(time.Now().Add(putOff.Recheck))
	}
	if p.Guard.DryRun {
		return objects, err
	}
	for _, object := range objects {
		p.releasing = append(p.releasing, object.Blocker("to be deleted"))
	}
	return nil, p.tolerate(err)
}

// force takes the named finalizers, and no others, off the terminating objects
// that have had their time.
func (p *pass) force(ctx context.Context, terminating []*hub.Object, after time.Duration, finalizers ...string) error {
	var due []*hub.Object
	for _, object := range terminating {
		switch {
		case slices.ContainsFunc(finalizers, object.HasFinalizer):
			inUse, err := p.checkInUse(ctx, object, finalizers)
			if err != nil {
				return err
			}
			if inUse {
				continue
			}
			deadline := p.since(object).Add(after).UTC().Format(time.RFC3339)
			p.releasing = append(p.releasing, object.Blocker("to be forced at "+deadline))
			if p.due(object, after) {
				due = append(due, object)
			}
		case len(object.Finalizers) > 0 && !p.Guard.AssumedGone(object):
			p.foreign = append(p.foreign, object.Blocker("held by finalizers that this rule does not remove"))
		}
	}
	for _, finalizer := range finalizers {
		carrying := filter(due, func(object *hub.Object) bool { return object.HasFinalizer(finalizer) })
		change := func(object *hub.Object) guard.Change { return guard.ForceFinalizer(object, finalizer) }
		err := p.apply(ctx, carrying, change)
		if err != nil {
			return err
		}
	}
	if p.Guard.DryRun {
		p.releasing = nil // The plan has dealt with them.
	}
	return nil
}

// checkInUse notes an object on which one of Kubernetes' own finalizers still has its reason.
// It keeps its other finalizers too, and its clock starts only when that reason is gone.
func (p *pass) checkInUse(ctx context.Context, object *hub.Object, finalizers []string) (bool, error) {
	for _, finalizer := range finalizers {
		if !object.HasFinalizer(finalizer) {
			continue
		}
		decision, err := action.MayForce(ctx, object, finalizer)
		if err != nil {
			return true, p.tolerateRead(err)
		}
		if !decision.Allows() {
			p.inUse = append(p.inUse, object.Blocker(decision.Message))
			p.wakeAt(time.Now().Add(failingRecheck))
			return true, nil
		}
	}
	return false, nil
}

// leave waits for live objects, any of which may start terminating later.
func (p *pass) leave(objects []*hub.Object) {
	ownerIsNamespace := p.Live != nil && p.Live.Terminating() && p.Owner.Resource == hub.Namespaces.String()
	for _, object := range objects {
		if ownerIsNamespace && object.Type.Hub == p.Hub && object.Namespace == p.Owner.Name {
			p.inNamespace = true
		}
		p.live = append(p.live, object.Blocker("not deleted; released if it sticks once it is"))
	}
}

func filter(objects []*hub.Object, keep func(*hub.Object) bool) []*hub.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(object *hub.Object) bool { return !keep(object) })
}

func byState(objects []*hub.Object) (live, terminating []*hub.Object) {
	live = slices.DeleteFunc(slices.Clone(objects), (*hub.Object).Terminating)
	return live, filter(objects, (*hub.Object).Terminating)
}
