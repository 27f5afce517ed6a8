package config

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sexton-hq/sexton/internal/text"
)

type ruleLoader struct {
	source  Source
	catalog Catalog
	top     Place
}

// load decodes the rules, and returns them as expanded YAML.
func (l ruleLoader) load() *yaml.Node {
	expanded := &yaml.Node{Kind: yaml.SequenceNode}
	add := func(at Place) {
		if rule := l.rule(at); rule != nil {
			l.top.Config().Rules = append(l.top.Config().Rules, rule)
			expanded.Content = append(expanded.Content, without(rule.Place.node, func(key string) bool { return key == "preset" }))
		}
	}
	used := func(preset string) bool {
		return slices.ContainsFunc(l.top.Config().Rules, func(rule *Rule) bool { return rule.Preset == preset })
	}
	if list := l.top.Key("rules"); list.node != nil && !isNull(list.node) && list.expect(yaml.SequenceNode) {
		for i := range list.node.Content {
			add(list.Index(i))
		}
	}
	for _, preset := range l.source.Presets {
		if !used(preset) {
			add(Place{file: l.top.file, node: entry("preset", scalar(preset)), path: "--preset " + text.Printable(preset)})
		}
	}
	for preset := range l.source.Overrides {
		if !used(preset) && l.top.file.err() == nil {
			l.top.Errorf("a flag sets keys of the preset %q, but no rule uses it", preset)
		}
	}
	return expanded
}

func (l ruleLoader) rule(at Place) *Rule {
	if !at.expect(yaml.MappingNode) {
		return nil
	}
	if preset := lookup(at.node, "preset"); preset != nil {
		shipped, err := l.catalog.preset(preset.Value)
		if err != nil {
			at.Key("preset").Errorf("%w", err)
			return nil
		}
		at.node = merge(merge(entry("name", scalar(preset.Value)), shipped), at.node)
		if override, found := l.source.Overrides[preset.Value]; found {
			at.node = merge(at.node, builtIn(override))
		}
	}
	if l.source.DryRun {
		at.node = merge(at.node, builtIn("dryRun: true"))
	}

	rule := &Rule{}
	var keys, present []string
	for _, action := range l.catalog.Actions {
		keys = append(keys, action.Key)
		if lookup(at.node, action.Key) != nil {
			rule.Action, present = action, append(present, action.Key)
		}
	}
	defaults := builtIn(ruleDefaults)
	if retry := lookup(l.top.node, "retry"); retry != nil {
		defaults = merge(entry("retry", retry), defaults)
	}
	if rule.Action.Defaults != "" {
		defaults = merge(defaults, builtIn(rule.Action.Defaults))
	}
	at.node = merge(defaults, at.node)
	rule.Place = at

	at.decode(reflect.ValueOf(rule).Elem(), keys...)
	switch len(present) {
	case 0:
		at.Errorf("the rule has no action; give it a preset, or one of %s", strings.Join(keys, ", "))
	case 1:
		rule.Spec = rule.Action.New()
		at.Key(rule.Action.Key).decode(reflect.ValueOf(rule.Spec).Elem())
	default:
		at.Errorf("a rule takes one action, not %s; write two rules, and order them with after", strings.Join(present, " and "))
	}
	return rule
}
