package rule

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// Catalog is what the workers of this build add to the language of rules.
type Catalog struct {
	kinds   []kind
	presets []fs.FS
}

// Add takes in a worker's kinds of action, and its presets, which may be nil. They
// hold one rule a file, as presets/NAME.yaml.
func (c *Catalog) Add(worker string, kinds []AnyKind, presets fs.FS) {
	for _, declared := range kinds {
		c.kinds = append(c.kinds, declared.of(worker))
	}
	if presets != nil {
		c.presets = append(c.presets, presets)
	}
}

// Kind declares one kind of action. Spec is its section of a rule: a struct with yaml tags.
type Kind[Spec any] struct {
	// Key is the key of the section, such as "gc".
	Key string
	// Doc describes the section, as the doc tags of Spec do its keys.
	Doc string
	// NeedsCredentials says that the action uses some even if its section names none.
	NeedsCredentials bool
	// Defaults is a rule in YAML that presets and the user's keys are merged over.
	Defaults string
	// Build reports what is wrong with the section, which is at the given place, and
	// returns its action. It contacts nothing.
	Build func(spec *Spec, r *Rule, at yamlfile.Place) action.Action
	// CheckAmong, if set, reports the conflicts with other rules, once all are built.
	CheckAmong func(spec *Spec, all Set)
}

// AnyKind is a Kind of any section.
type AnyKind interface{ of(worker string) kind }

type kind struct {
	key, defaults    string
	needsCredentials bool
	schema           func() *yamlfile.Schema
	// decode reads the section, and returns the function that builds the rule's action.
	decode func(at yamlfile.Place) (build func(*Rule))
}

func (k Kind[Spec]) of(worker string) kind {
	decode := func(at yamlfile.Place) func(*Rule) {
		spec := new(Spec)
		yamlfile.Decode(at, spec)
		return func(r *Rule) {
			r.Worker, r.Action = worker, k.Build(spec, r, at)
			if k.CheckAmong != nil {
				r.checkAmong = func(all Set) { k.CheckAmong(spec, all) }
			}
		}
	}
	return kind{
		key: k.Key, defaults: k.Defaults, needsCredentials: k.NeedsCredentials, decode: decode,
		schema: func() *yamlfile.Schema { return yamlfile.SchemaOf[Spec](k.Doc) },
	}
}

func (c Catalog) keys() (keys []string) {
	for _, k := range c.kinds {
		keys = append(keys, k.key)
	}
	return keys
}

// Schema describes a rule with every action.
func (c Catalog) Schema() *yamlfile.Schema {
	s := c.withActions(yamlfile.SchemaOf[Rule]("Which owners to watch, and the one action to take: " +
		strings.Join(c.keys(), ", ") + "."))
	s.Properties["preset"].Description += " One of " + strings.Join(c.PresetNames(), ", ") + "."
	return s
}

func (c Catalog) withActions(s *yamlfile.Schema) *yamlfile.Schema {
	for _, k := range c.kinds {
		s.Properties[k.key] = k.schema()
	}
	return s
}

// PresetNames returns the names of all presets, sorted.
func (c Catalog) PresetNames() []string {
	var names []string
	for _, presets := range c.presets {
		files, _ := fs.Glob(presets, "presets/*.yaml") // The pattern is well formed.
		for _, file := range files {
			names = append(names, strings.TrimSuffix(path.Base(file), ".yaml"))
		}
	}
	slices.Sort(names)
	return names
}

func (c Catalog) preset(name string) (yamlfile.Place, error) {
	for _, presets := range c.presets {
		if content, err := fs.ReadFile(presets, "presets/"+name+".yaml"); err == nil {
			return yamlfile.BuiltIn(string(content)), nil
		}
	}
	return yamlfile.Place{}, errors.New("unknown preset; " + text.Suggest(name, c.PresetNames()))
}

// PresetResources returns the types that a preset watches. It works also for a
// preset that is not a valid rule until the user adds settings.
func (c Catalog) PresetResources(name string) (resources []hub.Resource) {
	preset, err := c.preset(name)
	if err != nil {
		return nil
	}
	yamlfile.Decode(preset.Key("watch").Key("resources"), &resources)
	return resources
}
