package expr

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"github.com/sexton-hq/sexton/events"
)

// FieldsRoot is the variable that holds an owner's fields. It also begins the path of a Read of one.
const FieldsRoot = "owner.fields"

// fieldPrefix begins a field's key in a Reading.
const fieldPrefix = "fields."

// emptyField stands for an empty field in a condition. Otherwise an owner without a domain
// would be tied to every object that has none either.
const emptyField = "\x00empty field"

// ErrEmptyField says that a template reads a field which is empty, so it names nothing.
var ErrEmptyField = errors.New("the field is empty")

// Fields are the values that a rule keeps of its owners, by name.
type Fields map[string]Value

// Names returns the names, sorted.
func (f Fields) Names() []string { return slices.Sorted(maps.Keys(f)) }

// Of evaluates the fields for an owner.
func (f Fields) Of(object map[string]any) (kept []events.Field) {
	for _, name := range f.Names() {
		field := events.Field{Name: name, From: f[name].source}
		var err error
		field.Value, err = f[name].Text(object)
		if err != nil {
			field.Error = err.Error()
		}
		kept = append(kept, field)
	}
	return kept
}

// With returns the fields with these values. Those that have none are empty.
func (f Fields) With(values map[string]string) (kept []events.Field) {
	for _, name := range f.Names() {
		kept = append(kept, events.Field{Name: name, From: f[name].source, Value: values[name]})
	}
	return kept
}

// Among returns those of the kept fields that are these, under these names. It goes by the
// expression, so a field may be renamed, and one that was changed never gets the old one's value.
func (f Fields) Among(kept []events.Field) (own []events.Field) {
	for _, name := range f.Names() {
		if i := slices.IndexFunc(kept, func(field events.Field) bool { return sameValue(field.From, f[name].source) }); i >= 0 {
			own = append(own, kept[i])
			own[len(own)-1].Name = name
		}
	}
	return own
}

var optionalMarks = strings.NewReplacer(".?", ".", "[?", "[")

// sameValue reports whether two expressions differ at most in which keys may be missing.
func sameValue(a, b string) bool {
	return a == b || optionalMarks.Replace(a) == optionalMarks.Replace(b)
}

// Values returns, by name, the values that were kept of these fields.
func (f Fields) Values(kept []events.Field) map[string]string {
	if len(f) == 0 {
		return nil
	}
	values := map[string]string{}
	for _, field := range f.Among(kept) {
		if field.Error == "" {
			values[field.Name] = field.Value
		}
	}
	return values
}

// MergeFields returns one field for each expression: the first that has a value, or else the last.
func MergeFields(lists ...[]events.Field) (merged []events.Field) {
	for _, field := range slices.Concat(lists...) {
		i := slices.IndexFunc(merged, func(other events.Field) bool { return sameValue(other.From, field.From) })
		if i < 0 {
			merged = append(merged, field)
		} else if merged[i].Value == "" {
			merged[i] = field
		}
	}
	return merged
}

func (o Owner) fieldVariables() map[string]string {
	if len(o.Values) == 0 {
		return nil
	}
	variables := make(map[string]string, len(o.Values))
	for name, value := range o.Values {
		variables[name] = cmp.Or(value, emptyField)
	}
	return variables
}

// emptyFieldOf returns a field that the program reads and that is empty for an owner, or "".
func (p program) emptyFieldOf(owner Owner) string {
	if len(owner.Values) == 0 {
		return ""
	}
	for _, read := range p.reads(fieldRoots) {
		for name, value := range owner.Values {
			if value == "" && (len(read.Path) == 0 || read.Path[0] == name) {
				return name
			}
		}
	}
	return ""
}

// fieldOf returns the name in owner.fields.NAME or owner.fields["NAME"].
func fieldOf(e ast.Expr) (string, bool) {
	if e.Kind() == ast.SelectKind {
		selected := e.AsSelect()
		return selected.FieldName(), selected.Operand().AsIdent() == FieldsRoot && !selected.IsTestOnly()
	}
	if function, operand, index := binary(e); function == operators.Index && operand.AsIdent() == FieldsRoot {
		return stringLiteral(index)
	}
	return "", false
}

// HasValues reports whether an owner's fields have all the wanted values.
func HasValues(fields, wanted map[string]string) bool {
	for name, value := range wanted {
		if fields[name] != value {
			return false
		}
	}
	return true
}
