package target

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

type nameKey struct{ namespace, name string }

// liveOwner is an owner as a list showed it, with its fields in place of its content.
type liveOwner struct {
	object *hub.Object
	fields []events.Field
}

// fieldValue is a field's name with one value.
type fieldValue struct{ name, value string }

// directory reads the other owners of one type on one hub that have a claim, as they are needed.
// Of those that are gone, it finds only the ones that it is asked for by name or by a field.
type directory struct {
	a    *action.Attempt
	rule *rule.Rule
	hub  string
	kind *hub.Type

	// live holds the objects that have been read, and claims the answer for each name so far.
	live   map[nameKey]liveOwner
	claims map[nameKey][]expr.Owner
	// byUID is set once the whole type has been listed, and the others once each of those has been weighed.
	byUID   map[string]nameKey
	all     []expr.Owner
	byField map[fieldValue][]expr.Owner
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
	all, err := d.everyone(ctx)
	for name, value := range reading.Fields() {
		if having := d.byField[fieldValue{name, value}]; len(having) < len(all) {
			all = having
		}
	}
	return all, err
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
	other, err := d.a.Claim(ctx, d.hub, name, d.live[key].object)
	d.claims[key] = nil
	if other != nil {
		other.Fields = expr.MergeFields(other.Fields, d.live[key].fields)
		d.claims[key] = []expr.Owner{d.rule.Vars(d.hub, *other)}
	}
	return d.claims[key], err
}

func (d *directory) everyone(ctx context.Context) ([]expr.Owner, error) {
	if d.all != nil {
		return d.all, nil
	}
	d.all, d.byField = []expr.Owner{}, map[fieldValue][]expr.Owner{}
	for _, uid := range slices.Sorted(maps.Keys(d.byUID)) {
		found, err := d.named(ctx, d.byUID[uid])
		if err != nil {
			return nil, err
		}
		d.all = append(d.all, found...)
	}
	if err := d.addGone(ctx); err != nil {
		return nil, err
	}
	for _, owner := range d.all {
		for name, value := range owner.Values {
			d.byField[fieldValue{name, value}] = append(d.byField[fieldValue{name, value}], owner)
		}
	}
	return d.all, nil
}

// addGone adds the owners that asked, as they went, to keep what their fields name.
func (d *directory) addGone(ctx context.Context) error {
	if d.a.GoneOwners == nil || len(d.rule.Watch.Fields) == 0 {
		return nil
	}
	return d.a.GoneOwners(ctx, d.hub, d.kind.Resource.String(), func(other events.Object) {
		if _, listed := d.byUID[other.UID]; !listed && policy.IsClaim(other, true, d.a.Owner.UID) {
			d.all = append(d.all, d.rule.Vars(d.hub, other))
		}
	})
}

func (d *directory) listAll(ctx context.Context) error {
	if d.byUID != nil {
		return nil
	}
	err := d.read(ctx, hub.Selection{})
	d.byUID = map[string]nameKey{}
	for key, live := range d.live {
		d.byUID[string(live.object.UID)] = key
	}
	return err
}

// read goes past the attempt, which every owner's changes would wake otherwise.
func (d *directory) read(ctx context.Context, selection hub.Selection) error {
	kind, err := d.a.Resolve(ctx, action.Query{Hub: d.hub, Resource: d.kind.Resource})
	if err == nil {
		keepsContent := kind.Resource.PausesBySpec()
		_, err = kind.List(ctx, selection, keepsContent || d.rule.FieldsNeedContent(), func(object *hub.Object) error {
			d.live[nameKey{object.Namespace, object.Name}] = liveOwner{object, d.rule.FieldsOf(object)}
			if !keepsContent {
				object.Content = nil // It may be that of every Secret on the hub.
			}
			return nil
		})
	}
	if hub.IsAbsent(err) {
		return nil
	}
	return err
}
