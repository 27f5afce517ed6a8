package finalizer

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Words in apiGroups. The core group's real name is empty.
const (
	everyGroup = "*"
	coreGroup  = "core"
)

func (r *Release) searchesNamespace() bool { return len(r.Targets) == 0 && len(r.APIGroups) > 0 }

// groups returns APIGroups as Kubernetes spells them.
func (r *Release) groups() []string {
	groups := slices.Clone(r.APIGroups)
	for i, group := range groups {
		if group == coreGroup {
			groups[i] = ""
		}
	}
	return groups
}

func (r *Release) checkGroups(of *rule.Rule, at yamlfile.Place) {
	other := func(resource hub.Resource) bool { return resource.String() != "namespaces" }
	if r.searchesNamespace() && slices.ContainsFunc(of.Watch.Resources, other) {
		at.Errorf("selects a Namespace's contents, so the rule must watch only namespaces; " +
			"for other owners, list targets")
	}
	for i, group := range r.APIGroups {
		if group != everyGroup && len(validation.IsDNS1123Subdomain(group)) > 0 {
			at.Index(i).Errorf("%q is not an API group like example.com, %q or %q", group, coreGroup, everyGroup)
		}
	}
}

// findContents returns the Namespace's objects that concern the rule. A group that
// cannot be discovered or read is a failure, and does not delay the others.
func (r *Release) findContents(ctx context.Context, p *pass) (all []*hub.Object, _ error) {
	groups := r.groups()
	resources, err := p.Hub.Contents(ctx, func(group string) bool {
		return slices.Contains(groups, group) || slices.Contains(groups, everyGroup)
	})
	if err := p.tolerateRead(err); err != nil {
		return nil, err
	}

	// Reading through the attempt starts a watch of the whole type. That is worth
	// it only for the few types that have something to wait for.
	occupied, failures := make([]bool, len(resources)), make([]error, len(resources))
	var reading sync.WaitGroup
	for i, resource := range resources {
		reading.Go(func() { occupied[i], failures[i] = r.occupied(ctx, p.Hub, resource, p.Owner.Name) })
	}
	reading.Wait()

	for i, resource := range resources {
		var found []*hub.Object
		err := failures[i]
		if occupied[i] {
			found, err = p.Dependents(ctx, action.Query{
				Resource: resource, Selection: hub.Selection{Namespace: p.Owner.Name}, HandlesPause: true,
				Reads: hub.Basis{},
				Where: func(object *hub.Object) (bool, error) { return r.concerns(object), nil },
			})
		}
		if hub.IsAbsent(err) {
			// It was discovered a moment ago, and only a CRD's removal can be confirmed.
			// As a plain failure it is tried again, with a new discovery.
			err = fmt.Errorf("%s went out of discovery while it was read", resource)
		}
		if err := p.tolerateRead(err); err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (r *Release) occupied(
	ctx context.Context, on *hub.Hub, resource hub.Resource, namespace string,
) (occupied bool, _ error) {
	kind, err := on.Resolve(ctx, resource)
	if err != nil {
		return false, err
	}
	_, err = kind.List(ctx, hub.Selection{Namespace: namespace}, false, func(object *hub.Object) error {
		occupied = occupied || r.concerns(object)
		return nil
	})
	return occupied, err
}
