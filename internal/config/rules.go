package config

import (
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/text"
)

type ruleLoader struct {
	source  Source
	catalog Catalog
	top     yamlfile.Place
	config  *Config
}

// load decodes the rules, and returns them as expanded YAML.
func (l ruleLoader) load() (expanded []yamlfile.Place) {
	add := func(at yamlfile.Place) {
		if rule := l.rule(at); rule != nil {
			l.config.Rules = append(l.config.Rules, rule)
			expanded = append(expanded, rule.Place.Without(func(key string) bool { return key == "preset" }))
		}
	}
	used := func(preset string) bool {
		return slices.ContainsFunc(l.config.Rules, func(rule *Rule) bool { return rule.Preset == preset })
	}
	for _, at := range l.top.Key("rules").Items() {
		add(at)
	}
	for _, preset := range l.source.Presets {
		if !used(preset) {
			add(l.top.Flag("--preset "+text.Printable(preset), yamlfile.Entry("preset", preset)))
		}
	}
	for preset := range l.source.Overrides {
		if !used(preset) && l.top.Err() == nil {
			l.top.Errorf("a flag sets keys of the preset %q, but no rule uses it", preset)
		}
	}
	return expanded
}

func (l ruleLoader) rule(at yamlfile.Place) *Rule {
	if !at.IsMap() {
		return nil
	}
	if preset := at.Key("preset"); preset.IsSet() {
		shipped, err := l.catalog.preset(preset.Text())
		if err != nil {
			at.Key("preset").Errorf("%w", err)
			return nil
		}
		at = at.Over(shipped.Over(yamlfile.Entry("name", preset.Text())))
		if override, found := l.source.Overrides[preset.Text()]; found {
			at = at.Under(yamlfile.BuiltIn(override))
		}
	}
	if l.source.DryRun {
		at = at.Under(yamlfile.BuiltIn("dryRun: true"))
	}

	rule := &Rule{Config: l.config}
	var keys, present []string
	for _, action := range l.catalog.Actions {
		keys = append(keys, action.Key)
		if at.Key(action.Key).IsSet() {
			rule.Action, present = action, append(present, action.Key)
		}
	}
	defaults := yamlfile.BuiltIn(ruleDefaults).Over(l.top.Without(func(key string) bool { return key != "retry" }))
	if rule.Action.Defaults != "" {
		defaults = defaults.Under(yamlfile.BuiltIn(rule.Action.Defaults))
	}
	at = at.Over(defaults)
	rule.Place = at

	yamlfile.Decode(at, rule, keys...)
	switch len(present) {
	case 0:
		at.Errorf("the rule has no action; give it a preset, or one of %s", strings.Join(keys, ", "))
	case 1:
		rule.Spec = rule.Action.New()
		yamlfile.Decode(at.Key(rule.Action.Key), &rule.Spec)
	default:
		at.Errorf("a rule takes one action, not %s; write two rules, and order them with after", strings.Join(present, " and "))
	}
	return rule
}
