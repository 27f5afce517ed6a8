// Package uninstall takes Sexton's finalizers off a hub, and keeps the watcher
// from putting them back.
package uninstall

import (
	"context"
	"errors"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task"
)

// Request says what to take off one hub.
type Request struct {
	Hub *hub.Hub
	// Rules all have a finalizer.
	Rules          []*config.Rule
	IncludeAdopted bool
	// Task returns a rule's task for an owner, or nil if none is known.
	Task func(rule, uid string) *task.Task
}

// Finding is what becomes of one rule's finalizer on one type.
type Finding struct {
	Rule     *config.Rule
	Resource hub.Resource
	Remove   []*hub.Object
	// Unfinished owners keep it for their task, and Adopted ones for its first controller.
	Unfinished, Adopted []*hub.Object
}

// Plan finds the owners that carry the finalizers. It changes nothing.
func (r Request) Plan(ctx context.Context) (findings []Finding, _ error) {
	for _, rule := range r.Rules {
		for _, resource := range rule.Watch.Resources {
			finding := Finding{Rule: rule, Resource: resource}
			if err := r.Hub.Each(ctx, resource, owner.NeedsContent(rule), func(object *hub.Object) { r.sort(&finding, object) }); err != nil {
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
	// A task that ends for a deletion takes the finalizer off itself. So one that
	// reads as ended here has yet to hear of the deletion, unless a person skipped it.
	unfinished := owner.Triggered(rule, object)
	if t := r.Task(rule.Name, string(object.UID)); t != nil {
		unfinished = !t.State.Ended() || object.Terminating() && t.SkippedBy == ""
	}
	switch {
	case unfinished:
		finding.Unfinished = append(finding.Unfinished, object)
	case !r.IncludeAdopted && !strings.HasPrefix(rule.Finalizer, "sexton.dev/"):
		finding.Adopted = append(finding.Adopted, object)
	default:
		finding.Remove = append(finding.Remove, object)
	}
}

// Apply stops the watcher, and removes the finalizers until fresh lists show none
// left to remove. It hands each batch's receipts to record.
func (r Request) Apply(ctx context.Context, record func([]events.Receipt)) error {
	door := &guard.Guard{Parallel: r.Hub.MaxInFlight, Ledger: ledger(record)}
	var names []string
	for _, rule := range r.Rules {
		names = append(names, rule.Name)
	}
	if err := mark(ctx, door, r.Hub, names); err != nil {
		return err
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
		if _, err := door.Apply(ctx, changes...); err != nil {
			return err
		}
	}
	return errors.New("the finalizers keep coming back, so something else adds them")
}

type ledger func([]events.Receipt)

func (ledger) Begin(context.Context, []events.Receipt, bool) error { return nil }

func (l ledger) Commit(_ context.Context, made []events.Receipt) error {
	l(made)
	return nil
}
