package hypervisor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
	"github.com/sexton-hq/sexton/services/hypervisor/openstack"
)

// provider is one of the host's providers, with who holds allocations on it.
type provider struct {
	openstack.Provider
	consumers []string
}

func providerRef(uuid, name string) events.Ref {
	return events.Ref{Kind: "ResourceProvider", Name: name, UID: uuid}
}

func (p provider) blocker(detail string) events.Blocker {
	return events.Blocker{Ref: providerRef(p.UUID, p.Name), Detail: detail}
}

// providers returns all of the host's providers, children before their parents.
func (d *decommission) providers(ctx context.Context) (found []provider, _ error) {
	roots, err := d.roots(ctx)
	if err != nil {
		return nil, err
	}
	for _, root := range roots {
		tree, err := d.cloud.Tree(ctx, root)
		if err != nil {
			return nil, err
		}
		if len(tree) == 0 {
			continue
		}
		if foreign, err := d.foreign(ctx, root); err != nil {
			return nil, err
		} else if foreign {
			continue
		}
		for _, p := range tree {
			consumers, err := d.cloud.Consumers(ctx, p.UUID)
			if err != nil {
				return nil, err
			}
			found = append(found, provider{p, consumers})
		}
	}
	return found, nil
}

// roots returns the saved ids, and the ids that now have the saved names: an agent
// that outlives its service registers again under a new one.
func (d *decommission) roots(ctx context.Context) (ids []string, _ error) {
	var names []string
	for _, n := range d.saved.Nodes {
		ids = append(ids, n.ID)
		names = append(names, n.Name)
	}
	if len(names) == 0 {
		names = []string{d.saved.Host}
	}
	// Where Nova can no longer say which node the host had, the owner may.
	if id := d.status("hypervisorId"); len(ids) == 0 && openstack.IsUUID(id) {
		tree, err := d.cloud.Tree(ctx, id)
		if err != nil {
			return nil, err
		}
		if len(tree) > 0 && sameMachine(tree[len(tree)-1].Name, d.saved.Host) {
			ids = append(ids, id)
		}
	}
	for _, name := range names {
		named, err := d.cloud.ProviderNamed(ctx, name)
		if err != nil {
			return nil, err
		}
		if named != nil && named.Name == name && !slices.Contains(ids, named.UUID) {
			ids = append(ids, named.UUID)
		}
	}
	return ids, nil
}

// foreign reports whether a root provider is the node of another host.
func (d *decommission) foreign(ctx context.Context, root string) (bool, error) {
	n, err := d.cloud.Node(ctx, root)
	return n != nil && n.Service.Host != d.saved.Host, err
}

// clearPlacement removes what Nova has left. It answers 204 whether or not it
// managed to delete the providers.
func (d *decommission) clearPlacement(ctx context.Context) (*action.Outcome, error) {
	providers, err := d.providers(ctx)
	if err != nil {
		return nil, err
	}
	use, err := d.usage(ctx, providers)
	if err != nil {
		return nil, err
	}
	if outcome, err := d.confirmNoService(ctx); outcome != nil || err != nil {
		return outcome, err
	}
	if outcome := d.whileInUse(use); outcome != nil {
		return outcome, nil
	}
	if d.a.Guard.DryRun && d.service != nil {
		providers, use.orphans = d.leftByNova(providers, use.orphans)
	}
	for _, p := range providers {
		if d.a.Live == nil && !slices.ContainsFunc(d.saved.Nodes, func(n node) bool { return n.ID == p.Root }) {
			message := fmt.Sprintf("the owner is gone, and provider %s (%s) was not saved while it existed; "+
				"delete it, or skip this task", p.Name, p.UUID)
			return d.hold("NotSaved", message, p.blocker("known only by name")), nil
		}
	}
	if outcome, err := d.trim(ctx, providers, use.orphans); outcome != nil || err != nil {
		return outcome, err
	}
	for _, p := range providers {
		err := d.apply(ctx, "deleting", events.Receipt{Action: guard.ActionDelete, Target: providerRef(p.UUID, p.Name)},
			func(ctx context.Context) error { return unlessGone(d.cloud.DeleteProvider(ctx, p.UUID)) })
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// leftByNova predicts, for a dry run, what outlasts the deletion of the service:
// other trees, and providers with an orphan on or below them.
func (d *decommission) leftByNova(providers []provider, orphans []orphan) (left []provider, _ []orphan) {
	orphans = slices.DeleteFunc(orphans, func(o orphan) bool { return o.evacuated })
	for _, p := range providers {
		if !slices.ContainsFunc(d.nodes, func(n node) bool { return n.ID == p.Root }) && len(d.nodes) > 0 ||
			slices.ContainsFunc(orphans, func(o orphan) bool { return slices.Contains(p.consumers, o.consumer) }) ||
			slices.ContainsFunc(left, func(child provider) bool { return child.Parent == p.UUID }) {
			left = append(left, p)
		}
	}
	return left, orphans
}

// trim takes the host's share out of each orphan's allocations.
func (d *decommission) trim(ctx context.Context, providers []provider, orphans []orphan) (*action.Outcome, error) {
	var blockers []events.Blocker
	for _, o := range orphans {
		var on []string
		rest := o.allocations
		rest.ByProvider = maps.Clone(rest.ByProvider)
		for _, p := range providers {
			if _, allocated := rest.ByProvider[p.UUID]; allocated {
				on = append(on, p.Name)
				delete(rest.ByProvider, p.UUID)
			}
		}
		if len(on) == 0 {
			continue
		}
		target := events.Ref{Kind: "Allocation", Name: o.consumer, UID: o.consumer}
		detail := "on " + text.List(on, 5)
		if !d.TrimOrphans {
			blockers = append(blockers, events.Blocker{Ref: target, Detail: detail})
			continue
		}
		err := d.apply(ctx, "trimming", events.Receipt{Action: actionTrim, Target: target, Detail: detail},
			func(ctx context.Context) error { return d.cloud.ReplaceAllocations(ctx, o.consumer, rest) })
		if err != nil {
			return nil, err
		}
	}
	if len(blockers) == 0 {
		return nil, nil
	}
	message := fmt.Sprintf("Placement keeps %s for %s, held by no server or migration there; "+
		"remove that, or set decommission.trimOrphans", d.subject(), action.Describe(blockers))
	return d.wait("OrphanAllocations", message, blockers...), nil
}

// checkStrayProviders covers a host whose node Nova never showed. Its provider
// may have a longer or shorter name, which is too little to delete it by.
func (d *decommission) checkStrayProviders(ctx context.Context) (*action.Outcome, error) {
	if len(d.saved.Nodes) > 0 {
		return nil, nil
	}
	all, err := d.cloud.Providers(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range all {
		if p.Parent != "" || !sameMachine(p.Name, d.saved.Host) {
			continue
		}
		if foreign, err := d.foreign(ctx, p.UUID); err != nil {
			return nil, err
		} else if !foreign {
			message := fmt.Sprintf("provider %s (%s) belongs to no service, and may be that of %s; "+
				"delete it, or skip this task", p.Name, p.UUID, d.subject())
			return d.hold("HostUnclear", message, provider{Provider: p}.blocker("may be this host's")), nil
		}
	}
	return nil, nil
}
