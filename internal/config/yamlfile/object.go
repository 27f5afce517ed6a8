package yamlfile

import (
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"
)

// What is particular to YAML that comes from a Kubernetes object, whose writer is trusted less
// than that of the file.

// Trusted is text that only the file may set, as it chooses among Sexton's credentials.
type Trusted string

// Address is a value that makes Sexton call an outside system.
type Address interface{ Address() string }

// ParseAll is Parse for a file of any number of documents.
func ParseAll(name string, content []byte) (documents []Place, _ error) {
	roots, err := documentsIn(content)
	var x expander
	for i := 0; err == nil && i < len(roots); i++ {
		var root *yaml.Node
		if root, err = x.expand(roots[i].Content[0], 0); err == nil {
			documents = append(documents, Place{file: &file{name: name}, node: root, line: root.Line})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return documents, nil
}

// Unlined returns a copy of what is here whose problems name no line of its own.
func (p Place) Unlined() Place {
	p.node, _ = new(expander).expand(p.node, 0) // It has been expanded before.
	walk(p.node, func(node *yaml.Node) { node.Line = 0 })
	p.line = 0
	return p
}

// Beside has the paths of a place that is Apart read from the folder of another.
func (p Place) Beside(other Place) Place {
	p.file.dir = other.file.dir
	return p
}

// Confined returns the place as one at which Decode refuses every Path and all that is
// Trusted, and each Address for which permit returns an error.
func (p Place) Confined(permit func(address string) error) Place {
	p.permit = permit
	return p
}

func (p Place) checkConfined(value reflect.Value) {
	if p.permit == nil || value.Kind() == reflect.Pointer {
		return
	}
	if kind := value.Type(); kind == reflect.TypeFor[Path]() || kind == reflect.TypeFor[Trusted]() {
		p.Errorf("only the configuration file may set this; offer it there under discover.credentials, " +
			"and name that in credentials")
	} else if address, ok := reflect.TypeAssert[Address](value); ok && address.Address() != "" {
		if err := p.permit(address.Address()); err != nil {
			p.Errorf("%w", err)
		}
	}
}

// CheckStrictly reports what an API server would refuse or alter, although a file may hold it: a
// value of another type than the schema's first, and a null. JSON cannot tell a null from a value that was
// left blank by mistake.
func (p Place) CheckStrictly(s *Schema) {
	switch {
	case p.node == nil || s == nil:
	case isNull(p.node):
		p.Errorf("has no value; write one, or leave the key out")
	case p.node.Kind == yaml.MappingNode:
		p.entries(func(key string, at Place) {
			if s.Values != nil {
				at.CheckStrictly(s.Values[AnyKey])
			} else {
				at.CheckStrictly(s.Properties[key])
			}
		})
	case p.node.Kind == yaml.SequenceNode:
		for _, item := range p.Items() {
			item.CheckStrictly(s.Items)
		}
	case s.Types[0] == "string" && !s.Takes("integer") && p.node.Tag != "!!str" && p.node.Tag != secretTag:
		p.Errorf("must be text; put quotes around %s", p.node.Value)
	}
}
