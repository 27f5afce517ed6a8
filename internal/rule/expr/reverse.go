package expr

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// Pattern is text made of literals and whole fields of the owner, which can be
// read backwards: from the text to the fields.
type Pattern []piece

// piece is a field such as "name", or else a literal.
type piece struct{ field, literal string }

// Reading holds values of the owner's fields, by their names in an expression.
type Reading map[string]string

// Fields returns the values that the reading has of the rule's own fields, by name.
func (r Reading) Fields() (values map[string]string) {
	for key, value := range r {
		if name, found := strings.CutPrefix(key, fieldPrefix); found {
			if values == nil {
				values = map[string]string{}
			}
			values[name] = value
		}
	}
	return values
}

// Pattern returns the template as a pattern. It fails for one that computes, or
// reads labels or annotations.
func (t Template) Pattern() (pattern Pattern, ok bool) {
	for i, literal := range t.literals {
		if literal != "" {
			pattern = append(pattern, piece{literal: literal})
		}
		if i < len(t.programs) {
			more, ok := patternOf(t.programs[i].tree.Expr())
			if !ok {
				return nil, false
			}
			pattern = append(pattern, more...)
		}
	}
	return pattern, true
}

func patternOf(e ast.Expr) (Pattern, bool) {
	if literal, ok := stringLiteral(e); ok {
		return Pattern{{literal: literal}}, true
	}
	if name, ok := fieldOf(e); ok {
		return Pattern{{field: fieldPrefix + name}}, true
	}
	if e.Kind() == ast.IdentKind {
		field, ok := strings.CutPrefix(e.AsIdent(), "owner.")
		return Pattern{{field: field}}, ok
	}
	function, left, right := binary(e)
	if function != operators.Add {
		return nil, false
	}
	first, firstOK := patternOf(left)
	second, secondOK := patternOf(right)
	return slices.Concat(first, second), firstOK && secondOK
}

func stringLiteral(e ast.Expr) (string, bool) {
	literal, ok := e.AsLiteral().(types.String)
	return string(literal), ok
}

// Has reports whether the pattern holds a field.
func (p Pattern) Has(field string) bool { return slices.Contains(p, piece{field: field}) }

// HasOwnField reports whether the pattern holds one of the rule's own fields.
func (p Pattern) HasOwnField() bool {
	return slices.ContainsFunc(p, func(part piece) bool { return strings.HasPrefix(part.field, fieldPrefix) })
}

// Names reports whether the pattern holds what people know an owner by: its name, or one of the rule's own fields.
func (p Pattern) Names() bool { return p.Has("name") || p.HasOwnField() }

// Read returns every way to add to what is known so that the pattern gives the
// value. As in Render, no field is empty.
func (p Pattern) Read(value string, known Reading) (readings []Reading) {
	if len(p) == 0 {
		if value != "" {
			return nil
		}
		return []Reading{known}
	}
	fixed, isKnown := known[p[0].field]
	if p[0].field == "" || isKnown {
		if rest, found := strings.CutPrefix(value, p[0].literal+fixed); found {
			return p[1:].Read(rest, known)
		}
		return nil
	}
	longest := 253
	if p[:1].HasOwnField() {
		longest = MaxValue
	}
	for end := 1; end <= min(len(value), longest); end++ {
		if len(p) == 1 && end < len(value) || len(p) > 1 && !strings.HasPrefix(value[end:], p[1].literal) {
			continue
		}
		more := maps.Clone(known)
		more[p[0].field] = value[:end]
		readings = append(readings, p[1:].Read(value[end:], more)...)
	}
	return readings
}

// Equation says that the object's field at a path equals a pattern.
type Equation struct {
	// Path may have the step everyItem, and the equation then holds for some item.
	Path []string
	Pattern
}

// everyItem is the step of a path into a list's items, or a map's keys.
const everyItem = "*"

// IsPlain reports whether the equation is about one field, and not about some item of a list.
func (e Equation) IsPlain() bool { return !slices.Contains(e.Path, everyItem) }

// SharesItem reports whether two equations are about items of the same list.
func (e Equation) SharesItem(other Equation) bool {
	list := e.Path[:slices.Index(e.Path, everyItem)+1]
	return len(list) > 0 && len(other.Path) >= len(list) && slices.Equal(other.Path[:len(list)], list)
}

// Values returns the strings that an object has at the equation's path. A key that is missing gives "",
// as it does to orValue(""): leaving it out would hide an owner for which the condition holds.
func (e Equation) Values(object map[string]any) (values []string) {
	var walk func(at any, path []string)
	walk = func(at any, path []string) {
		if len(path) == 0 {
			if value, ok := at.(string); ok || at == nil {
				values = append(values, value)
			}
			return
		}
		fields, _ := at.(map[string]any)
		if path[0] != everyItem {
			walk(fields[path[0]], path[1:])
			return
		}
		items, _ := at.([]any)
		for _, item := range items {
			walk(item, path[1:])
		}
		for key := range fields {
			walk(key, path[1:])
		}
	}
	walk(object, e.Path)
	return values
}

// maxBranches bounds the ways through a condition that are told apart.
const maxBranches = 16

// Branches returns the ways through the condition's "||". Each object that passes fulfils all the
// equations of at least one. There is always a branch, if only an empty one.
func (c Condition) Branches() [][]Equation {
	if !c.IsSet() {
		return [][]Equation{nil}
	}
	return objectRoots.branches(c.tree.Expr())
}

func (r roots) branches(e ast.Expr) (branches [][]Equation) {
	if e.Kind() == ast.ComprehensionKind {
		loop := e.AsComprehension()
		list, isPath := r.pathOf(loop.IterRange())
		if test := existsTest(loop); test != nil && isPath {
			inner := maps.Clone(r)
			inner[loop.IterVar()] = append(list, everyItem)
			return inner.branches(test)
		}
	}
	switch function, left, right := binary(e); function {
	case operators.LogicalAnd:
		seconds := r.branches(right)
		for _, first := range r.branches(left) {
			for _, second := range seconds {
				branches = append(branches, slices.Concat(first, second))
			}
		}
	case operators.LogicalOr:
		branches = slices.Concat(r.branches(left), r.branches(right))
	case operators.Equals:
		return [][]Equation{slices.Concat(r.equation(left, right), r.equation(right, left))}
	case operators.In:
		return [][]Equation{r.equation(right, left, everyItem)}
	}
	// A branch without equations lets any object through, so the others add nothing.
	if len(branches) == 0 || len(branches) > maxBranches || slices.ContainsFunc(branches, func(b []Equation) bool { return len(b) == 0 }) {
		return [][]Equation{nil}
	}
	return branches
}

// equation returns one if the first side is a path and the second a pattern.
func (r roots) equation(objectSide, ownerSide ast.Expr, further ...string) []Equation {
	path, isPath := r.pathOf(objectSide)
	pattern, isPattern := patternOf(ownerSide)
	if !isPath || !isPattern {
		return nil
	}
	return []Equation{{Path: append(path, further...), Pattern: pattern}}
}

// pathOf reads object.a["b"].?c.orValue("") as a, b, c.
func (r roots) pathOf(e ast.Expr) ([]string, bool) {
	switch e.Kind() {
	case ast.IdentKind:
		path, known := r[e.AsIdent()]
		return slices.Clone(path), known
	case ast.SelectKind:
		path, ok := r.pathOf(e.AsSelect().Operand())
		return append(path, e.AsSelect().FieldName()), ok && !e.AsSelect().IsTestOnly()
	case ast.CallKind:
		if call := e.AsCall(); call.FunctionName() == "orValue" {
			path, isPath := r.pathOf(call.Target())
			return path, isEmpty(call.Args()[0]) && isPath
		}
	}
	function, operand, index := binary(e)
	if !slices.Contains([]string{operators.Index, operators.OptIndex, operators.OptSelect}, function) {
		return nil, false
	}
	path, isPath := r.pathOf(operand)
	key, ok := stringLiteral(index)
	return append(path, key), isPath && ok && key != everyItem
}

// isEmpty reports whether e is "" or [].
func isEmpty(e ast.Expr) bool {
	literal, isText := stringLiteral(e)
	return isText && literal == "" || e.Kind() == ast.ListKind && e.AsList().Size() == 0
}

// ReadsOnly reports whether the condition reads nothing of the object but these
// fields of its metadata.
func (c Condition) ReadsOnly(metadata ...string) bool {
	if !c.IsSet() {
		return true
	}
	if c.NeedsContent() {
		return false
	}
	for _, ident := range c.identifiers() {
		if ident.AsIdent() != "object" {
			continue
		}
		meta, _ := ident.Parent()
		field, ok := meta.Parent()
		if !ok {
			return false
		}
		path, _ := objectRoots.pathOf(field) // It is whole for has() too.
		if len(path) != 2 || !slices.Contains(metadata, path[1]) {
			return false
		}
	}
	return true
}
