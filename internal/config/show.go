package config

import (
	"fmt"
	"io"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// keyOrder puts the keys that say what a thing is before those that tune it.
var keyOrder = []string{"version", "name", "resource", "bus", "hubs", "watch", "trigger", "finalizer"}

var userInfo = regexp.MustCompile(`(://)[^/\s]*@`)

// Redact hides the credentials of any URL in s.
func Redact(s string) string { return userInfo.ReplaceAllString(s, "${1}REDACTED@") }

// Show writes the configuration with defaults and presets expanded, and the
// secrets in URLs hidden.
func (c *Config) Show(out io.Writer) error {
	shown, err := new(expander).expand(c.expanded, 0)
	if err != nil {
		return fmt.Errorf("showing the configuration: %w", err)
	}
	walk(shown, func(node *yaml.Node) {
		if node.Value = Redact(node.Value); node.Tag == secretTag {
			node.Tag, node.Value = "!!str", SecretURL(node.Value).String()
		}
		if node.Kind == yaml.MappingNode {
			pairs := slices.SortedStableFunc(slices.Chunk(node.Content, 2), func(a, b []*yaml.Node) int {
				return rank(a[0].Value) - rank(b[0].Value)
			})
			node.Content = slices.Concat(pairs...)
		}
	})
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(shown); err != nil {
		return fmt.Errorf("showing the configuration: %w", err)
	}
	return encoder.Close()
}

func rank(key string) int {
	if i := slices.Index(keyOrder, key); i >= 0 {
		return i
	}
	return len(keyOrder)
}
