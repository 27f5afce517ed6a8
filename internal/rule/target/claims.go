package target

import (
	"context"
	"slices"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Past maxReadings of one object, or maxLookups of single owners, one list is cheaper.
const (
	maxReadings = 64
	maxLookups  = 8
)

// maxName is the most that a namespace and a name can have together.
const maxName = 63 + 253

// claims finds the other living owners for which a rule selects the objects of one list. It reads
// the ties backwards first, so that an object which can have no other owner costs no request.
type claims struct {
	target *Target
	a      *action.Attempt
	kind   *hub.Type
	rivals []rival
}

// rival is one way to another owner: a branch of a target, and the owners of one type on one hub.
type rival struct {
	target    *Target
	equations []expr.Equation
	owners    *directory
}

// claimant names a living owner for which the rule selects the object too, or returns "".
func (c *claims) claimant(ctx context.Context, object *hub.Object) (string, error) {
	if c.rivals == nil {
		if err := c.findRivals(ctx); err != nil {
			return "", err
		}
	}
	fields, err := object.Fields()
	if err != nil {
		return "", err
	}
	for _, r := range c.rivals {
		for _, reading := range r.readings(fields) {
			candidates, err := r.owners.find(ctx, reading)
			if err != nil {
				return "", err
			}
			for _, other := range candidates {
				if r.target.selects(other, object, fields) {
					return other.String() + " on hub " + other.Hub, nil
				}
			}
		}
	}
	return "", nil
}

func (c *claims) findRivals(ctx context.Context) error {
	hubs := []string{c.a.Hub.Name}
	if c.target.Hub != "" {
		hubs = c.target.rule.Hubs // The owners of all of them have their dependents on that one.
	}
	c.rivals = []rival{}
	for _, resource := range c.target.rule.Watch.Resources {
		kind, err := c.a.Hub.Resolve(ctx, resource)
		if hub.IsAbsent(err) {
			continue
		}
		if err != nil {
			return err
		}
		for _, name := range hubs {
			owners := &directory{
				a: c.a, rule: c.target.rule, hub: name, kind: kind,
				live: map[nameKey]liveOwner{}, claims: map[nameKey][]expr.Owner{},
			}
			for _, sibling := range c.target.siblings {
				if sibling.LooseTie {
					continue
				}
				branches, _ := sibling.branches(c.kind, kind)
				for _, equations := range branches {
					c.rivals = append(c.rivals, rival{target: sibling, equations: equations, owners: owners})
				}
			}
		}
	}
	return nil
}

// readings returns what an object's fields say of each owner that it could have. A field of the
// owner that a reading lacks may be anything.
func (r rival) readings(fields map[string]any) []expr.Reading {
	known := expr.Reading{"hub": r.owners.hub, "kind": r.owners.kind.Kind}
	if !r.owners.kind.Namespaced {
		known["namespace"] = ""
	}
	readings := []expr.Reading{known}
	for _, e := range r.equations {
		var next []expr.Reading
		for _, value := range slices.Compact(e.Values(fields)) {
			for _, reading := range readings {
				next = append(next, e.Read(value, reading)...)
			}
		}
		if len(next) <= maxReadings {
			readings = next
		}
	}
	return readings
}

// selects reports whether the target selects an object for an owner. One for which it cannot be
// evaluated would get nothing from it.
func (t *Target) selects(owner expr.Owner, object *hub.Object, fields map[string]any) bool {
	selection, err := t.selection(owner, object.Type)
	if err != nil || !selection.Matches(object) {
		return false
	}
	holds, _ := t.Where.Holds(owner, fields, object.Type.Hub.Now())
	return holds
}
