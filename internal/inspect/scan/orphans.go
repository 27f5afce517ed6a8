package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Orphan is an owner that no longer exists, with what it left behind.
type Orphan struct {
	Rule string `json:"rule"`
	// Owner has a name, a UID or both: what the dependents give away.
	Owner      events.Ref       `json:"owner"`
	Dependents []events.Blocker `json:"dependents"`
	// Oldest and Newest are when the first and the last of them were created.
	Oldest time.Time `json:"oldest"`
	Newest time.Time `json:"newest"`
	// Doubt, if set, says why the rule may never have had such an owner.
	Doubt string `json:"doubt,omitempty"`
}

// findOrphans lists dependents before owners. An owner is older than its
// dependents, so one that is created meanwhile is not missed.
func (s *scanner) findOrphans(ctx context.Context, r *rule.Rule) (failures error) {
	var kinds []*hub.Type
	for _, resource := range r.Watch.Resources {
		kind, err := s.Hub.Resolve(ctx, resource)
		if err != nil {
			// Every dependent would look orphaned.
			return fmt.Errorf("no orphans were looked for: %w", err)
		}
		kinds = append(kinds, kind)
	}
	var traces []action.Trace
	for _, kind := range kinds {
		found, err := r.Action.Trace(ctx, s.Attempt(r), kind)
		traces = append(traces, found...)
		failures = errors.Join(failures, err)
	}
	living := sets.New[events.Ref]()
	for _, kind := range kinds {
		_, err := kind.List(ctx, hub.Selection{}, false, func(object *hub.Object) error {
			living.Insert(byName(object.Ref()), events.Ref{UID: string(object.UID)})
			return nil
		})
		if err != nil {
			return errors.Join(failures, fmt.Errorf("no orphans were looked for: %w", err))
		}
	}
	for _, orphan := range group(unowned(traces, living)) {
		orphan.Rule = r.Name
		if r.Watch.Where.IsSet() || r.Watch.Selector.IsSet() {
			orphan.Doubt = cmp.Or(orphan.Doubt,
				"the rule covers only some owners, and this one's labels and fields are gone")
		}
		named := s.Name == "" || s.Name == orphan.Owner.Name || s.Name == orphan.Owner.UID
		// Its task would take all of its dependents, so those in other namespaces are shown too.
		inScope := func(b events.Blocker) bool { return s.Namespace == "" || s.Namespace == b.Namespace }
		if named && slices.ContainsFunc(orphan.Dependents, inScope) {
			s.report.Orphans = append(s.report.Orphans, *orphan)
		}
	}
	return failures
}

func byName(owner events.Ref) events.Ref {
	return events.Ref{Resource: owner.Resource, Namespace: owner.Namespace, Name: owner.Name}
}

// unowned returns one trace for each dependent that no reading gives a living owner.
func unowned(traces []action.Trace, living sets.Set[events.Ref]) (left []action.Trace) {
	owned, first := sets.New[string](), map[string]int{}
	for _, trace := range traces {
		kept := !policy.Object(&trace.Dependent.ObjectMeta).Allows()
		if kept || living.HasAny(byName(trace.Owner), events.Ref{UID: trace.Owner.UID}) {
			owned.Insert(string(trace.Dependent.UID))
		}
	}
	for _, trace := range traces {
		uid := string(trace.Dependent.UID)
		switch i, seen := first[uid]; {
		case owned.Has(uid):
		case !seen:
			first[uid] = len(left)
			left = append(left, trace)
		case left[i].Owner.Name != trace.Owner.Name || left[i].Owner.Namespace != trace.Owner.Namespace:
			left[i].Doubt = "its dependents could also be those of " + trace.Owner.String()
		}
	}
	return left
}

// group gathers dependents by owner. One that is certain settles the doubt of all.
func group(traces []action.Trace) (orphans []*Orphan) {
	// An owner's task also takes what is tied to its name alone.
	withUID := map[events.Ref]events.Ref{}
	for _, trace := range traces {
		if trace.Owner.UID != "" {
			withUID[byName(trace.Owner)] = trace.Owner
		}
	}
	byOwner := map[events.Ref]*Orphan{}
	for _, trace := range traces {
		if fuller, found := withUID[byName(trace.Owner)]; found && trace.Owner.UID == "" {
			trace.Owner = fuller
		}
		orphan, created := byOwner[trace.Owner], trace.Dependent.CreationTimestamp.UTC()
		if orphan == nil {
			orphan = &Orphan{Owner: trace.Owner, Oldest: created, Doubt: trace.Doubt}
			byOwner[trace.Owner] = orphan
			orphans = append(orphans, orphan)
		}
		orphan.Dependents = append(orphan.Dependents, trace.Dependent.Blocker(""))
		if created.Before(orphan.Oldest) {
			orphan.Oldest = created
		}
		if created.After(orphan.Newest) {
			orphan.Newest = created
		}
		if trace.Doubt == "" {
			orphan.Doubt = ""
		}
	}
	return orphans
}
