package rule

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Matches reports whether the object, as it is, is one of the rule's owners.
func (r *Rule) Matches(object *hub.Object) (bool, error) {
	if !r.Watch.Selector.Matches(object.Labels) {
		return false, nil
	}
	return r.satisfiedBy(object)
}

func (r *Rule) satisfiedBy(object *hub.Object) (bool, error) {
	return Satisfies(r.Watch.Where, expr.Owner{Hub: object.Type.Hub.Name, Object: object.Summary()}, object)
}

// MatchesSince is Matches for an object whose last live state may be known.
func (r *Rule) MatchesSince(last *policy.LastLive, object *hub.Object) (bool, error) {
	if matched, settled := r.Matched(last); settled {
		return matched, nil
	}
	if r.StrippedInto(last, object.Labels) {
		return false, nil
	}
	return r.Matches(object)
}

// StrippedInto reports whether the selector would leave a terminating owner out, had it kept the
// labels that it has lost since its deletion began. Controllers strip labels as they tear down.
func (r *Rule) StrippedInto(last *policy.LastLive, now map[string]string) bool {
	return last != nil && !r.Watch.Selector.Matches(labels.Merge(last.Labels, now))
}

// SelectsGone reports whether the selector takes in an owner that went with these labels.
func (r *Rule) SelectsGone(last *policy.LastLive, final map[string]string) bool {
	return r.Watch.Selector.Matches(final) && !r.StrippedInto(last, final)
}

// Matched reports whether an owner matched in its last live state, if that settles the
// matter. A rule without a finalizer goes by the present state, so that an object which
// is stuck already can be labelled into it.
func (r *Rule) Matched(last *policy.LastLive) (matched, settled bool) {
	switch {
	case last == nil || r.Finalizer == "":
		return false, false
	case !r.Watch.Selector.Matches(last.Labels):
		return false, true
	case !r.Watch.Where.IsSet():
		return true, true
	}
	matched, settled = last.Where[r.Watch.Where.Source()]
	return matched, settled
}

// LastLive returns what these rules need to remember of an owner whose deletion has just
// begun, or nil if they need nothing.
func (s Set) LastLive(object *hub.Object) *policy.LastLive {
	finalizing := s.Where(func(r *Rule) bool { return r.Finalizer != "" })
	if len(finalizing) == 0 && !slices.ContainsFunc(s, func(r *Rule) bool { return r.Watch.Selector.IsSet() }) {
		return nil
	}
	last := &policy.LastLive{Labels: s.fit(object.Labels, hub.Label)}
	for _, r := range finalizing.Where(func(r *Rule) bool { return r.Watch.Where.IsSet() }) {
		if holds, err := r.satisfiedBy(object); err == nil {
			if last.Where == nil {
				last.Where = map[string]bool{}
			}
			last.Where[r.Watch.Where.Source()] = holds
		}
	}
	return last
}

// OwnsFinalizer reports whether the object carries the rule's finalizer as Sexton's own.
func (r *Rule) OwnsFinalizer(object *hub.Object) bool {
	return object.HasFinalizer(r.Finalizer) && policy.IsOwn(r.Finalizer, object.Added(r.Finalizer))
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
	holds, err := condition.Holds(owner, fields, object.Type.Hub.Now())
	if err != nil && object.Type.Resource.String() == hub.Secrets.String() && slices.ContainsFunc(condition.ObjectReads(), tellsOfSecret) {
		err = fmt.Errorf("%q fails, and the cause is left out as it could quote the Secret "+
			"(for a key that may be missing, use has() or .?key.orValue())", condition.Source())
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", object.Ref(), err)
	}
	return holds, nil
}

// State returns the object's maintenance state as the rule sees it, or "".
func (r *Rule) State(object *hub.Object) string { return r.Watch.Maintenance.Read(object) }

// Triggered reports whether the object's present state calls for the rule's work.
func (r *Rule) Triggered(object *hub.Object) bool {
	return r.Trigger.Fires(object.Terminating(), r.State(object)) || r.Expiry(object).IsSet()
}

// Expiry returns when the rule deletes an owner, if it matches.
func (r *Rule) Expiry(object *hub.Object) policy.Expiry {
	if !r.Expires() || object.Terminating() {
		return policy.Expiry{}
	}
	return r.Action.Expiry(object)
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
	return r.Watch.Where.NeedsContent() || r.FieldsNeedContent() || r.Action.ExpiryNeedsContent ||
		m != nil && (m.Field != "" || m.Condition != "")
}

// CheckScope returns why the rule does not fit an owner that is, or is not, namespaced.
func (r *Rule) CheckScope(namespacedOwner bool) error {
	if r.Action.CheckScope == nil {
		return nil
	}
	return r.Action.CheckScope(namespacedOwner)
}

// Facts returns what the rule itself can tell policy about an attempt's owner. One
// that is gone is taken to have matched. last is nil unless the inventory knows it.
func (r *Rule) Facts(a *action.Attempt, last *policy.LastLive) policy.OwnerFacts {
	facts := policy.OwnerFacts{
		Owner: a.Owner, Live: a.Live != nil, Approval: a.Approval, Matches: true, Triggered: r.TriggeredBy(true, nil),
		Refused:   r.CheckScope(a.Owner.Namespace != ""),
		Withdraws: r.Action.Withdraw != nil, RunsWhenKept: r.Action.RunsWhenKept,
		PausesByObject: r.Action.PausesByObject, Expires: r.Expires(),
	}
	if a.Live != nil {
		facts.Matches, facts.Unknown = r.MatchesSince(last, a.Live)
		facts.Triggered = r.Triggered(a.Live)
		if a.Live.HasFinalizer(r.Finalizer) && !r.OwnsFinalizer(a.Live) {
			facts.ForeignFinalizer = r.Finalizer
		}
	}
	return facts
}

// ForAttempt returns what an attempt needs of the rule, which comes after these others.
func (r *Rule) ForAttempt(after ...*Rule) action.Rule {
	return action.Rule{
		Action: r.Action, Finalizer: r.Finalizer, OnMissedDelete: r.OnMissedDelete,
		SameOwner: append(Set{r}, after...).SameOwner,
		Unkept:    func(owner events.Object) string { return Unkept(owner, r.Reads) },
		Vars:      r.Vars, MissingField: r.MissingField,
	}
}
