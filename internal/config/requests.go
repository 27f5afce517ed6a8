package config

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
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

func (noSpec) Check(*Rule, Place)    {}
func (noSpec) Access(*Rule) []Access { return nil }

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

// AlertMapping turns the firing alerts that match into maintenance requests.
type AlertMapping struct {
	Match    map[string]string `yaml:"match"`
	Hub      string            `yaml:"hub"`
	Resource Resource          `yaml:"resource"`
	State    string            `yaml:"state"`
	// These name the alert's labels that hold a part of the request.
	NameLabel      string `yaml:"nameLabel"`
	NamespaceLabel string `yaml:"namespaceLabel"`
	HubLabel       string `yaml:"hubLabel"`
	StateLabel     string `yaml:"stateLabel"`
	BatchLabel     string `yaml:"batchLabel"`
}

// Matches reports whether an alert's labels pass.
func (m AlertMapping) Matches(labels map[string]string) bool {
	for name, value := range m.Match {
		if labels[name] != value {
			return false
		}
	}
	return true
}

func (m AlertMapping) check(at Place) {
	c := at.Config()
	if m.Matches(nil) {
		at.Key("match").Errorf("needs a label with a value, such as {alertname: HostFailing}")
	}
	if m.NameLabel == "" {
		at.Key("nameLabel").Errorf("is missing; say which label holds the object's name")
	}
	if (m.State == "") == (m.StateLabel == "") {
		at.Errorf("needs exactly one of state and stateLabel")
	} else if !IsState(m.State) {
		at.Key("state").Errorf("%q is not a state", m.State)
	}
	switch {
	case m.Hub != "" && m.HubLabel != "", m.Hub == "" && m.HubLabel == "" && len(c.Hubs) > 1:
		at.Errorf("needs exactly one of hub and hubLabel")
	case m.Hub != "":
		at.Key("hub").OneOf(m.Hub, c.HubNames()...)
	}
	if !slices.ContainsFunc(c.Rules, func(rule *Rule) bool {
		_, watched := rule.Watched(m.Resource.String())
		return watched && rule.Requests != nil && (m.Hub == "" || rule.AppliesTo(m.Hub))
	}) {
		at.Key("resource").Errorf("no rule watches %q with a watch.maintenance that can be written", m.Resource)
	}
}
