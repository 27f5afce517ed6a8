package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// Orphan is an owner that no longer exists, with what it left behind.
type Orphan struct {
	Rule string `json:"rule"`
	// Owner and Fields are what the dependents give away: a name, a UID or values of the rule's watch.fields.
	Owner      events.Ref        `json:"owner"`
	Fields     map[string]string `json:"fields,omitempty"`
	Dependents []events.Blocker  `json:"dependents"`
	// Oldest and Newest are when the first and the last of them were created.
	Oldest time.Time `json:"oldest"`
	Newest time.Time `json:"newest"`
	// Doubt, if set, says why the rule may never have had such an owner.
	Doubt string `json:"doubt,omitempty"`
}

// Name returns what "scan --name" takes for the orphan.
func (o Orphan) Name() string {
	values := []string{o.Owner.Name, o.Owner.UID}
	for _, name := range slices.Sorted(maps.Keys(o.Fields)) {
		values = append(values, o.Fields[name])
	}
	return cmp.Or(values...)
}

func (o Orphan) String() string {
	switch {
	case o.Owner.Name != "":
		return o.Owner.String()
	case o.Owner.UID != "":
		return o.Owner.Kind + " with UID " + o.Owner.UID
	}
	return o.Owner.Kind + " with " + text.Pairs(o.Fields)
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
	living := owners{refs: sets.New[events.Ref](), byField: map[[2]string][]map[string]string{}}
	for _, kind := range kinds {
		_, err := kind.List(ctx, hub.Selection{}, r.FieldsNeedContent(), func(object *hub.Object) error {
			living.add(object.Ref(), r.Watch.Fields.Values(r.FieldsOf(object)))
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
		named := s.Name == "" || s.Name == orphan.Name() || s.Name == orphan.Owner.UID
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

// owners are those that exist.
type owners struct {
	refs sets.Set[events.Ref]
	// byField holds the fields of each, under every name and value among them.
	byField map[[2]string][]map[string]string
}

func (o owners) add(owner events.Ref, fields map[string]string) {
	o.refs.Insert(byName(owner), events.Ref{UID: owner.UID})
	for name, value := range fields {
		o.byField[[2]string{name, value}] = append(o.byField[[2]string{name, value}], fields)
	}
}

// include reports whether a trace leads to one of them.
func (o owners) include(trace action.Trace) bool {
	if trace.Owner.Name+trace.Owner.UID != "" {
		return o.refs.HasAny(byName(trace.Owner), events.Ref{UID: trace.Owner.UID})
	}
	for name, value := range trace.Fields {
		hasAll := func(fields map[string]string) bool { return expr.HasValues(fields, trace.Fields) }
		if slices.ContainsFunc(o.byField[[2]string{name, value}], hasAll) {
			return true
		}
	}
	return false
}

// ownerKey tells one missing owner from another. It goes by the fields only if there is nothing else.
type ownerKey struct {
	events.Ref
	fields string
}

func keyOf(trace action.Trace) ownerKey {
	if trace.Owner.Name+trace.Owner.UID != "" {
		return ownerKey{Ref: trace.Owner}
	}
	return ownerKey{trace.Owner, text.Pairs(trace.Fields)}
}

// unowned returns one trace for each dependent that no reading gives a living owner.
func unowned(traces []action.Trace, living owners) (left []action.Trace) {
	owned, first := sets.New[string](), map[string]int{}
	for _, trace := range traces {
		kept := !policy.Object(&trace.Dependent.ObjectMeta).Allows()
		if kept || living.include(trace) {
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
		case left[i].Owner.Name != trace.Owner.Name || left[i].Owner.Namespace != trace.Owner.Namespace ||
			keyOf(left[i]).fields != keyOf(trace).fields:
			left[i].Doubt = "its dependents could also be those of " + Orphan{Owner: trace.Owner, Fields: trace.Fields}.String()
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
	byOwner := map[ownerKey]*Orphan{}
	for _, trace := range traces {
		if fuller, found := withUID[byName(trace.Owner)]; found && trace.Owner.UID == "" && trace.Owner.Name != "" {
			trace.Owner = fuller
		}
		orphan, created := byOwner[keyOf(trace)], trace.Dependent.CreationTimestamp.UTC()
		if orphan == nil {
			orphan = &Orphan{Owner: trace.Owner, Fields: map[string]string{}, Oldest: created, Doubt: trace.Doubt}
			byOwner[keyOf(trace)] = orphan
			orphans = append(orphans, orphan)
		}
		maps.Copy(orphan.Fields, trace.Fields)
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
