package api

import (
	"slices"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/services/maintenance/requests"
)

// alertSection is the top-level key of the alertMappings.
const alertSection = "alertmanager"

// alertMapping turns the firing alerts that match into maintenance requests.
type alertMapping struct {
	Match          map[string]string `yaml:"match" doc:"The labels that an alert must have. The first entry that matches an alert applies."`
	Hub            string            `yaml:"hub" doc:"The object's hub. It may be left out if there is only one hub."`
	Resource       hub.Resource      `yaml:"resource" doc:"The type of the object that the alert is about."`
	State          string            `yaml:"state" doc:"The maintenance state to request. Give either this or stateLabel."`
	NameLabel      string            `yaml:"nameLabel" doc:"The alert's label that holds the object's name. If that is the label instance, its port is dropped."`
	NamespaceLabel string            `yaml:"namespaceLabel" doc:"The alert's label that holds the object's namespace."`
	HubLabel       string            `yaml:"hubLabel" doc:"The alert's label that holds the object's hub, in place of hub."`
	StateLabel     string            `yaml:"stateLabel" doc:"The alert's label that holds the state, in place of state."`
	BatchLabel     string            `yaml:"batchLabel" doc:"The alert's label that holds the name of a batch, which groups requests."`
}

// Matches reports whether an alert's labels pass.
func (m alertMapping) Matches(labels map[string]string) bool {
	for name, value := range m.Match {
		if labels[name] != value {
			return false
		}
	}
	return true
}

func checkAlerts(list yamlfile.Place, spec manager.Spec) {
	var mappings []alertMapping
	yamlfile.Decode(list, &mappings)
	if list.Err() != nil {
		return
	}
	for i, mapping := range mappings {
		mapping.check(spec, list.Index(i))
	}
}

func (m alertMapping) check(c manager.Spec, at yamlfile.Place) {
	if m.Matches(nil) {
		at.Key("match").Errorf("needs a label with a value, such as {alertname: HostFailing}")
	}
	if m.NameLabel == "" {
		at.Key("nameLabel").Errorf("is missing; say which label holds the object's name")
	}
	if (m.State == "") == (m.StateLabel == "") {
		at.Errorf("needs exactly one of state and stateLabel")
	} else if !rule.IsState(m.State) {
		at.Key("state").Errorf("%q is not a state", m.State)
	}
	switch {
	case m.Hub != "" && m.HubLabel != "", m.Hub == "" && m.HubLabel == "" && (len(c.Hubs) > 1 || c.KnownHubs().Open):
		at.Errorf("needs exactly one of hub and hubLabel")
	case m.Hub != "":
		c.KnownHubs().Check(at.Key("hub"), m.Hub)
	}
	if !c.Discovery.Rules && !slices.ContainsFunc(requests.Rules(c.Rules), func(r *rule.Rule) bool {
		return r.Watches(m.Resource.String()) && (m.Hub == "" || r.AppliesTo(m.Hub) || r.HubSelector.IsSet())
	}) {
		at.Key("resource").Errorf("no rule watches %q with a watch.maintenance that can be written", m.Resource)
	}
}
