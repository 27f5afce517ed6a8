package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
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
	content, err := io.ReadAll(io.LimitReader(opened, yamlfile.MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	return Parse(content, source, catalog)
}

// Parse is Load for content that has been read already.
func Parse(content []byte, source Source, catalog Catalog) (*Config, error) {
	top, err := yamlfile.Parse(cmp.Or(source.File, "command line"), content)
	if errors.Is(err, yamlfile.ErrEmpty) {
		err = fmt.Errorf("%w; it needs at least \"version: 1\" and a rule", err)
	}
	if err != nil {
		return nil, err
	}
	if source.File == "" {
		top = top.Flag("", yamlfile.BuiltIn(string(content))) // There are no lines to name.
	}
	if !top.IsMap() {
		return nil, top.Err()
	}
	// Keys that start with "x-" are a home for anchors.
	top = top.Without(func(key string) bool { return strings.HasPrefix(key, "x-") }).Over(yamlfile.BuiltIn(fileDefaults))
	config := &Config{}
	yamlfile.Decode(top.Without(func(key string) bool { return key == "rules" }), config)
	if err := top.Err(); err != nil {
		return nil, err
	}
	hubs := top.Key("hubs").Items()
	for i := range hubs {
		hubs[i] = hubs[i].Over(yamlfile.BuiltIn(hubDefaults))
		yamlfile.Decode(hubs[i], &config.Hubs[i])
	}
	rules := ruleLoader{source: source, catalog: catalog, top: top, config: config}.load()
	if err := top.Err(); err != nil {
		return nil, err
	}
	config.expanded = top.WithList("hubs", hubs).WithList("rules", rules)
	config.check(top)
	if err := top.Err(); err != nil {
		return nil, err
	}
	return config, nil
}

// Show writes the configuration with defaults and presets expanded, and the
// secrets in URLs hidden.
func (c *Config) Show(out io.Writer) error { return c.expanded.Show(out) }

// Bare returns a configuration with the default hub and no rules, for a command
// that is given nothing but a kubeconfig.
func Bare() *Config { return &Config{Hubs: []hub.Settings{{Name: DefaultHub, MaxInFlight: 8}}} }
