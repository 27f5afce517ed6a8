// Package uninstall takes Sexton's finalizers off a hub, and keeps the watcher
// from putting them back.
package uninstall

import (
	"context"
	"errors"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// Request says what to take off one hub.
type Request struct {
	Hub *hub.Hub
	// Rules all have a finalizer. Leftovers stand for finalizers that no rule holds any more.
	Rules, Leftovers []*rule.Rule
	// OnlyLeftovers marks no rule as uninstalled, since one with a leftover's name may be in force.
	OnlyLeftovers  bool
	IncludeAdopted bool
	// Reason is why, for the hub's record of uninstalls.
	Reason string
	// Task returns a rule's task for an owner, or nil if none is known.
	Task func(rule, uid string) *apiv1.Task
}

// Finding is what becomes of one rule's finalizer on one type.
type Finding struct {
	Rule     *rule.Rule
	Resource hub.Resource
	Remove   []*hub.Object
	// Unfinished owners keep it for their task, and Adopted ones for its first controller.
	Unfinished, Adopted []*hub.Object
}

// Plan finds the owners that carry the finalizers. It changes nothing.
func (r Request) Plan(ctx context.Context) (findings []Finding, _ error) {
	for _, rule := range slices.Concat(r.Rules, r.Leftovers) {
		for _, resource := range rule.Watch.Resources {
			finding := Finding{Rule: rule, Resource: resource}
			sort := func(object *hub.Object) { r.sort(&finding, object) }
			if err := r.Hub.Each(ctx, resource, rule.NeedsContent(), sort); err != nil {
				return nil, err
			}
			findings = append(findings, finding)
		}
	}
	return findings, nil
}

func (r Request) sort(finding *Finding, object *hub.Object) {
	rule := finding.Rule
	if !object.HasFinalizer(rule.Finalizer) {
		return
	}
	facts := policy.UninstallFacts{
		Finalizer: rule.Finalizer, Terminating: object.Terminating(), Triggered: rule.Triggered(object),
		IncludeAdopted: r.IncludeAdopted, Abandoned: finalizers.Lookup(rule.Finalizer).Abandoned,
	}
	if t := r.Task(rule.Name, string(object.UID)); t != nil {
		facts.HasTask, facts.Ended, facts.Skipped = true, t.State.Ended(), t.SkippedBy != ""
		facts.CleanedUp = slices.Contains(r.Leftovers, rule) && !t.Owner.DeletingAt.IsZero()
	}
	switch decision := policy.Uninstall(facts); {
	case decision.Allows():
		object.RestOn(rule.Watch.Maintenance.Reads())
		finding.Remove = append(finding.Remove, object)
	case decision.Reason == policy.Adopted:
		finding.Adopted = append(finding.Adopted, object)
	default:
		finding.Unfinished = append(finding.Unfinished, object)
	}
}

// Apply tells the watcher to add the finalizers no more, and removes them until fresh lists show none
// left to remove. It hands each batch's receipts to record.
func (r Request) Apply(ctx context.Context, record func([]events.Receipt)) error {
	g := &guard.Guard{Parallel: r.Hub.MaxInFlight, Ledger: guard.LedgerFunc(record)}
	var names []string
	for _, rule := range slices.Concat(r.Rules, r.Leftovers) {
		names = append(names, rule.Name)
	}
	if !r.OnlyLeftovers {
		if err := mark(ctx, g, r.Hub, names, r.Reason); err != nil {
			return err
		}
	}
	for range 10 {
		findings, err := r.Plan(ctx)
		if err != nil {
			return err
		}
		var changes []guard.Change
		for _, finding := range findings {
			for _, object := range finding.Remove {
				changes = append(changes, guard.RemoveFinalizer(object, finding.Rule.Finalizer))
			}
		}
		if len(changes) == 0 {
			return nil
		}
		if _, err := g.Apply(ctx, changes...); err != nil {
			return err
		}
	}
	return errors.New("the finalizers keep coming back, so something else adds them")
}
