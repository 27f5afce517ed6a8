package undo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/internal/hub"
)

// InFlight is how many requests an undo has open at once.
const InFlight = 32

// Hubs are the user's own clients, by the name of the hub that each reaches.
type Hubs map[string]*hub.Hub

// ErrOwnerTerminating is why the items of a task that is Terminating have failed.
var ErrOwnerTerminating = errors.New("its owner is still terminating")

var errTerminating = errors.New("it is still terminating; run this again once it is gone")

// holder is what has a name now. Both fields are empty if nothing has.
type holder struct {
	object *hub.Object
	err    error
}

// Survey finds out which items exist, and which cannot be created yet. It changes nothing.
// An object that may not be read counts as missing, since creating it can do no harm.
func (p *Plan) Survey(ctx context.Context, hubs Hubs) error {
	var places []place
	for _, task := range p.Tasks {
		places = append(places, placeOf(task.Hub, task.Owner.Ref))
	}
	for _, item := range p.With(Missing) {
		places = append(places, item.place())
	}
	holders := readHolders(ctx, hubs, places)
	for _, task := range p.Tasks {
		owner := holders[placeOf(task.Hub, task.Owner.Ref)]
		if owner.err != nil {
			return fmt.Errorf("finding out whether %s is still terminating: %w", task.Owner.Ref, owner.err)
		}
		task.Terminating = owner.object != nil && owner.object.Terminating()
	}
	for _, item := range p.With(Missing) {
		now := holders[item.place()]
		switch {
		case now.object != nil && !now.object.Terminating():
			item.found(now.object)
		case item.uncopied && now.err != nil:
			item.Result = Present
		case item.Task.Terminating:
			item.fail(ErrOwnerTerminating)
		case now.object != nil:
			item.found(now.object)
		}
	}
	for _, item := range p.With(Missing) {
		if err := item.checkClaim(ctx, hubs); err != nil {
			item.fail(err)
		}
	}
	// A Namespace without a copy is of interest only where it is to be created.
	p.Items = slices.DeleteFunc(p.Items, func(item *Item) bool { return item.uncopied && item.Result != Missing })
	return ctx.Err()
}

// found notes that something has the item's name.
func (i *Item) found(object *hub.Object) {
	if object.Terminating() {
		i.fail(errTerminating)
		return
	}
	i.Result, i.liveUID = Present, object.UID
}

// readHolders makes one request for each type and namespace, or a few for a long list.
func readHolders(ctx context.Context, hubs Hubs, places []place) map[place]holder {
	groups := map[place]map[string]bool{}
	for _, at := range places {
		group := place{at.hub, at.resource, at.namespace, ""}
		if groups[group] == nil {
			groups[group] = map[string]bool{}
		}
		groups[group][at.name] = true
	}
	var kinds once[place, *hub.Type]
	var mu sync.Mutex
	var reading errgroup.Group
	reading.SetLimit(InFlight)
	holders := map[place]holder{}
	for group, names := range groups {
		reading.Go(func() error {
			var found map[string]*hub.Object
			kind, err := kinds.get(place{hub: group.hub, resource: group.resource}, func() (*hub.Type, error) {
				return resolve(ctx, hubs[group.hub], group.resource, "")
			})
			if err == nil {
				found, err = readNames(ctx, kind, group.namespace, names)
			}
			if hub.IsAbsent(err) {
				err = nil
			}
			mu.Lock()
			defer mu.Unlock()
			for name := range names {
				holders[place{group.hub, group.resource, group.namespace, name}] = holder{found[name], err}
			}
			return nil
		})
	}
	_ = reading.Wait() // Failures are in holders.
	return holders
}

func readNames(
	ctx context.Context, kind *hub.Type, namespace string, names map[string]bool,
) (found map[string]*hub.Object, err error) {
	found = map[string]*hub.Object{}
	if len(names) == 1 {
		for name := range names {
			found[name], err = kind.GetMetadata(ctx, namespace, name)
		}
		return found, err
	}
	_, err = kind.List(ctx, hub.Selection{Namespace: namespace}, false, func(object *hub.Object) error {
		if names[object.Name] {
			found[object.Name] = object
		}
		return nil
	})
	return found, err
}

// resolve finds the type that "plural.group" names, in a version or with "" in any.
func resolve(ctx context.Context, on *hub.Hub, name, version string) (*hub.Type, error) {
	resource, err := hub.ParseResource(name)
	if err != nil {
		return nil, err
	}
	resource.Version = version
	return on.Resolve(ctx, resource)
}

// once has each of its values read one time, however many ask for it together.
type once[K comparable, V any] struct{ reads sync.Map }

func (o *once[K, V]) get(key K, read func() (V, error)) (V, error) {
	first, _ := o.reads.LoadOrStore(key, sync.OnceValues(read))
	return first.(func() (V, error))()
}
