package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Scope is the owners of one rule, as far as another installation can tell.
type Scope struct {
	Rule      string   `json:"rule"`
	Resources []string `json:"resources"`
	Selector  string   `json:"selector,omitempty"`
	Finalizer string   `json:"finalizer,omitempty"`
}

// Overlap returns a type of which both rules may have the same owner, or "". Only types and
// selectors can show two rules apart.
func Overlap(a, b Scope) string {
	i := slices.IndexFunc(a.Resources, func(resource string) bool { return slices.Contains(b.Resources, resource) })
	if i < 0 || exclusive(a.Selector, b.Selector) {
		return ""
	}
	return a.Resources[i]
}

// SharesFinalizer reports whether two rules that have no owner in common put one finalizer on one type.
func SharesFinalizer(a, b Scope) bool {
	sameFinalizer := a.Finalizer != "" && a.Finalizer == b.Finalizer
	return shareAType(a.Resources, b.Resources) && sameFinalizer && exclusive(a.Selector, b.Selector)
}

func shareAType(a, b []string) bool {
	return slices.ContainsFunc(a, func(resource string) bool { return slices.Contains(b, resource) })
}

// IsTheirs reports whether the finalizer of our rule, on an object with these labels, stands for the work of theirs.
func IsTheirs(ours, theirs Scope, objectLabels map[string]string) bool {
	selector, err := labels.Parse(theirs.Selector)
	return SharesFinalizer(ours, theirs) && err == nil && selector.Matches(labels.Set(objectLabels))
}

// exclusive reports whether no object can pass both selectors.
func exclusive(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	both, err := labels.ParseToRequirements(a + "," + b)
	if err != nil {
		return false
	}
	byKey := map[string][]labels.Requirement{}
	for _, r := range both {
		if r.Operator() != selection.GreaterThan && r.Operator() != selection.LessThan {
			byKey[r.Key()] = append(byKey[r.Key()], r)
		}
	}
	for key, required := range byKey {
		// The label is missing, has a value that no selector can name, or has one of those named.
		candidates := []labels.Set{{}, {key: "?"}}
		for _, r := range required {
			for _, value := range r.ValuesUnsorted() {
				candidates = append(candidates, labels.Set{key: value})
			}
		}
		selector := labels.NewSelector().Add(required...)
		if !slices.ContainsFunc(candidates, func(set labels.Set) bool { return selector.Matches(set) }) {
			return true
		}
	}
	return false
}

// PredecessorFacts is what an installation knows of another in the hub's copy of the brakes.
type PredecessorFacts struct {
	// Inherited says that it took in the other's brakes at its first start, and that the other
	// has written nothing since.
	Inherited bool
	// Silent says that the other has had time to answer.
	Silent bool
	// SameWork says that their rules overlap, or that the other's are not known.
	SameWork bool
	// Rival says that the other ran beside a third, which is silent too. Only one of them can be the predecessor.
	Rival bool
}

// IsPredecessor reports whether the other installation is this one before it lost its bus, so that
// this one may lift its brakes. In any doubt they stay.
func IsPredecessor(f PredecessorFacts) bool { return f.Inherited && f.Silent && f.SameWork && !f.Rival }
