package yamlfile

import (
	"encoding"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sexton-hq/sexton/internal/text"
)

// Decode fills a value from what is written at a place, if anything is. Keys in
// alsoKnown are left to the caller.
func Decode[T any](at Place, into *T, alsoKnown ...string) {
	if at.IsSet() {
		at.decode(reflect.ValueOf(into).Elem(), alsoKnown...)
	}
}

// decode fills value from the node here. The YAML library's own decoder names
// neither a key's path nor a near match, gives no line for an UnmarshalText error,
// reads 2.5 as 2 and a blank value as an empty one, and knows nothing of Path.
func (p Place) decode(value reflect.Value, alsoKnown ...string) {
	node := p.node
	unmarshaler, isText := reflect.TypeAssert[encoding.TextUnmarshaler](value.Addr())
	kind := value.Kind()
	switch {
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		p.decode(value.Elem())
	case isEmpty(node) && (isText || kind != reflect.Struct):
		// A selector or a label that was left blank must not widen a target.
		p.Errorf("has no value; write one, or leave the key out")
	case isNull(node):
	case isText && node.Kind == yaml.ScalarNode:
		if err := unmarshaler.UnmarshalText([]byte(node.Value)); err != nil {
			p.Errorf("%w", err)
		}
	case kind == reflect.Struct && len(fieldsOf(value)) > 0:
		p.decodeStruct(value, alsoKnown)
	case kind == reflect.Map:
		p.decodeMap(value)
	case kind == reflect.Slice:
		p.decodeList(value)
	case p.expect(yaml.ScalarNode):
		p.decodeScalar(value)
	}
	p.checkConfined(value)
}

var shapes = map[yaml.Kind]string{
	yaml.ScalarNode: "a single value", yaml.MappingNode: "a map of keys", yaml.SequenceNode: "a list",
}

func (p Place) expect(kind yaml.Kind) bool {
	if p.node.Kind != kind {
		p.Errorf("must be %s, not %s", shapes[kind], shapes[p.node.Kind])
	}
	return p.node.Kind == kind
}

func fieldsOf(value reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for i := range value.NumField() {
		key := value.Type().Field(i).Tag.Get("yaml")
		if key == ",inline" {
			maps.Copy(fields, fieldsOf(value.Field(i)))
		} else if key != "" {
			fields[key] = value.Field(i)
		}
	}
	return fields
}

// entries calls visit with each key of the map here, and its place.
func (p Place) entries(visit func(key string, at Place)) {
	if !p.expect(yaml.MappingNode) {
		return
	}
	for pair := range slices.Chunk(p.node.Content, 2) {
		single := p
		single.node = &yaml.Node{Kind: yaml.MappingNode, Content: pair}
		visit(pair[0].Value, single.Key(pair[0].Value))
	}
}

func (p Place) decodeStruct(value reflect.Value, alsoKnown []string) {
	fields := fieldsOf(value)
	p.entries(func(key string, at Place) {
		if field, known := fields[key]; known {
			at.decode(field)
		} else if !slices.Contains(alsoKnown, key) && len(p.file.problems) < maxProblems {
			at.Errorf("unknown key; %s", text.Suggest(key, append(slices.Sorted(maps.Keys(fields)), alsoKnown...)))
		}
	})
}

func (p Place) decodeMap(value reflect.Value) {
	value.Set(reflect.MakeMap(value.Type()))
	p.entries(func(key string, at Place) {
		value.SetMapIndex(reflect.ValueOf(key).Convert(value.Type().Key()), at.decodeItem(value.Type().Elem()))
	})
}

func (p Place) decodeList(value reflect.Value) {
	if p.expect(yaml.SequenceNode) {
		for i := range p.node.Content {
			value.Set(reflect.Append(value, p.Index(i).decodeItem(value.Type().Elem())))
		}
	}
}

func (p Place) decodeItem(kind reflect.Type) reflect.Value {
	item := reflect.New(kind).Elem()
	if isNull(p.node) {
		p.Errorf("has no value; write one, or leave it out")
	} else {
		p.decode(item)
	}
	return item
}

func (p Place) decodeScalar(value reflect.Value) {
	written := p.node.Value
	switch {
	case value.Type() == reflect.TypeFor[Path]():
		value.SetString(p.file.resolve(written))
	case value.Type() == reflect.TypeFor[SecretURL]():
		value.SetString(written)
		if p.node.Tag != secretTag { // A later reading, perhaps one of several at once, writes nothing.
			p.node.Tag = secretTag
		}
	case value.Kind() == reflect.String:
		value.SetString(written)
	case value.Kind() == reflect.Bool:
		if p.node.Decode(value.Addr().Interface()) != nil {
			p.Errorf("%q is not true or false", written)
		}
	case p.node.Tag == "!!float" || p.node.Decode(value.Addr().Interface()) != nil:
		p.Errorf("%q is not a whole number", written)
	}
}

func (f *file) resolve(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.dir, path)
}
