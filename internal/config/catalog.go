package config

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// Catalog is what the workers of this build add to the configuration.
type Catalog struct {
	Actions []Action
	// Presets hold one rule a file, as presets/NAME.yaml.
	Presets []fs.FS
}

// Action describes one kind of action.
type Action struct {
	// Key is the key of its section in a rule, such as "gc".
	Key string
	// Worker is the name of the worker that runs it.
	Worker string
	// Defaults is a rule in YAML that presets and the user's keys are merged over.
	Defaults string
	// LateArrivals reopens a finished task once, when its owner is gone.
	LateArrivals bool
	// New returns an empty section to decode into.
	New func() Spec
}

// Spec is an action's section: a pointer to a struct with yaml tags.
type Spec interface {
	// Check reports what is wrong with the section, contacting nothing.
	Check(rule *Rule, at yamlfile.Place)
	// Access lists what the action needs on the hubs, beyond reading the owner.
	Access(rule *Rule) []hub.Access
}

// ScopeChecker is a Spec with a check that needs to know whether the owner is
// namespaced, which only a hub can say.
type ScopeChecker interface {
	CheckScope(namespacedOwner bool) error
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

func (c Catalog) preset(name string) (yamlfile.Place, error) {
	for _, presets := range c.Presets {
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
