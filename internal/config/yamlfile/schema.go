package yamlfile

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Schema describes what Decode takes. Encoded, it is a JSON Schema.
type Schema struct {
	Description string `json:"description,omitempty"`
	// Types are JSON's. The first is the one to write; Decode also takes the others.
	Types      []string           `json:"type,omitempty"`
	Pattern    string             `json:"pattern,omitempty"`
	Properties map[string]*Schema `json:"properties,omitempty"`
	// Values is for the values whose keys match a pattern, in a map whose keys are free.
	Values map[string]*Schema `json:"patternProperties,omitempty"`
	Items  *Schema            `json:"items,omitempty"`
	// Others is false for a map that refuses unknown keys.
	Others *bool `json:"additionalProperties,omitempty"`
}

// AnyKey is the pattern in Schema.Values that every key matches.
const AnyKey = ".*"

// SchemaOf describes a type by its fields' tags: yaml, or else json, and doc.
func SchemaOf[T any](description string) *Schema {
	return describe(reflect.TypeFor[T](), description)
}

// Takes reports whether a value may be of this JSON type.
func (s *Schema) Takes(kind string) bool { return slices.Contains(s.Types, kind) }

func describe(of reflect.Type, description string) *Schema {
	s := &Schema{Description: description}
	isText := reflect.PointerTo(of).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	switch kind := of.Kind(); {
	case kind == reflect.Pointer:
		return describe(of.Elem(), description)
	case of == reflect.TypeFor[Duration]():
		s.Types, s.Pattern = []string{"string", "number"}, `^(0|([0-9.]+(ns|us|µs|ms|s|m|h|d|w))+)$`
	case of == reflect.TypeFor[Size]():
		s.Types = []string{"string", "integer"}
	case kind == reflect.Struct && of != reflect.TypeFor[time.Time]() && len(properties(of)) > 0:
		s.Types, s.Properties, s.Others = []string{"object"}, properties(of), new(false)
		if isText {
			s.Types = append(s.Types, "string")
		}
	case isText || kind == reflect.String:
		s.Types = []string{"string", "number", "boolean"}
	case kind == reflect.Map:
		s.Types, s.Values = []string{"object"}, map[string]*Schema{AnyKey: describe(of.Elem(), "")}
	case kind == reflect.Slice:
		s.Types, s.Items = []string{"array"}, describe(of.Elem(), "")
	case kind == reflect.Bool:
		s.Types = []string{"boolean"}
	default:
		s.Types = []string{"integer"}
	}
	s.Types = append(s.Types, "null") // It removes a preset's key.
	return s
}

func properties(of reflect.Type) map[string]*Schema {
	found := map[string]*Schema{}
	for _, field := range reflect.VisibleFields(of) {
		tag, isYAML := field.Tag.Lookup("yaml")
		if !isYAML {
			tag = field.Tag.Get("json")
		}
		if key, _, _ := strings.Cut(tag, ","); key != "" {
			found[key] = describe(field.Type, field.Tag.Get("doc"))
		}
	}
	return found
}
