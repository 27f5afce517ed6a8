package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
)

// Source is what the command line says about the configuration.
type Source struct {
	// File may be empty when there are presets.
	File string
	// Presets are added as rules, unless the file already uses them.
	Presets []string
	// WithManifests says that the command also has rules in manifests.
	WithManifests bool
	// DryRun makes every rule a dry run.
	DryRun bool
	// Overrides holds, by preset, YAML that is merged over the rules that use it.
	Overrides map[string]string
}

// Load reads and checks the configuration that the command line names.
func Load(source Source, catalog Catalog) (*Config, error) {
	if source.File == "" && source.WithManifests {
		// Without a file nothing is known of the hubs, so the rules may name any.
		return Parse([]byte("{version: 1, discover: {hubs: {namespace: default}}}"), source, catalog)
	}
	if source.File == "" && len(source.Presets) == 0 {
		return nil, fmt.Errorf("there are no rules: pass --config FILE, or --preset with one of %s",
			strings.Join(catalog.PresetNames(), ", "))
	}
	if source.File == "" {
		return Parse([]byte("version: 1"), source, catalog)
	}
	content, err := yamlfile.Read(source.File)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	return Parse(content, source, catalog)
}

// parse returns the top of the file, merged over its defaults.
func (s Source) parse(content []byte) (yamlfile.Place, error) {
	top, err := yamlfile.Parse(cmp.Or(s.File, "command line"), content)
	if errors.Is(err, yamlfile.ErrEmpty) {
		err = fmt.Errorf("%w; it needs at least \"version: 1\" and a rule", err)
	}
	if err != nil {
		return top, err
	}
	if s.File == "" {
		top = top.Flag("", yamlfile.BuiltIn(string(content))) // There are no lines to name.
	}
	if !top.IsMap() {
		return top, top.Err()
	}
	// Keys that start with "x-" are a home for anchors.
	top = top.Without(func(key string) bool { return strings.HasPrefix(key, "x-") })
	return top.Over(yamlfile.BuiltIn(fileDefaults)), nil
}

// Bare returns a configuration with the default hub and no rules, for a command
// that is given nothing but a kubeconfig.
func Bare() *Config {
	only := NewHub(DefaultHub)
	only.MaxInFlight = 8
	return &Config{Spec: manager.Spec{Hubs: []hub.Settings{only}}}
}
