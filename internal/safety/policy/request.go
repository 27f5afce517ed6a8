package policy

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Overtaken is the reason of a maintenance request whose state someone else changed.
const Overtaken = "Overtaken"

// RequestFacts is what is known about a maintenance request that has yet to write its state.
type RequestFacts struct {
	// Namespace is the owner's, if it has one and that may be read.
	Owner, Namespace *metav1.ObjectMeta
	// ReplacedBy is the ID of a newer request for the same owner.
	ReplacedBy string
	// Matches says that the rule still selects the owner, and keeps the state in the same place.
	Matches bool
	// ChangedTo describes a state that someone else has set since the request arrived.
	ChangedTo string
}

// Request decides whether a maintenance request may write its state.
func Request(f RequestFacts) Decision {
	switch {
	case f.ReplacedBy != "":
		return decide(Skip, "Replaced", "the newer request "+f.ReplacedBy+" replaces this one")
	case !f.Matches:
		return decide(Skip, NotMatched, "the object no longer matches the rule")
	case f.ChangedTo != "":
		return decide(Skip, Overtaken, "nothing was written: someone else changed the state to "+f.ChangedTo)
	case isProtected(f.Owner.Labels):
		return protectedOwner
	case f.Namespace != nil && isProtected(f.Namespace.Labels):
		return decide(Hold, Protected, "the owner's Namespace has the label "+ProtectLabel)
	}
	return allow
}

// MayReplace reports whether a token that is limited to some states may put an end to this one.
// Without states, a token may set any.
func MayReplace(states []string, current string) bool {
	return len(states) == 0 || current == "" || slices.Contains(states, current)
}
