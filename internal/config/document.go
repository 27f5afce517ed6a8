package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Bounds on a file, and on what its aliases may expand to.
const (
	maxFileSize = 1 << 20
	maxNodes    = 200_000
	maxText     = 4 * maxFileSize
	maxDepth    = 50
)

var errEmpty = errors.New("the file is empty")

// parse reads the one document in source as a plain tree: no aliases, merge
// keys, comments or repeated keys are left in it.
func parse(source []byte) (*yaml.Node, error) {
	if len(source) > maxFileSize {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(source)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, syntaxError(source, err)
		}
		if isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return nil, fmt.Errorf("line %d: a second document starts here; a configuration is one document", document.Line)
		}
		root = document.Content[0]
	}
	if root == nil {
		return nil, errEmpty
	}
	return new(expander).expand(root, 0)
}

func syntaxError(source []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case bytes.Contains(source, []byte("\n\t")):
		message += " (YAML is indented with spaces, not tabs)"
	case strings.Contains(message, "expected ',' or") && bytes.Contains(source, []byte("${")):
		message += " (inside {} or [], put quotes around ${...})"
	}
	return errors.New(message)
}

// expander copies a tree while it counts, so an alias bomb stops early.
type expander struct{ nodes, text int }

func (x *expander) expand(node *yaml.Node, depth int) (*yaml.Node, error) {
	x.nodes++
	x.text += len(node.Value)
	if x.nodes > maxNodes || x.text > maxText || depth > maxDepth {
		return nil, fmt.Errorf("line %d: the file nests too deeply, or its aliases expand to too much", node.Line)
	}
	if node.Kind == yaml.AliasNode {
		return x.expand(node.Alias, depth+1)
	}
	plain := &yaml.Node{Kind: node.Kind, Tag: node.Tag, Value: node.Value, Line: node.Line}
	for _, child := range node.Content {
		expanded, err := x.expand(child, depth+1)
		if err != nil {
			return nil, err
		}
		plain.Content = append(plain.Content, expanded)
	}
	if plain.Kind == yaml.MappingNode {
		return plain, flatten(plain)
	}
	return plain, nil
}

// flatten resolves a mapping's "<<" keys, and refuses a repeated key.
func flatten(mapping *yaml.Node) error {
	var own, inherited []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		switch first, repeated := lines[key.Value]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			inherited = append(inherited, value.Content...)
		case key.Tag == "!!merge":
			inherited = append(inherited, value)
		case repeated:
			return fmt.Errorf("line %d: %q is already set on line %d", key.Line, key.Value, first)
		default:
			lines[key.Value], own = key.Line, append(own, key, value)
		}
	}
	for _, source := range inherited {
		if source.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: \"<<\" merges only maps", source.Line)
		}
		for pair := range slices.Chunk(source.Content, 2) {
			if _, set := lines[pair[0].Value]; !set {
				lines[pair[0].Value], own = pair[0].Line, append(own, pair...)
			}
		}
	}
	mapping.Content = own
	return nil
}

// builtIn parses YAML that ships with Sexton. Its lines are cleared, so that an
// error is reported at the nearest line of the user's own file.
func builtIn(source string) *yaml.Node {
	node, err := parse([]byte(source))
	if err != nil {
		panic(fmt.Sprintf("built-in YAML %q: %v", source, err))
	}
	walk(node, func(node *yaml.Node) { node.Line = 0 })
	return node
}

func walk(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, child := range node.Content {
		walk(child, visit)
	}
}

// merge lays over on top of base: maps merge, and anything else replaces. A null
// removes the key of base; with none to remove it stays, for the decoder to judge.
func merge(base, over *yaml.Node) *yaml.Node {
	if base == nil || base.Kind != yaml.MappingNode || over.Kind != yaml.MappingNode {
		return over
	}
	merged := &yaml.Node{Kind: yaml.MappingNode, Line: over.Line}
	for pair := range slices.Chunk(over.Content, 2) {
		under := lookup(base, pair[0].Value)
		switch {
		case under != nil && isEmpty(pair[1]):
			merged.Content = append(merged.Content, pair[0], under)
		case under == nil || !isNull(pair[1]):
			merged.Content = append(merged.Content, pair[0], merge(under, pair[1]))
		}
	}
	for pair := range slices.Chunk(base.Content, 2) {
		if lookup(over, pair[0].Value) == nil {
			merged.Content = append(merged.Content, pair...)
		}
	}
	return merged
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// isEmpty is a key with nothing after it, as when its children are commented
// out. Unlike a written null, that removes nothing.
func isEmpty(node *yaml.Node) bool { return isNull(node) && node.Value == "" }

func lookup(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

// without returns the mapping less the keys that drop accepts.
func without(mapping *yaml.Node, drop func(key string) bool) *yaml.Node {
	rest := *mapping
	rest.Content = nil
	for pair := range slices.Chunk(mapping.Content, 2) {
		if !drop(pair[0].Value) {
			rest.Content = append(rest.Content, pair...)
		}
	}
	return &rest
}

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

func entry(key string, value *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar(key), value}}
}
