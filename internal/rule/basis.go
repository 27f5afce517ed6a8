package rule

import (
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// What a rule reads of an owner. Only a change of that makes a decision stale.

// ownerPolicyReads is what policy reads of any owner, besides its finalizers.
var ownerPolicyReads = hub.Basis{
	hub.Label(policy.ProtectLabel), hub.Annotation(policy.MoveMarker), hub.Annotation(hub.PausedAnnotation),
}

// BasisOf returns the parts that expressions read.
func BasisOf(reads ...[]expr.Read) (basis hub.Basis) {
	for _, read := range slices.Concat(reads...) {
		basis = append(basis, hub.Part{Path: read.Path, Presence: read.Presence})
	}
	return basis
}

// Reads returns the labels that the selector names.
func (s Selector) Reads() (basis hub.Basis) {
	if s.parsed == nil {
		return nil
	}
	requirements, _ := s.parsed.Requirements()
	for _, requirement := range requirements {
		basis = append(basis, hub.Label(requirement.Key()))
	}
	return basis
}

// Reads returns where the state is kept.
func (m *Maintenance) Reads() hub.Basis {
	switch {
	case m == nil:
		return nil
	case m.Label != "":
		return hub.Basis{hub.Label(m.Label)}
	case m.Annotation != "":
		return hub.Basis{hub.Annotation(m.Annotation)}
	case m.Condition != "":
		return hub.Basis{hub.ConditionStatus(m.Condition)}
	}
	return hub.Basis{hub.Field(strings.Split(m.Field, ".")...)}
}

// Reads returns what decides whether an object matches.
func (w Watch) Reads() hub.Basis {
	return slices.Concat(w.Selector.Reads(), BasisOf(w.Where.OwnerReads(), w.Where.ObjectReads()))
}

// workReads returns what decides on the work for an owner that matches.
func (r *Rule) workReads(owners *hub.Type) hub.Basis {
	basis := slices.Concat(ownerPolicyReads, r.Watch.Maintenance.Reads(), r.Reads)
	if owners.Resource.PausesBySpec() {
		basis = append(basis, hub.Field("spec", "paused"))
	}
	return basis
}

// Basis returns all that these rules read of an owner. last is nil unless the inventory knows it.
func (s Set) Basis(owners *hub.Type, last *policy.LastLive) (basis hub.Basis) {
	for _, r := range s {
		basis = append(basis, r.workReads(owners)...)
		if _, settled := r.Matched(last); !settled {
			basis = append(basis, r.Watch.Reads()...)
		}
	}
	return basis
}

// SameOwner reports whether two reads of an owner agree in all that these rules decide on.
func (s Set) SameOwner(before, now *hub.Object) bool {
	if now.Terminating() != before.Terminating() || now.Summary().Orphaning && !before.Summary().Orphaning {
		return false
	}
	return !slices.ContainsFunc(s, func(r *Rule) bool {
		// An error counts as no match. Work on an owner goes on without one if its last live state had it.
		matched, _ := r.Matches(before)
		matches, _ := r.Matches(now)
		return matches != matched || now.HasFinalizer(r.Finalizer) != before.HasFinalizer(r.Finalizer) ||
			r.workReads(now.Type).Changed(before, now) != ""
	})
}
