package undo

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
)

// restorer is one run of a plan.
type restorer struct {
	*Plan
	hubs   Hubs
	dryRun bool
	// The keys of these have a hub and the name of a type.
	types, ownerTypes once[place, *hub.Type]
	owners            once[place, *hub.Object]
}

// Restore creates the missing items of a surveyed plan, a step at a time, and gives each its
// result. One that fails stops only those that need it. With dryRun the API server checks
// each, and stores nothing.
func (p *Plan) Restore(ctx context.Context, hubs Hubs, dryRun bool) {
	r := &restorer{Plan: p, hubs: hubs, dryRun: dryRun}
	var creating errgroup.Group
	creating.SetLimit(InFlight)
	step := 0
	for _, item := range p.With(Missing) {
		if item.step != step {
			_ = creating.Wait() // Failures are in the items.
			step = item.step
		}
		creating.Go(func() error {
			if err := r.restore(ctx, item); err != nil {
				item.fail(err)
			}
			return nil
		})
	}
	_ = creating.Wait()
}

func (r *restorer) restore(ctx context.Context, item *Item) error {
	// Created now, it could never be tied to its owner: a later run overwrites nothing.
	for _, needed := range item.needs {
		if needed.Result == Failed {
			return fmt.Errorf("it needs %s: %w", needed.Ref, needed.Err)
		}
	}
	version := item.Manifest.GroupVersionKind().Version
	kind, err := r.types.get(place{hub: item.Hub, resource: item.Resource, name: version}, func() (*hub.Type, error) {
		return resolve(ctx, r.hubs[item.Hub], item.Resource, version)
	})
	if err != nil {
		return err
	}
	if err := r.pointAtOwners(ctx, item); err != nil {
		return err
	}
	if err := r.checkVolume(ctx, item); err != nil {
		return err
	}
	if r.dryRun && slices.ContainsFunc(item.needs, isNewNamespace) {
		return checkElsewhere(ctx, kind, item)
	}
	return r.create(ctx, kind, item)
}

func (r *restorer) create(ctx context.Context, kind *hub.Type, item *Item) error {
	for {
		uid, refusal := guard.Restore(ctx, kind, item.Manifest, r.dryRun)
		if refusal == nil {
			item.Result, item.liveUID = Restored, uid
			return nil
		}
		// A quota, or an address that is taken, is refused before a name that is.
		existing, _ := kind.GetMetadata(ctx, item.Namespace, item.Name)
		if existing != nil {
			item.found(existing)
			return nil
		}
		if apierrors.IsAlreadyExists(refusal) {
			item.Result = Present // It may not be read.
			return nil
		}
		if !item.dropTakenAddress(refusal) {
			return refusal
		}
	}
}

func isNewNamespace(item *Item) bool { return item.Resource == namespaces && item.Result == Restored }

// checkElsewhere is the dry run of an item whose namespace does not exist yet.
func checkElsewhere(ctx context.Context, kind *hub.Type, item *Item) error {
	for {
		moved := item.Manifest.DeepCopy()
		moved.SetNamespace(metav1.NamespaceDefault)
		_, refusal := guard.Restore(ctx, kind, moved, true)
		if refusal == nil || apierrors.IsAlreadyExists(refusal) {
			item.Result, item.liveUID = Restored, types.UID(item.UID)
			return nil
		}
		if !item.dropTakenAddress(refusal) {
			return fmt.Errorf("checked in the namespace default, as its own does not exist yet: %w", refusal)
		}
	}
}

// pointAtOwners gives the manifest those of its ownerReferences that lead to a living object.
// With only others, Kubernetes would delete it again at once.
func (r *restorer) pointAtOwners(ctx context.Context, item *Item) error {
	var kept []metav1.OwnerReference
	for _, reference := range item.owners {
		uid, lost, err := r.ownerNow(ctx, item, reference)
		if err != nil {
			return fmt.Errorf("reading its owner %s %s: %w", reference.Kind, reference.Name, err)
		}
		if uid == "" {
			item.note("has lost its ownerReference to %s %s, which %s", reference.Kind, reference.Name, lost)
			continue
		}
		reference.UID = uid
		kept = append(kept, reference)
	}
	item.Manifest.SetOwnerReferences(kept)
	return nil
}

// ownerNow returns the UID that a reference should have, or else why it is lost. A namesake takes the
// place of an owner only if that was itself copied, or is the one whose cleanup is undone.
func (r *restorer) ownerNow(
	ctx context.Context, item *Item, reference metav1.OwnerReference,
) (_ types.UID, lost string, _ error) {
	copied := r.byUID[string(reference.UID)]
	if slices.Contains(item.needs, copied) {
		return copied.liveUID, "", nil
	}
	group := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
	at := place{hub: item.Hub, resource: group.String()}
	kind, err := r.ownerTypes.get(at, func() (*hub.Type, error) { return r.hubs[item.Hub].TypeOfKind(ctx, group) })
	if kind == nil {
		return "", "did not exist", err
	}
	if kind.Namespaced && item.Namespace == "" {
		return "", "is namespaced, and so cannot own it", nil
	}
	at.name = reference.Name
	if kind.Namespaced {
		at.namespace = item.Namespace
	}
	live, err := r.owners.get(at, func() (*hub.Object, error) { return kind.GetMetadata(ctx, at.namespace, at.name) })
	switch {
	case live == nil:
		return "", "did not exist", err
	case live.UID != reference.UID && copied == nil && string(reference.UID) != item.Task.Owner.UID:
		return "", "is now another object of that name", nil
	case live.Terminating():
		return "", "is terminating", nil
	}
	return live.UID, "", nil
}
