package metrics

import "github.com/sexton-hq/sexton/events"

// claim is what a grouping key says of whose group it is.
type claim int

const (
	// unrelated keys do not name the owner.
	unrelated claim = iota
	// exact keys can name no other object.
	exact
	// byName keys have no namespace, and are the owner's unless a namesake exists.
	byName
	// noNamespace keys would be byName, if the rule allowed that.
	noNamespace
	// noHub keys name the owner but no hub, on a gateway that hubs share.
	noHub
)

// claimOf compares a key with an owner on a hub. shared says that other hubs use the gateway too.
func (s *Spec) claimOf(key groupKey, owner events.Ref, hubName string, shared bool) claim {
	for label, value := range s.MatchLabels {
		if key[label] != value {
			return unrelated
		}
	}
	_, hubMatched := s.MatchLabels[s.Labels.Hub]
	keyHub, namespace := key[s.Labels.Hub], key[s.namespaceInKeys()]
	switch {
	case key[s.Labels.Name] != owner.Name,
		s.Labels.Kind != "" && key[s.Labels.Kind] != owner.Kind,
		namespace != "" && namespace != owner.Namespace,
		keyHub != "" && keyHub != hubName && !hubMatched:
		return unrelated
	case shared && keyHub == "":
		return noHub
	case namespace == "" && s.KeysWithoutNamespace:
		return byName
	case namespace != owner.Namespace:
		return noNamespace
	}
	return exact
}
