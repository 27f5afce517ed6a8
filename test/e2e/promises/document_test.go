package promises

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sexton-hq/sexton/test/lab"
)

// walkDocument visits every value of a YAML or JSON document. The element function gives the step
// in the path for an element of a list.
func walkDocument(t *testing.T, root, text string, element func(int) string, visit func(string, *yaml.Node)) {
	t.Helper()
	var document yaml.Node
	lab.Check(t, yaml.Unmarshal([]byte(text), &document))
	var walk func(path string, node *yaml.Node)
	walk = func(path string, node *yaml.Node) {
		if node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		visit(path, node)
		for i, child := range node.Content {
			switch {
			case node.Kind == yaml.SequenceNode:
				walk(path+element(i), child)
			case i%2 == 1:
				walk(path+"."+node.Content[i-1].Value, child)
			}
		}
	}
	for _, content := range document.Content {
		walk(root, content)
	}
}

func byIndex(i int) string { return fmt.Sprintf("[%d]", i) }

func anyIndex(int) string { return "[]" }

// addValues offers each value of a document at its exact place.
func (s surface) addValues(t *testing.T, root, text string) {
	t.Helper()
	walkDocument(t, root, text, byIndex, func(path string, node *yaml.Node) {
		s.offers[path] = typeOf(node)
		if node.Kind == yaml.ScalarNode {
			s.offers[path] += " " + strconv.Quote(node.Value)
		}
	})
}

// addTypes offers the type of each field of a document, whatever its value. A null has no type.
func (s surface) addTypes(t *testing.T, root, text string) {
	t.Helper()
	walkDocument(t, root, text, anyIndex, func(path string, node *yaml.Node) {
		if typeOf(node) != "null" {
			s.offers[path] = typeOf(node)
		}
	})
}

func typeOf(node *yaml.Node) string { return strings.TrimPrefix(node.ShortTag(), "!!") }
