// Package config reads and checks Sexton's one YAML file.
//
// It knows the keys that all rules share. Each worker brings the section for its
// own action, and its presets, in a Catalog.
package config

import (
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
)

// DefaultHub is the name of the only hub when the file lists none.
const DefaultHub = "default"

const fileDefaults = `
bus: {replicas: 1, retention: 30d, maxLogSize: 10Gi}
hubs: [{name: default}]
retry: {initial: 1s, max: 5m, giveUpAfter: 24h}
`

const hubDefaults = `{maxInFlight: 32, namespace: kube-system}`

const ruleDefaults = `
trigger: {delete: true}
budget: {tasks: 25, per: 10m}
stuckAfter: 15m
`

// Config is a checked configuration, with defaults and presets filled in.
type Config struct {
	Version int            `yaml:"version"`
	Bus     bus.Settings   `yaml:"bus"`
	Hubs    []hub.Settings `yaml:"hubs"`
	Retry   Retry          `yaml:"retry"`
	Rules   []*Rule        `yaml:"rules"`

	Alertmanager  []AlertMapping `yaml:"alertmanager"`
	Notifications []Notification `yaml:"notifications"`

	expanded yamlfile.Place
}

// Rule says which owners to watch and the one action to take.
type Rule struct {
	Name       string            `yaml:"name"`
	Preset     string            `yaml:"preset"`
	Hubs       []string          `yaml:"hubs"`
	Watch      Watch             `yaml:"watch"`
	Trigger    Trigger           `yaml:"trigger"`
	Finalizer  string            `yaml:"finalizer"`
	After      []string          `yaml:"after"`
	DryRun     bool              `yaml:"dryRun"`
	Budget     Budget            `yaml:"budget"`
	StuckAfter yamlfile.Duration `yaml:"stuckAfter"`
	Retry      Retry             `yaml:"retry"`

	// Action is the kind of action that the rule takes, and Spec its section.
	Action Action
	Spec   Spec
	// Place is where the rule stands in the file.
	Place yamlfile.Place
	// Config is the configuration that the rule is part of.
	Config *Config
	// Requests, if set, is the implied rule whose tasks are the maintenance requests
	// for this rule's owners. In that rule, Serves points back.
	Requests, Serves *Rule
}

// Watch selects a rule's owners.
type Watch struct {
	Resources   []hub.Resource `yaml:"resources"`
	Selector    Selector       `yaml:"selector"`
	Where       expr.Condition `yaml:"where"`
	Maintenance *Maintenance   `yaml:"maintenance"`
}

// Maintenance says where an owner keeps its maintenance state. One place is set.
type Maintenance struct {
	Field      string `yaml:"field"`
	Label      string `yaml:"label"`
	Annotation string `yaml:"annotation"`
	Condition  string `yaml:"condition"`
	// ReadOnly says that the state is not Sexton's to write, so it cannot be requested.
	ReadOnly bool `yaml:"readOnly"`
}

// Source names the place, such as "field:spec.maintenance".
func (m *Maintenance) Source() string {
	switch {
	case m.Field != "":
		return "field:" + m.Field
	case m.Label != "":
		return "label:" + m.Label
	case m.Annotation != "":
		return "annotation:" + m.Annotation
	}
	return "condition:" + m.Condition
}

// Trigger says what starts a task.
type Trigger struct {
	Delete bool `yaml:"delete"`
	// Maintenance lists states; "*" is every state.
	Maintenance []string `yaml:"maintenance"`
}

// OnState reports whether a maintenance state starts a task.
func (t Trigger) OnState(state string) bool {
	return state != "" && (slices.Contains(t.Maintenance, state) || slices.Contains(t.Maintenance, "*"))
}

// Rule returns the rule with this name, or nil.
func (c *Config) Rule(name string) *Rule {
	for _, rule := range c.Rules {
		if rule.Name == name {
			return rule
		}
		if rule.Requests != nil && rule.Requests.Name == name {
			return rule.Requests
		}
	}
	return nil
}

// RuleNames returns the names of all rules.
func (c *Config) RuleNames() []string {
	names := make([]string, len(c.Rules))
	for i, rule := range c.Rules {
		names[i] = rule.Name
	}
	return names
}

// HubNames returns the names of all hubs.
func (c *Config) HubNames() []string {
	names := make([]string, len(c.Hubs))
	for i, hub := range c.Hubs {
		names[i] = hub.Name
	}
	return names
}

// RulesOn returns the rules that apply to a hub, the implied ones last.
func (c *Config) RulesOn(hub string) []*Rule {
	written := slices.DeleteFunc(slices.Clone(c.Rules), func(rule *Rule) bool { return !rule.AppliesTo(hub) })
	return append(written, c.RequestRules(hub)...)
}

// AppliesTo reports whether the rule applies to a hub.
func (r *Rule) AppliesTo(hub string) bool { return len(r.Hubs) == 0 || slices.Contains(r.Hubs, hub) }

// Watched returns the watched resource that is named "plural.group".
func (r *Rule) Watched(resource string) (hub.Resource, bool) {
	for _, watched := range r.Watch.Resources {
		if watched.String() == resource {
			return watched, true
		}
	}
	return hub.Resource{}, false
}

// Ref returns how events name the rule.
func (r *Rule) Ref() events.Rule {
	return events.Rule{Name: r.Name, Worker: r.Action.Worker, DryRun: r.DryRun}
}
