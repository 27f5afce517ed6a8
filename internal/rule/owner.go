package rule

import (
	"fmt"
	"maps"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Matches reports whether the object is one of the rule's owners.
func (r *Rule) Matches(object *hub.Object) (bool, error) {
	if policy.MatchesByFinalizer(&object.ObjectMeta, r.Finalizer) {
		return true, nil
	}
	if !r.Watch.Selector.Matches(object.Labels) {
		return false, nil
	}
	return Satisfies(r.Watch.Where, expr.Owner{Hub: object.Type.Hub.Name, Object: object.Summary()}, object)
}

// Satisfies evaluates a condition for an object.
func Satisfies(condition expr.Condition, owner expr.Owner, object *hub.Object) (bool, error) {
	if !condition.IsSet() {
		return true, nil
	}
	fields, err := object.Fields()
	if err != nil {
		return false, err
	}
	holds, err := condition.Holds(owner, fields)
	if err != nil {
		return false, fmt.Errorf("%s: %w", object.Ref(), err)
	}
	return holds, nil
}

// State returns the object's maintenance state as the rule sees it, or "".
func (r *Rule) State(object *hub.Object) string { return r.Watch.Maintenance.Read(object) }

// Triggered reports whether the object's present state calls for the rule's work.
func (r *Rule) Triggered(object *hub.Object) bool {
	return r.Trigger.Fires(object.Terminating(), r.State(object))
}

// TriggeredBy is Triggered for an owner that is known only by whether it is being
// deleted, and by its maintenance states by source.
func (r *Rule) TriggeredBy(deleting bool, states map[string]string) bool {
	return r.Trigger.Fires(deleting, states[r.Watch.Maintenance.Source()])
}

// InMaintenance reports whether the object's maintenance state alone calls for the work.
func (r *Rule) InMaintenance(object *hub.Object) bool { return r.Trigger.Fires(false, r.State(object)) }

// NeedsContent reports whether the rule reads more of an owner than its metadata.
func (r *Rule) NeedsContent() bool {
	m := r.Watch.Maintenance
	return r.Watch.Where.NeedsContent() || m != nil && (m.Field != "" || m.Condition != "")
}

// CheckScope returns why the rule does not fit an owner that is, or is not, namespaced.
func (r *Rule) CheckScope(namespacedOwner bool) error {
	if r.Action.CheckScope == nil {
		return nil
	}
	return r.Action.CheckScope(namespacedOwner)
}

// Facts returns what the rule itself can tell policy about an attempt's owner. One
// that is gone is taken to have matched.
func (r *Rule) Facts(a *action.Attempt) policy.OwnerFacts {
	facts := policy.OwnerFacts{
		Owner: a.Owner, Live: a.Live != nil, Approval: a.Approval, Matches: true, Triggered: r.TriggeredBy(true, nil),
		Refused:   r.CheckScope(a.Owner.Namespace != ""),
		Withdraws: r.Action.Withdraw != nil, SparesMoved: r.Action.SparesMoved,
	}
	if a.Live != nil {
		facts.Matches, facts.Unknown = r.Matches(a.Live)
		facts.Triggered = r.Triggered(a.Live)
	}
	return facts
}

// ForAttempt returns what an attempt needs of the rule.
func (r *Rule) ForAttempt() action.Rule {
	return action.Rule{Action: r.Action, Finalizer: r.Finalizer, SameOwner: r.sameOwner}
}

func (r *Rule) sameOwner(before, now *hub.Object) bool {
	matches, err := r.Matches(now)
	return err == nil && matches && now.Generation == before.Generation && now.Terminating() == before.Terminating() &&
		now.HasFinalizer(r.Finalizer) == before.HasFinalizer(r.Finalizer) && r.State(now) == r.State(before) &&
		maps.Equal(now.Labels, before.Labels) && maps.Equal(now.Annotations, before.Annotations)
}
