package manager

import "github.com/sexton-hq/sexton/internal/hub"

// Discovery says where rules and hubs are looked for, besides the file.
type Discovery struct {
	Hub   string
	Rules bool
	// Namespace holds the hubs' Secrets. It is empty if none are looked for.
	Namespace string
}

// On reports whether anything is looked for.
func (d Discovery) On() bool { return d.Rules || d.Namespace != "" }

// Found is what has become of the objects that were discovered.
type Found struct {
	// Unlisted is why they are not known yet. No job that contacts a hub runs meanwhile, since it would
	// take the rules that it lacks for removed.
	Unlisted error
	// Objects has an entry for each CleanupRule, in force or not.
	Objects []RuleObject
	// Unused are the labelled Secrets that stand for no hub.
	Unused []UnusedSecret
}

// RuleObject is what has become of one CleanupRule.
type RuleObject struct {
	Name, UID  string
	Generation int64
	Deleted    bool
	// Problem is why this generation is not in force, and Reason a word for that.
	Reason, Problem string
	// InForce is the version that is. Its Spec is empty if there is none.
	InForce RuleVersion
}

// RuleVersion is the spec of one generation of a CleanupRule.
type RuleVersion struct {
	Generation int64  `json:"generation" doc:"The generation that it is from."`
	Spec       string `json:"spec" doc:"Its spec, as JSON."`
}

// UnusedSecret is a Secret, as "namespace/name", and why it stands for no hub.
type UnusedSecret struct{ Secret, Problem string }

// KnownHubs returns the hubs that the file may name.
func (s Spec) KnownHubs() hub.Known {
	return hub.Known{Hubs: s.Hubs, Open: s.Discovery.Namespace != ""}
}
