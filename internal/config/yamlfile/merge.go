package yamlfile

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// BuiltIn parses YAML that ships with Sexton. Its lines are cleared, so that an
// error is reported at the nearest line of the user's own file.
func BuiltIn(source string) Place {
	node, err := parse([]byte(source))
	if err != nil {
		panic(fmt.Sprintf("built-in YAML %q: %v", source, err))
	}
	walk(node, func(node *yaml.Node) { node.Line = 0 })
	return Place{file: &file{name: "built-in"}, node: node}
}

// Entry returns a map with one key and its text.
func Entry(key, value string) Place { return Place{node: entry(key, scalar(value))} }

// Over returns what is here, merged over defaults.
func (p Place) Over(defaults Place) Place {
	p.node = merge(defaults.node, p.node)
	return p
}

// Under returns what is here, with overrides merged over it.
func (p Place) Under(overrides Place) Place {
	p.node = merge(p.node, overrides.node)
	return p
}

// Without returns the map here, less the keys that drop accepts.
func (p Place) Without(drop func(key string) bool) Place {
	rest := *p.node
	rest.Content = nil
	for pair := range slices.Chunk(p.node.Content, 2) {
		if !drop(pair[0].Value) {
			rest.Content = append(rest.Content, pair...)
		}
	}
	p.node = &rest
	return p
}

// WithList returns the map here, with a list of these items as the key's value.
func (p Place) WithList(key string, items []Place) Place {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		list.Content = append(list.Content, item.node)
	}
	p = p.Without(func(other string) bool { return other == key })
	p.node.Content = append(p.node.Content, scalar(key), list)
	return p
}

// Flag returns a place in this file for content that a command-line flag adds.
func (p Place) Flag(flag string, content Place) Place {
	return Place{file: p.file, node: content.node, path: flag}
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

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

func entry(key string, value *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar(key), value}}
}
