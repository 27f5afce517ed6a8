package expr

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
)

// Key is a value that an object has at a path. The objects that a condition selects for one owner
// can be looked up by a few keys, where the others need not be looked at.
type Key struct {
	// Path is an Equation's, with pathSeparator between its steps.
	Path  string `json:"path"`
	Value string `json:"value"`
}

const pathSeparator = "\n"

// Failing is the key of the objects for which a condition cannot be evaluated, whoever the owner is.
// Every owner's work must meet them, or a typing mistake would look like "nothing to clean up".
var Failing = Key{}

// IsOf reports whether an object has the key.
func (k Key) IsOf(object map[string]any) bool {
	return slices.Contains(Equation{Path: strings.Split(k.Path, pathSeparator)}.Values(object), k.Value)
}

// Index files objects by the fields that a condition ties to the owner.
type Index struct {
	condition Condition
	ties      []Equation
	// nobody holds the variables of an owner to which no object is tied.
	nobody map[string]any
}

// Index returns nil if some way through the condition has no such tie.
func (c Condition) Index() *Index {
	const nobody = "\x00nobody"
	fields := map[string]string{}
	index := &Index{condition: c, nobody: map[string]any{FieldsRoot: fields}}
	for _, branch := range c.Branches() {
		ties := slices.DeleteFunc(slices.Clone(branch), func(e Equation) bool {
			return !e.Names() && !e.Has("uid") || strings.Contains(strings.Join(e.Path, ""), pathSeparator)
		})
		if len(ties) == 0 {
			return nil
		}
		index.ties = append(index.ties, ties...)
	}
	for _, tie := range index.ties {
		for _, part := range tie.Pattern {
			if name, own := strings.CutPrefix(part.field, fieldPrefix); own {
				fields[name] = nobody
			} else if part.field != "" {
				index.nobody["owner."+part.field] = nobody
			}
		}
	}
	return index
}

// String returns the condition, and so tells one index from another.
func (i *Index) String() string { return i.condition.source }

// KeysOf returns the keys under which an object is filed.
func (i *Index) KeysOf(object map[string]any) (keys []Key) {
	for _, tie := range i.ties {
		for _, value := range tie.Values(object) {
			if value != "" {
				keys = append(keys, Key{strings.Join(tie.Path, pathSeparator), value})
			}
		}
	}
	variables := maps.Clone(i.nobody)
	variables["object"] = object
	if result, _, err := i.condition.Eval(variables); err != nil || result != types.False {
		keys = append(keys, Failing)
	}
	return keys
}

// KeysFor returns keys of which each object that is selected for an owner has at least one. It returns nil
// if the owner lacks a value that they are made of.
func (i *Index) KeysFor(owner Owner) (keys []Key) {
	variables, fields := owner.variables(), owner.fieldVariables()
	for _, tie := range i.ties {
		key := Key{Path: strings.Join(tie.Path, pathSeparator)}
		for _, part := range tie.Pattern {
			value, known := variables["owner."+part.field].(string)
			if name, own := strings.CutPrefix(part.field, fieldPrefix); own {
				value, known = fields[name]
			}
			if !known && part.field != "" {
				return nil
			}
			key.Value += part.literal + value
		}
		if key.Value == "" {
			return nil
		}
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}
