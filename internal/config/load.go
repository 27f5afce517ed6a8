package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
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

// Decode reads another YAML file as strictly as the configuration is read, and
// then has check look at the result. The error lists every problem, with its line.
func Decode[File any](c *Config, name string, content []byte, check func(*File, Place)) (*File, error) {
	root, err := parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	decoded, top := new(File), Place{file: &file{name: name, config: c}, node: root, line: root.Line}
	if top.decode(reflect.ValueOf(decoded).Elem()); top.file.err() == nil {
		check(decoded, top)
	}
	return decoded, top.file.err()
}

// Bare returns a configuration with the default hub and no rules, for a command
// that is given nothing but a kubeconfig.
func Bare() *Config { return &Config{Hubs: []Hub{{Name: DefaultHub, MaxInFlight: 8}}} }
