package hypervisor

import (
	"context"
	"fmt"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
	"github.com/sexton-hq/sexton/services/hypervisor/openstack"
)

// The actions in receipts, besides guard.ActionDelete.
const (
	actionDisable = "disable"
	actionLeave   = "leave-aggregate"
	actionRestore = "restore"
	actionTrim    = "trim"
)

// disable keeps the reason of whoever disabled the service first.
func (d *decommission) disable(ctx context.Context) (*action.Outcome, error) {
	switch {
	case d.service == nil || d.service.Disabled() && d.service.DisabledReason != "":
		return nil, nil
	case d.a.Live == nil && !d.service.Disabled():
		// The owner may have been taken out of termination just before it went.
		message := "the owner is gone and " + d.subject() +
			" is enabled; to go on, disable it; to keep it, skip this task"
		return d.hold("Enabled", message, serviceBlocker(d.service, "enabled")), nil
	}
	reason := text.Clip("Sexton is decommissioning this host for "+d.a.Owner.String(), 255)
	receipt := events.Receipt{Action: actionDisable, Target: serviceRef(d.service), Detail: reason}
	return nil, d.apply(ctx, "disabling", receipt,
		func(ctx context.Context) error { return d.cloud.DisableService(ctx, d.service.ID, reason) })
}

func (d *decommission) awaitDrain(ctx context.Context) (*action.Outcome, error) {
	if d.service == nil {
		return nil, nil
	}
	providers, err := d.providers(ctx)
	if err != nil {
		return nil, err
	}
	use, err := d.usage(ctx, providers)
	if err != nil {
		return nil, err
	}
	return d.whileInUse(use), nil
}

const drained = "Drained"

// awaitAgent has the one reason that outside systems act on, so a dry run, which
// has disabled nothing, must never give it.
func (d *decommission) awaitAgent(ctx context.Context) (*action.Outcome, error) {
	if d.service == nil || !d.WaitForAgent || d.a.Guard.DryRun || d.service.Stopped(d.AgentSilence.Duration) {
		return nil, nil
	}
	// Someone else may have disabled the host, and then nothing has been charged yet.
	if d.a.Task.Reason != drained {
		if err := d.a.Guard.Spend(ctx); err != nil {
			return nil, err
		}
	}
	detail := "nova-compute is running"
	if d.service.ForcedDown {
		detail = fmt.Sprintf("forced down, but heard from in the last %s", d.AgentSilence)
	}
	message := d.subject() + " is drained and may be powered off; waiting for nova-compute to stop"
	return d.wait(drained, message, serviceBlocker(d.service, detail)), nil
}

func (d *decommission) leaveAggregates(ctx context.Context) (*action.Outcome, error) {
	if d.service == nil {
		return nil, nil
	}
	aggregates, err := d.cloud.Aggregates(ctx, d.saved.Host)
	if err != nil {
		return nil, err
	}
	for _, aggregate := range aggregates {
		if !slices.Contains(d.saved.Aggregates, aggregate.Name) {
			d.saved.Aggregates = append(d.saved.Aggregates, aggregate.Name)
		}
	}
	if err := d.save(ctx); err != nil {
		return nil, err
	}
	for _, aggregate := range aggregates {
		target := events.Ref{Kind: "Aggregate", Name: aggregate.Name, UID: aggregate.UUID}
		err := d.apply(ctx, "leaving", events.Receipt{Action: actionLeave, Target: target, Detail: d.subject()},
			func(ctx context.Context) error { return d.leave(ctx, aggregate) })
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (d *decommission) leave(ctx context.Context, aggregate openstack.Aggregate) error {
	refusal := d.cloud.LeaveAggregate(ctx, aggregate.ID, d.saved.Host)
	if !openstack.IsNotFound(refusal) {
		return refusal
	}
	now, err := d.cloud.Aggregates(ctx, d.saved.Host)
	if err == nil && !slices.ContainsFunc(now, func(a openstack.Aggregate) bool { return a.ID == aggregate.ID }) {
		return guard.ErrUnchanged
	}
	return refusal
}

// restoreProviders gives each node its provider back. Nova answers 500 for ever
// when asked to delete a service whose node has none.
func (d *decommission) restoreProviders(ctx context.Context) (*action.Outcome, error) {
	for _, n := range d.nodes {
		tree, err := d.cloud.Tree(ctx, n.ID)
		if err != nil {
			return nil, err
		}
		if len(tree) > 0 {
			continue
		}
		name := n.Name
		if namesake, err := d.cloud.ProviderNamed(ctx, name); err != nil {
			return nil, err
		} else if namesake != nil {
			name = n.ID // An earlier installation's provider has the name. Nova goes by the id.
		}
		receipt := events.Receipt{
			Action: actionRestore, Target: providerRef(n.ID, name), Detail: "Nova cannot delete a service without it",
		}
		create := func(ctx context.Context) error { return d.cloud.CreateProvider(ctx, n.ID, name) }
		err = d.apply(ctx, "restoring", receipt, create)
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (d *decommission) deleteService(ctx context.Context) (*action.Outcome, error) {
	if d.service == nil {
		return nil, nil
	}
	err := d.apply(ctx, "deleting", events.Receipt{Action: guard.ActionDelete, Target: serviceRef(d.service)},
		func(ctx context.Context) error { return unlessGone(d.cloud.DeleteService(ctx, d.service.ID)) })
	if openstack.IsConflict(err) {
		// Nova knows of servers and migrations that its lists leave out.
		return d.wait("HostInUse", err.Error(), serviceBlocker(d.service, "Nova says that it is in use")), nil
	}
	return nil, err
}
