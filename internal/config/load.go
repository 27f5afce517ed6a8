package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sexton-hq/sexton/internal/text"
)

// Source is what the command line says about the configuration.
type Source struct {
	// File may be empty when there are presets.
	File string
	// Presets are added as rules, unless the file already uses them.
	Presets []string
	// DryRun makes every rule a dry run.
	DryRun bool
	// Overrides holds, by preset, YAML that is merged over the rules that use it.
	Overrides map[string]string
}

// Load reads and checks a configuration. The error lists every problem found,
// each with its line.
func Load(source Source, catalog Catalog) (*Config, error) {
	if source.File == "" {
		if len(source.Presets) == 0 {
			return nil, fmt.Errorf("there are no rules: pass --config FILE, or --preset with one of %s",
				strings.Join(catalog.PresetNames(), ", "))
		}
		return Parse([]byte("version: 1"), source, catalog)
	}
	opened, err := os.Open(source.File)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	defer opened.Close()
	content, err := io.ReadAll(io.LimitReader(opened, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	return Parse(content, source, catalog)
}

// Parse is Load for content that has been read already.
func Parse(content []byte, source Source, catalog Catalog) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(source.File))
	if err != nil {
		return nil, fmt.Errorf("finding the configuration's folder: %w", err)
	}
	config := &Config{}
	file := &file{name: cmp.Or(source.File, "command line"), dir: dir, config: config}
	root, err := parse(content)
	if errors.Is(err, errEmpty) {
		err = fmt.Errorf("%w; it needs at least \"version: 1\" and a rule", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.name, err)
	}
	top := Place{file: file, node: root}
	if source.File != "" {
		top.line = root.Line
	}
	if !top.expect(yaml.MappingNode) {
		return nil, file.err()
	}

	// Keys that start with "x-" are a home for anchors.
	top.node = merge(builtIn(fileDefaults), without(root, func(key string) bool { return strings.HasPrefix(key, "x-") }))
	if hubs := lookup(top.node, "hubs"); hubs != nil && hubs.Kind == yaml.SequenceNode {
		for i, hub := range hubs.Content {
			hubs.Content[i] = merge(builtIn(hubDefaults), hub)
		}
	}
	settings := top
	settings.node = without(top.node, func(key string) bool { return key == "rules" })
	settings.decode(reflect.ValueOf(config).Elem())
	if err := file.err(); err != nil {
		return nil, err
	}

	loader := ruleLoader{source: source, catalog: catalog, top: top}
	rules := loader.load()
	if err := file.err(); err != nil {
		return nil, err
	}
	config.expanded = settings.node
	config.expanded.Content = append(config.expanded.Content, scalar("rules"), rules)
	config.check(top)
	if err := file.err(); err != nil {
		return nil, err
	}
	return config, nil
}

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

// PresetNames returns the names of all presets, sorted.
func (c Catalog) PresetNames() []string {
	var names []string
	for _, presets := range c.Presets {
		files, _ := fs.Glob(presets, "presets/*.yaml") // The pattern is well formed.
		for _, file := range files {
			names = append(names, strings.TrimSuffix(path.Base(file), ".yaml"))
		}
	}
	slices.Sort(names)
	return names
}

func (c Catalog) preset(name string) (*yaml.Node, error) {
	for _, presets := range c.Presets {
		if content, err := fs.ReadFile(presets, "presets/"+name+".yaml"); err == nil {
			return builtIn(string(content)), nil
		}
	}
	return nil, errors.New("unknown preset; " + text.Suggest(name, c.PresetNames()))
}
