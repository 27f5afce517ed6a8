// Package config reads and checks Sexton's one YAML file: the settings of a process,
// and the specs of its rules and hubs. The manager is given what those compile to, and
// the running parts take their rules and hubs from there.
package config

import (
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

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
	// Plugins are those that a discovered kubeconfig may run.
	Plugins []Plugin

	expanded yamlfile.Place
	// specs are the rules as they are written, which are compiled anew whenever the hubs change.
	specs   []yamlfile.Place
	context rule.Context
	implies []func(written rule.Set) rule.Set
}

// Catalog is what the parts of this build add to the configuration.
type Catalog struct {
	rule.Catalog
	// Implies holds the functions that derive further rules from the written ones.
	Implies []func(written rule.Set) rule.Set
	// Sections holds the top-level keys that belong to one part.
	Sections map[string]Section
}

// Section is a part's own top-level key.
type Section struct {
	Schema *yamlfile.Schema
	// Check reports what is wrong with the key, which may be unset.
	Check func(at yamlfile.Place, spec manager.Spec)
}

// settings holds the top-level keys that are neither rules nor a part's own.
type settings struct {
	Version   int               `yaml:"version" doc:"The version of the file's format. It must be 1."`
	Bus       bus.Settings      `yaml:"bus" doc:"The NATS server that stores Sexton's events and tasks. Default: the server that is built into Sexton."`
	Hubs      []hub.Settings    `yaml:"hubs" doc:"The Kubernetes API servers that Sexton watches. Default: one hub, named default."`
	Snapshots snapshot.Settings `yaml:"snapshots" doc:"The encrypted copies of deleted objects, which an undo needs. With the value none, Sexton takes no copies."`
	Retry     rule.Retry        `yaml:"retry" doc:"How long a task waits after a failure. This applies to every rule that has no retry key of its own."`

	VisibleSecretKeys []string `yaml:"visibleSecretKeys" doc:"The keys of Secrets that a rule's watch.fields may read, such as server. Their values show in events and tasks. Default: none."`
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
	yamlfile.Decode(top, &file, append([]string{"rules", "discover"}, sections...)...)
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

	c := &Config{
		Bus: file.Bus, Snapshots: file.Snapshots, implies: catalog.Implies,
		Spec: manager.Spec{Hubs: file.Hubs, Retry: file.Retry, File: top},
	}
	c.Discovery, c.Plugins = readDiscover(top.Key("discover"), c.HubNames())
	c.specs = ruleSpecs(top, source, c.Discovery.Rules || source.WithManifests)
	c.context = rule.Context{
		Catalog: catalog.Catalog, Hubs: c.KnownHubs(), DryRun: source.DryRun, Overrides: source.Overrides,
		Defaults:          top.Without(func(key string) bool { return key != "retry" }),
		VisibleSecretKeys: file.VisibleSecretKeys,
		Offers:            catalog.Offers(top.Key("discover").Key("credentials")),
	}
	written, err := c.compileAll(c.Hubs)
	if err != nil {
		return nil, errors.Join(top.Err(), err)
	}
	rules, err := c.Complete(written, nil)
	c.Rules = rules
	for _, key := range sections {
		catalog.Sections[key].Check(top.Key(key), c.Spec)
	}
	if err := errors.Join(top.Err(), err); err != nil {
		return nil, err
	}
	c.expanded = top.WithList("hubs", hubs)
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
		for key, value := range settings.Labels {
			at.Key("labels").Key(key).QualifiedName(key)
			if len(validation.IsValidLabelValue(value)) > 0 {
				at.Key("labels").Key(key).Errorf("%q is not a label's value", value)
			}
		}
		if settings.MaxInFlight < 1 || settings.MaxInFlight > 1024 {
			at.Key("maxInFlight").Errorf("must be from 1 to 1024")
		}
	}
}

// ruleSpecs returns the file's rules, and those that flags add.
func ruleSpecs(top yamlfile.Place, source Source, mayBeNone bool) []yamlfile.Place {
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
	if len(specs) == 0 && !mayBeNone && top.Err() == nil {
		top.Key("rules").Errorf("there are no rules; add one such as \"- preset: ocm\"")
	}
	return specs
}

// Compile compiles a rule for these hubs, with the file's defaults and credentials. object is nil for one of the file.
func (c *Config) Compile(spec yamlfile.Place, hubs []hub.Settings, object *rule.Object) (*rule.Rule, error) {
	in := c.context
	in.Hubs.Hubs, in.Object = hubs, object
	return rule.Compile(spec, in)
}

// compileAll leaves the mistakes of rules that could be read for Complete to list, along with their conflicts.
func (c *Config) compileAll(hubs []hub.Settings) (rules rule.Set, _ error) {
	var problems []error
	for _, spec := range c.specs {
		compiled, err := c.Compile(spec, hubs, nil)
		rules, problems = append(rules, compiled), append(problems, err)
	}
	if slices.Contains(rules, nil) {
		return nil, yamlfile.Join(problems)
	}
	return rules, nil
}

// RulesFor returns the file's written rules for its own hubs and discovered ones. More hubs
// make no rule wrong, since a selector counts as several from the start.
func (c *Config) RulesFor(hubs []hub.Settings) rule.Set {
	rules, _ := c.compileAll(hubs)
	return rules
}

// Complete returns written rules with those that they imply, and what rule.Set.Check finds.
func (c *Config) Complete(written rule.Set, stopped []string) (rule.Set, error) {
	rules := written
	for _, implies := range c.implies {
		rules = slices.Concat(rules, implies(written))
	}
	return rules, rules.Check(stopped...)
}

// Show writes the configuration with defaults and presets expanded, and the
// secrets in URLs hidden.
func (c *Config) Show(out io.Writer) error {
	var rules []yamlfile.Place
	for _, r := range c.Rules.Written() {
		rules = append(rules, r.Place.Without(func(key string) bool { return key == "preset" }))
	}
	return c.expanded.WithList("rules", rules).Show(out)
}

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
