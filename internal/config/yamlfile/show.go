package yamlfile

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/sexton-hq/sexton/internal/text"
)

// keyOrder puts the keys that say what a thing is before those that tune it.
var keyOrder = []string{"version", "name", "resource", "bus", "hubs", "watch", "trigger", "finalizer"}

// Show writes what is here as YAML, with the secrets in URLs hidden.
func (p Place) Show(out io.Writer) error {
	shown, err := new(expander).expand(p.node, 0)
	if err != nil {
		return fmt.Errorf("showing the configuration: %w", err)
	}
	walk(shown, func(node *yaml.Node) {
		node.Value = text.Redact(node.Value)
		if node.Tag == secretTag {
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

// Digest identifies what is written here. Comments, lines and the order of keys do
// not count.
func (p Place) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(canonical(p.node))))[:16]
}

func canonical(node *yaml.Node) string {
	if node == nil {
		return ""
	}
	var parts []string
	for _, child := range node.Content {
		parts = append(parts, canonical(child))
	}
	if node.Kind == yaml.MappingNode {
		parts = slices.Concat(slices.SortedFunc(slices.Chunk(parts, 2), slices.Compare)...)
	}
	return fmt.Sprintf("%d%t%q%s", node.Kind, isNull(node), node.Value, parts)
}
