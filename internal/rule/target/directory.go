package target

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/task/action"
)

type nameKey struct{ namespace, name string }

// directory reads the other owners of one type on one hub that have a claim, as they are needed.
// Of those that are gone, it finds only the ones that it is asked for by name.
type directory struct {
	a    *action.Attempt
	hub  string
	kind *hub.Type

	// live holds the objects that have been read, and claims the answer for each name so far.
	live   map[nameKey]*hub.Object
	claims map[nameKey][]expr.Owner
	// byUID is set once the whole type has been listed, and all once each of those has been weighed.
	byUID map[string]nameKey
	all   []expr.Owner
}

// find returns at least the owners that fit a reading.
func (d *directory) find(ctx context.Context, reading expr.Reading) ([]expr.Owner, error) {
	uid, owner := reading["uid"], d.a.Owner
	namespace, hasNamespace := reading["namespace"]
	key := nameKey{namespace, reading["name"]}
	itself := d.hub == d.a.Hub.Name && d.kind.Resource.String() == owner.Resource &&
		key == nameKey{owner.Namespace, owner.Name}
	impossible := len(content.IsPathSegmentName(key.name))+len(content.IsPathSegmentName(key.namespace)) > 0 ||
		len(key.name)+len(key.namespace) > maxName
	switch {
	case uid == owner.UID || itself || impossible:
		return nil, nil
	case key.name != "" && hasNamespace:
		return d.named(ctx, key)
	}

	if err := d.listAll(ctx); err != nil {
		return nil, err
	}
	if key, found := d.byUID[uid]; found {
		return d.named(ctx, key)
	}
	if uid != "" {
		return nil, nil
	}
	return d.everyone(ctx)
}

func (d *directory) named(ctx context.Context, key nameKey) (_ []expr.Owner, err error) {
	if found, known := d.claims[key]; known {
		return found, nil
	}
	if d.byUID == nil && len(d.claims) < maxLookups {
		err = d.read(ctx, hub.Selection{Namespace: key.namespace, Name: key.name})
	} else {
		err = d.listAll(ctx)
	}
	if err != nil {
		return nil, err
	}
	name := events.Ref{Resource: d.kind.Resource.String(), Namespace: key.namespace, Name: key.name}
	other, err := d.a.Claim(ctx, d.hub, name, d.live[key])
	d.claims[key] = nil
	if other != nil {
		d.claims[key] = []expr.Owner{{Hub: d.hub, Object: *other}}
	}
	return d.claims[key], err
}

func (d *directory) everyone(ctx context.Context) ([]expr.Owner, error) {
	if d.all != nil {
		return d.all, nil
	}
	d.all = []expr.Owner{}
	for _, uid := range slices.Sorted(maps.Keys(d.byUID)) {
		found, err := d.named(ctx, d.byUID[uid])
		if err != nil {
			return nil, err
		}
		d.all = append(d.all, found...)
	}
	return d.all, nil
}

func (d *directory) listAll(ctx context.Context) error {
	if d.byUID != nil {
		return nil
	}
	err := d.read(ctx, hub.Selection{})
	d.byUID = map[string]nameKey{}
	for key, object := range d.live {
		d.byUID[string(object.UID)] = key
	}
	return err
}

// read goes past the attempt, which every owner's changes would wake otherwise.
func (d *directory) read(ctx context.Context, selection hub.Selection) error {
	kind, err := d.a.Resolve(ctx, action.Query{Hub: d.hub, Resource: d.kind.Resource})
	if err == nil {
		_, err = kind.List(ctx, selection, kind.Resource.PausesBySpec(), func(object *hub.Object) error {
			d.live[nameKey{object.Namespace, object.Name}] = object
			return nil
		})
	}
	if hub.IsAbsent(err) {
		return nil
	}
	return err
}
