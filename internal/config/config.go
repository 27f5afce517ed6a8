// Package config reads and checks Sexton's one YAML file: the settings of a process,
// and the specs of its rules and hubs. Nothing at run time reads it; the manager is
// given what it compiles to.
package config

import (
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/text"
)

// DefaultHub is the name of the only hub when the file lists none.
const DefaultHub = "default"

const fileDefaults = `
bus: {replicas: 1, retention: 30d, maxLogSize: 10Gi}
hubs: [{name: default}]
snapshots: {retention: 7d, maxSize: 2Gi}
retry: {initial: 1s, max: 5m, giveUpAfter: 24h}
`

const hubDefaults = `{maxInFlight: 32, namespace: kube-system}`

// Config is a checked configuration, with defaults and presets filled in.
type Config struct {
	// Bus and Snapshots are the only parts that cannot change while a process runs.
	Bus       bus.Settings
	Snapshots snapshot.Settings
	manager.Spec

	expanded yamlfile.Place
}

// Catalog is what the parts of this build add to the configuration.
type Catalog struct {
	rule.Catalog
	// Implies holds the functions that derive further rules from the written ones.
	Implies []func(written rule.Set) rule.Set
	// Sections holds the check of each top-level key that belongs to one part.
	Sections map[string]CheckSection
}

// CheckSection reports what is wrong with a part's own top-level key, which may be unset.
type CheckSection func(at yamlfile.Place, spec manager.Spec)

// settings holds the top-level keys that are neither rules nor a part's own.
type settings struct {
	Version   int               `yaml:"version"`
	Bus       bus.Settings      `yaml:"bus"`
	Hubs      []hub.Settings    `yaml:"hubs"`
	Snapshots snapshot.Settings `yaml:"snapshots"`
	Retry     rule.Retry        `yaml:"retry"`
}

// Parse reads and checks a file's content. The error lists the problems that were
// found, each with its line.
func Parse(content []byte, source Source, catalog Catalog) (*Config, error) {
	top, err := source.parse(content)
	if err != nil {
		return nil, err
	}
	var file settings
	sections := slices.Sorted(maps.Keys(catalog.Sections))
	yamlfile.Decode(top, &file, append([]string{"rules"}, sections...)...)
	if err := top.Err(); err != nil {
		return nil, err
	}
	hubs := top.Key("hubs").Items()
	for i := range hubs {
		hubs[i] = hubs[i].Over(yamlfile.BuiltIn(hubDefaults))
		yamlfile.Decode(hubs[i], &file.Hubs[i])
	}
	if file.Version != 1 {
		top.Key("version").Errorf("must be 1; start the file with \"version: 1\"")
	}
	file.Bus.Check(top.Key("bus"))
	file.Snapshots.Check(top.Key("snapshots"))
	file.Bus.Snapshots = file.Snapshots.Limits(file.Bus)
	checkHubs(file.Hubs, top.Key("hubs"))

	rules, err := compileRules(top, source, catalog, hub.Names(file.Hubs))
	if err != nil {
		return nil, errors.Join(top.Err(), err)
	}
	c := &Config{
		Bus: file.Bus, Snapshots: file.Snapshots,
		Spec: manager.Spec{Hubs: file.Hubs, Rules: rules, Retry: file.Retry, File: top},
	}
	for _, key := range sections {
		catalog.Sections[key](top.Key(key), c.Spec)
	}
	if err := errors.Join(top.Err(), rules.Check()); err != nil {
		return nil, err
	}
	var expanded []yamlfile.Place
	for _, r := range rules.Written() {
		expanded = append(expanded, r.Place.Without(func(key string) bool { return key == "preset" }))
	}
	c.expanded = top.WithList("hubs", hubs).WithList("rules", expanded)
	return c, nil
}

func checkHubs(hubs []hub.Settings, list yamlfile.Place) {
	if len(hubs) == 0 {
		list.Errorf("is empty; list a hub, or leave the key out")
	}
	names := hub.Names(hubs)
	for i, settings := range hubs {
		at := list.Index(i)
		at.Key("name").Name(settings.Name)
		if slices.Index(names, settings.Name) < i {
			at.Key("name").Errorf("two hubs are named %q", settings.Name)
		}
		at.Key("namespace").Name(settings.Namespace)
		if settings.MaxInFlight < 1 || settings.MaxInFlight > 1024 {
			at.Key("maxInFlight").Errorf("must be from 1 to 1024")
		}
	}
}

// compileRules returns the file's rules, those that flags add, and those that they imply.
func compileRules(top yamlfile.Place, source Source, catalog Catalog, hubs []string) (rules rule.Set, _ error) {
	specs := top.Key("rules").Items()
	used := func(preset string) bool {
		return slices.ContainsFunc(specs, func(spec yamlfile.Place) bool { return spec.Key("preset").Text() == preset })
	}
	for _, preset := range source.Presets {
		if !used(preset) {
			specs = append(specs, top.Flag("--preset "+text.Printable(preset), yamlfile.Entry("preset", preset)))
		}
	}
	for preset := range source.Overrides {
		if !used(preset) {
			top.Errorf("a flag sets keys of the preset %q, but no rule uses it", preset)
		}
	}
	if len(specs) == 0 && top.Err() == nil {
		top.Key("rules").Errorf("there are no rules; add one such as \"- preset: ocm\"")
	}

	in := rule.Context{
		Catalog: catalog.Catalog, Hubs: hubs, DryRun: source.DryRun, Overrides: source.Overrides,
		Defaults: top.Without(func(key string) bool { return key != "retry" }),
	}
	var problems []error
	for _, spec := range specs {
		compiled, err := rule.Compile(spec, in)
		rules = append(rules, compiled)
		problems = append(problems, err)
	}
	// The mistakes of rules that could be read are listed later, along with their conflicts.
	if slices.Contains(rules, nil) {
		return nil, yamlfile.Join(problems)
	}
	for _, implies := range catalog.Implies {
		rules = slices.Concat(rules, implies(rules.Written()))
	}
	return rules, nil
}

// Show writes the configuration with defaults and presets expanded, and the
// secrets in URLs hidden.
func (c *Config) Show(out io.Writer) error { return c.expanded.Show(out) }

// NeedsRestart names the keys in which a newer configuration differs from the one that
// a process started with, and that it cannot take up while it runs.
func (c *Config) NeedsRestart(newer *Config) (keys []string) {
	for key, same := range map[string]bool{
		"bus.url": c.Bus.URL == newer.Bus.URL, "bus.credentials": c.Bus.Credentials == newer.Bus.Credentials,
		"bus.tls": c.Bus.TLS == newer.Bus.TLS, "bus.replicas": c.Bus.Replicas == newer.Bus.Replicas,
		"bus.retention":  c.Bus.Retention == newer.Bus.Retention,
		"bus.maxLogSize": c.Bus.MaxLogSize == newer.Bus.MaxLogSize,
		"snapshots":      reflect.DeepEqual(c.Snapshots, newer.Snapshots),
	} {
		if !same {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
