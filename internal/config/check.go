package config

import (
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/text"
)

func (c *Config) check(top yamlfile.Place) {
	if c.Version != 1 {
		top.Key("version").Errorf("must be 1; start the file with \"version: 1\"")
	}
	c.Bus.Check(top.Key("bus"))
	c.checkHubs(top.Key("hubs"))
	if len(c.Rules) == 0 {
		top.Key("rules").Errorf("there are no rules; add one such as \"- preset: ocm\"")
	}
	for i, rule := range c.Rules {
		c.checkRule(rule)
		c.checkAfter(rule)
		for _, earlier := range c.Rules[:i] {
			c.checkPair(earlier, rule)
		}
		rule.Spec.Check(rule, rule.Place.Key(rule.Action.Key))
	}
	c.implyRequestRules()
	for i, mapping := range c.Alertmanager {
		mapping.check(c, top.Key("alertmanager").Index(i))
	}
	for i := range c.Notifications {
		c.checkNotification(i, top.Key("notifications").Index(i))
	}
}

func (c *Config) checkHubs(list yamlfile.Place) {
	if len(c.Hubs) == 0 {
		list.Errorf("is empty; list a hub, or leave the key out")
	}
	names := c.HubNames()
	for i, hub := range c.Hubs {
		at := list.Index(i)
		at.Key("name").Name(hub.Name)
		if slices.Index(names, hub.Name) < i {
			at.Key("name").Errorf("two hubs are named %q", hub.Name)
		}
		at.Key("namespace").Name(hub.Namespace)
		if hub.MaxInFlight < 1 || hub.MaxInFlight > 1024 {
			at.Key("maxInFlight").Errorf("must be from 1 to 1024")
		}
	}
}

func (c *Config) checkRule(rule *Rule) {
	at := rule.Place
	at.Key("name").Name(rule.Name)
	at.Key("hubs").Limit(rule.Hubs, "hub", c.HubNames())
	rule.checkWatch(at.Key("watch"))
	switch trigger := rule.Trigger; {
	case !trigger.Delete && len(trigger.Maintenance) == 0:
		at.Key("trigger").Errorf("nothing would start a task; set delete, or list maintenance states")
	case len(trigger.Maintenance) > 0 && rule.Watch.Maintenance == nil:
		at.Key("trigger").Key("maintenance").Errorf("needs watch.maintenance, which says where the state is kept")
	case !trigger.Delete && rule.Finalizer != "":
		at.Key("finalizer").Errorf("needs trigger.delete, or nothing would ever remove it")
	}
	if rule.Finalizer != "" {
		at.Key("finalizer").QualifiedName(rule.Finalizer)
		if !strings.Contains(rule.Finalizer, "/") {
			at.Key("finalizer").Errorf("%q needs a domain; did you mean %q?", rule.Finalizer, "sexton.dev/"+rule.Finalizer)
		}
	}
	if !rule.Budget.None && (rule.Budget.Tasks < 1 || rule.Budget.Tasks > 10_000 || rule.Budget.Per.Duration <= 0) {
		at.Key("budget").Errorf("needs tasks from 1 to 10000 and a period in per; \"budget: none\" turns it off")
	}
	at.Key("stuckAfter").Positive(rule.StuckAfter)
	at.Key("retry").Key("initial").Positive(rule.Retry.Initial)
	at.Key("retry").Key("max").Positive(rule.Retry.Max)
	at.Key("retry").Key("giveUpAfter").Positive(rule.Retry.GiveUpAfter)
}

func (r *Rule) checkWatch(at yamlfile.Place) {
	if len(r.Watch.Resources) == 0 {
		at.Key("resources").Errorf("is missing; list the owners' types, such as [tenants.example.com]")
	}
	if m := r.Watch.Maintenance; m != nil {
		m.Check(at.Key("maintenance"))
	}
}

// Check reports anything but exactly one valid place.
func (m *Maintenance) Check(at yamlfile.Place) {
	places := slices.DeleteFunc([]string{m.Field, m.Label, m.Annotation, m.Condition}, func(s string) bool { return s == "" })
	switch {
	case len(places) != 1:
		at.Errorf("needs exactly one of field, label, annotation and condition")
	case m.Field != "" && slices.Contains(strings.Split(m.Field, "."), ""):
		at.Key("field").Errorf("%q is not a path like spec.maintenance", m.Field)
	case strings.HasPrefix(m.Field, "data."):
		at.Key("field").Errorf("the state goes into events, so it cannot come from an object's data")
	case m.Field == "":
		at.QualifiedName(places[0])
	}
}

func (c *Config) checkAfter(rule *Rule) {
	for i, name := range rule.After {
		at := rule.Place.Key("after").Index(i)
		switch first := c.Rule(name); {
		case first == nil:
			at.Errorf("there is no rule %q; %s", name, text.Suggest(name, c.RuleNames()))
		case c.leadsTo(first, rule, map[*Rule]bool{}):
			at.Errorf("%q and %q would wait for each other in a cycle", rule.Name, name)
		case first.DryRun && !rule.DryRun:
			at.Errorf("%q is a dry run and does no work, so %q must be one too", name, rule.Name)
		}
	}
}

func (c *Config) leadsTo(from, to *Rule, seen map[*Rule]bool) bool {
	if from == nil || seen[from] {
		return false
	}
	seen[from] = true
	return from == to || slices.ContainsFunc(from.After, func(name string) bool { return c.leadsTo(c.Rule(name), to, seen) })
}

func (c *Config) checkPair(earlier, rule *Rule) {
	if earlier.Name == rule.Name {
		rule.Place.Key("name").Errorf("two rules are named %q; give one a name of its own", rule.Name)
		return
	}
	if rule.Finalizer == "" || rule.Finalizer != earlier.Finalizer {
		return
	}
	for _, hub := range c.Hubs {
		for _, resource := range rule.Watch.Resources {
			if _, both := earlier.Watched(resource.String()); both && earlier.AppliesTo(hub.Name) && rule.AppliesTo(hub.Name) {
				rule.Place.Key("finalizer").Errorf("rule %q also holds %s on %s of hub %q, and would release it early",
					earlier.Name, rule.Finalizer, resource, hub.Name)
				return
			}
		}
	}
}
