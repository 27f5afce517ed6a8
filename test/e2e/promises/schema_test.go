package promises

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// schema is the part of JSON Schema that Sexton's schemas use.
type schema struct {
	Ref                  string `json:"$ref"`
	Type                 json.RawMessage
	Enum                 []json.RawMessage
	Required             []string
	Properties           map[string]json.RawMessage
	AdditionalProperties json.RawMessage
	PropertyNames        json.RawMessage
	Items                json.RawMessage
	AllOf, AnyOf, OneOf  []json.RawMessage
	If, Then             json.RawMessage
}

// limits are the keywords that narrow a value. They are compared as text, so one that is widened
// is reported too.
var limits = []string{
	"const", "format", "pattern", "uniqueItems",
	"minLength", "maxLength", "minimum", "maximum", "minItems", "maxItems",
}

// direction says who writes the values that a schema describes. A condition on Sexton's output is
// an offer, and one on its input is a demand.
type direction int

const (
	output direction = iota
	input
)

// schemaReader adds schemas to a surface by the paths of their fields. It follows references, so
// the names of definitions do not matter.
type schemaReader struct {
	surface
	t         *testing.T
	document  json.RawMessage
	direction direction
}

// add reads one schema. Within has the references that led to it, which ends a recursive type.
func (r schemaReader) add(path string, encoded json.RawMessage, within ...string) {
	if len(encoded) == 0 {
		return
	}
	if string(encoded) == "false" {
		r.limit(path, "false")
		return
	}
	if _, ok := r.offers[path]; !ok {
		r.offers[path] = present
	}
	if string(encoded) == "true" {
		return
	}
	s := decode[schema](r.t, encoded)
	if s.Ref != "" && !slices.Contains(within, s.Ref) {
		r.add(path, r.resolve(s.Ref), append(slices.Clone(within), s.Ref)...)
	}
	if s.Type != nil {
		r.offers[path] = r.compact(s.Type)
	}
	r.addConditions(path, s, decode[map[string]json.RawMessage](r.t, encoded))
	for name, property := range s.Properties {
		r.add(path+"."+name, property, within...)
	}
	if string(s.AdditionalProperties) == "false" {
		r.limit(path, "additionalProperties false")
	} else {
		r.add(path+".*", s.AdditionalProperties, within...)
	}
	r.add(path+" keys", s.PropertyNames, within...)
	r.add(path+"[]", s.Items, within...)
	for _, part := range slices.Concat(s.AllOf, s.AnyOf, s.OneOf) {
		r.add(path, part, within...)
	}
	if s.If != nil {
		r.add(path+" if "+r.compact(s.If), s.Then, within...)
	}
}

func (r schemaReader) addConditions(path string, s schema, keywords map[string]json.RawMessage) {
	for _, value := range s.Enum {
		r.offers[path+" may be "+r.compact(value)] = present
	}
	if s.Enum != nil && r.direction == input {
		r.limit(path, "enum")
	}
	for _, keyword := range limits {
		if value, ok := keywords[keyword]; ok {
			r.limit(path, keyword+" "+r.compact(value))
		}
	}
	for _, field := range s.Required {
		if r.direction == input {
			r.demands[demand{on: path, field: field}] = true
		} else {
			r.offers[path+" always has "+field] = present
		}
	}
}

func (r schemaReader) limit(path, limit string) {
	if r.direction == input {
		r.demands[demand{on: path, limit: limit}] = true
	} else {
		r.offers[path+" has "+limit] = present
	}
}

// resolve follows a JSON pointer into the document.
func (r schemaReader) resolve(ref string) json.RawMessage {
	found := r.document
	for step := range strings.SplitSeq(strings.TrimPrefix(ref, "#/"), "/") {
		key := strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
		found = decode[map[string]json.RawMessage](r.t, found)[key]
		if found == nil {
			r.t.Fatalf("the reference %s leads nowhere", ref)
		}
	}
	return found
}

func (r schemaReader) compact(encoded json.RawMessage) string {
	var compacted bytes.Buffer
	lab.Check(r.t, json.Compact(&compacted, encoded))
	return compacted.String()
}

func decode[T any](t *testing.T, encoded []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(encoded, &value); err != nil {
		t.Fatalf("decoding %.200s: %v", encoded, err)
	}
	return value
}
