package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Bounds on a file, and on what its aliases may expand to.
const (
	MaxSize  = 1 << 20
	maxNodes = 200_000
	maxText  = 4 * MaxSize
	maxDepth = 50
)

// ErrEmpty is the error for a file with nothing but comments.
var ErrEmpty = errors.New("the file is empty")

// Parse reads a file's content, and returns the place of its top. Paths in it are
// relative to the folder of name.
func Parse(name string, content []byte) (Place, error) {
	dir, err := filepath.Abs(filepath.Dir(name))
	if err != nil {
		return Place{}, fmt.Errorf("finding the folder of %s: %w", name, err)
	}
	root, err := parse(content)
	if err != nil {
		return Place{}, fmt.Errorf("%s: %w", name, err)
	}
	return Place{file: &file{name: name, dir: dir}, node: root, line: root.Line}, nil
}

// parse reads the one document in source as a plain tree: no aliases, merge
// keys, comments or repeated keys are left in it.
func parse(source []byte) (*yaml.Node, error) {
	documents, err := documentsIn(source)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return nil, ErrEmpty
	case len(documents) > 1:
		return nil, fmt.Errorf("line %d: a second document starts here; a configuration is one document",
			documents[1].Line)
	}
	return new(expander).expand(documents[0].Content[0], 0)
}

// documentsIn returns the documents that are not empty.
func documentsIn(source []byte) (documents []*yaml.Node, _ error) {
	if len(source) > MaxSize {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	for {
		document := new(yaml.Node)
		err := decoder.Decode(document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, syntaxError(source, err)
		}
		if !isNull(document.Content[0]) {
			documents = append(documents, document)
		}
	}
}

func syntaxError(source []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case bytes.Contains(source, []byte("\n\t")):
		message += " (YAML is indented with spaces, not tabs)"
	case strings.Contains(message, "expected ',' or") && bytes.ContainsAny(source, "$?"):
		message += " (inside {} or [], put quotes around ${...}, and around an expression with ? or a bracket)"
	}
	return errors.New(message)
}

// expander copies a tree while it counts, so an alias bomb stops early. The library
// resolves aliases, merge keys and repeated keys only into Go values, which have no lines.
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
		first, repeated := lines[key.Value]
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			inherited = append(inherited, value.Content...)
		case key.Tag == "!!merge":
			inherited = append(inherited, value)
		case repeated:
			return fmt.Errorf("line %d: %q is already set on line %d", key.Line, key.Value, first)
		default:
			lines[key.Value] = key.Line
			own = append(own, key, value)
		}
	}
	for _, source := range inherited {
		if source.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: \"<<\" merges only maps", source.Line)
		}
		for pair := range slices.Chunk(source.Content, 2) {
			if _, set := lines[pair[0].Value]; !set {
				lines[pair[0].Value] = pair[0].Line
				own = append(own, pair...)
			}
		}
	}
	mapping.Content = own
	return nil
}

func walk(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, child := range node.Content {
		walk(child, visit)
	}
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// isEmpty is a key with nothing after it, as when its children are commented
// out. Unlike a written null, that removes nothing.
func isEmpty(node *yaml.Node) bool { return isNull(node) && node.Value == "" }
