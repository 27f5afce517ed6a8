package hub

import (
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// sweepWidth is how many types a sweep lists at once.
const sweepWidth = 8

// A survey first asks for probeSize objects of a type, and takes up to maxCached more from the server's cache.
const (
	probeSize = 10
	maxCached = 2 * PageSize
)

// Unread is a type that a sweep could not list. Without a Resource, it is the discovery
// of some API groups that failed.
type Unread struct {
	Resource Resource
	Err      error
}

// Unreads is all that a sweep missed.
type Unreads []Unread

// Failure returns the first error that is not a lack of permission.
func (u Unreads) Failure() error {
	for _, unread := range u {
		if !apierrors.IsForbidden(unread.Err) {
			return unread.Err
		}
	}
	return nil
}

// Failed returns the types that could not be listed for another reason than a lack of permission.
func (u Unreads) Failed() (resources []Resource) {
	for _, unread := range u {
		if unread.Resource.Plural != "" && !apierrors.IsForbidden(unread.Err) {
			resources = append(resources, unread.Resource)
		}
	}
	return resources
}

// Listable returns every type that can be listed. With an error the answer is partial:
// it still has the types of every group that could be discovered.
func (h *Hub) Listable(ctx context.Context) (types []*Type, _ error) {
	lists, err := h.discoverGroups(ctx, func(string) bool { return true })
	known := map[Resource]*Type{}
	for _, list := range lists {
		in := schema.FromAPIVersionAndKind(list.GroupVersion, "").GroupVersion()
		for _, api := range list.APIResources {
			if strings.Contains(api.Name, "/") || !slices.Contains(api.Verbs, "list") {
				continue
			}
			resource := Resource{Group: in.Group, Plural: api.Name}
			if known[resource] == nil {
				known[resource] = &Type{
					Hub: h, Resource: resource, Version: in.Version, stored: in.Version,
					Kind: api.Kind, Namespaced: api.Namespaced, Aliases: aliases(api),
				}
				types = append(types, known[resource])
			}
			if isStored(in, api) {
				known[resource].stored = in.Version
			}
		}
	}
	return types, err
}

// Sweep visits the metadata of the selected objects of every type but Events, one at a
// time. With a namespace, it leaves out the types that have none.
func (h *Hub) Sweep(ctx context.Context, selection Selection, visit func(*Object)) (unread Unreads) {
	types, err := h.Listable(ctx)
	if err != nil {
		unread = append(unread, Unread{Err: err})
	}
	types = Swept(types, selection.Namespace)
	return append(unread, sweep(ctx, types, (*Type).listMetadata, selection, visit, func() {})...)
}

// Swept returns those of the types that a sweep of a namespace, or with "" of the hub, lists.
func Swept(types []*Type, namespace string) []*Type {
	return slices.DeleteFunc(slices.Clone(types), func(kind *Type) bool {
		return kind.isEvent() || namespace != "" && !kind.Namespaced
	})
}

// Survey is a Sweep over the given types that may trail the hub by a moment, so it proves
// nothing absent. It calls listed after each type, never during a visit.
func Survey(ctx context.Context, types []*Type, selection Selection, visit func(*Object), listed func()) Unreads {
	return sweep(ctx, types, (*Type).listCached, selection, visit, listed)
}

type lister func(*Type, context.Context, Selection, func(*Object) error) error

// listMetadata reads whole objects only where their metadata would hide a pause.
func (t *Type) listMetadata(ctx context.Context, selection Selection, visit func(*Object) error) error {
	if t.Resource.PausesBySpec() {
		_, err := t.AsStored().List(ctx, selection, true, visit)
		return err
	}
	_, err := t.List(ctx, selection, false, visit)
	return err
}

// listCached spares etcd, and the server its decoding. The server's cache answers in one piece,
// so it is asked only for a type that a first list has shown to be small.
func (t *Type) listCached(ctx context.Context, selection Selection, visit func(*Object) error) error {
	if t.Resource.PausesBySpec() {
		return t.listMetadata(ctx, selection, visit)
	}
	options, err := selection.options()
	if err != nil {
		return t.explain(ctx, "listing", err)
	}
	options.Limit = probeSize
	page, err := t.page(ctx, selection.Namespace, false, options)
	if err == nil && page.GetContinue() != "" {
		if left := page.GetRemainingItemCount(); left == nil || *left > maxCached {
			return t.listMetadata(ctx, selection, visit)
		}
		options.Limit, options.ResourceVersion = 0, "0"
		page, err = t.page(ctx, selection.Namespace, false, options)
	}
	if err != nil {
		return t.explain(ctx, "listing", err)
	}
	return t.visitPage(page, visit)
}

func sweep(
	ctx context.Context, types []*Type, list lister, selection Selection, visit func(*Object), listed func(),
) (unread Unreads) {
	var mu sync.Mutex
	var listing errgroup.Group
	listing.SetLimit(sweepWidth)
	for _, kind := range types {
		listing.Go(func() error {
			err := list(kind, ctx, selection, func(object *Object) error {
				mu.Lock()
				defer mu.Unlock()
				visit(object)
				return nil
			})
			mu.Lock()
			defer mu.Unlock()
			if err != nil && !IsAbsent(err) {
				unread = append(unread, Unread{Resource: kind.Resource, Err: err})
			}
			listed()
			return nil
		})
	}
	_ = listing.Wait() // Failures are in unread.
	return unread
}

func (t *Type) isEvent() bool {
	return t.Kind == "Event" && (t.Resource.Group == "" || t.Resource.Group == "events.k8s.io")
}

// Everything stands for every type in a permission.
var Everything = Resource{Group: "*", Plural: "*"}

// DefinedBy returns the resource that a CRD defines.
func DefinedBy(crd *Object) Resource {
	plural, group, _ := strings.Cut(crd.Name, ".")
	return Resource{Group: group, Plural: plural}
}
