package config

import (
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
)

// RequestWorker names the queue of maintenance requests, which the maintenance
// worker serves.
const RequestWorker = "maintenance-request"

// implyRequestRules gives each rule whose state can be written a second one, so
// that requests are tasks like any other. No trigger starts it, only the API.
func (c *Config) implyRequestRules() {
	for _, rule := range c.Rules {
		if m := rule.Watch.Maintenance; m == nil || m.ReadOnly || m.Condition != "" {
			continue
		}
		name := rule.Name + ".request"
		if other := c.Rule(name); other != nil {
			other.Place.Key("name").Errorf("%q is the name of the maintenance requests of rule %q", name, rule.Name)
		}
		rule.Requests = &Rule{
			Name: name, Serves: rule, Hubs: rule.Hubs, Watch: rule.Watch, DryRun: rule.DryRun, Budget: Budget{None: true},
			StuckAfter: rule.StuckAfter, Retry: rule.Retry, Action: Action{Worker: RequestWorker}, Spec: noSpec{}, Place: rule.Place,
		}
	}
}

type noSpec struct{}

func (noSpec) Check(*Rule, yamlfile.Place) {}
func (noSpec) Access(*Rule) []hub.Access   { return nil }

// RequestRules returns the implied rules that take maintenance requests on a hub.
func (c *Config) RequestRules(hub string) (rules []*Rule) {
	for _, rule := range c.Rules {
		if rule.Requests != nil && rule.AppliesTo(hub) {
			rules = append(rules, rule.Requests)
		}
	}
	return rules
}

// IsState reports whether Sexton could write a state to any kind of place.
func IsState(state string) bool { return len(validation.IsValidLabelValue(state)) == 0 }
