// Package expr evaluates the CEL in a configuration: "${...}" templates over an
// owner, and conditions over an owner and an object. It also works out which of
// the owner's fields an expression is tied to.
package expr

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/ext"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/text"
)

// costLimit stops an expression that loops over too much.
const costLimit = 1_000_000

var ownerVariables = map[string]*cel.Type{
	"owner.hub": cel.StringType, "owner.kind": cel.StringType, "owner.name": cel.StringType,
	"owner.namespace": cel.StringType, "owner.uid": cel.StringType,
	"owner.labels":      cel.MapType(cel.StringType, cel.StringType),
	"owner.annotations": cel.MapType(cel.StringType, cel.StringType),
	FieldsRoot:          cel.MapType(cel.StringType, cel.StringType),
}

// scope is what an expression may read.
type scope struct {
	env func() (*cel.Env, error)
	// hint ends the message about a variable that it lacks.
	hint string
}

func newScope(hint string, variables ...map[string]*cel.Type) scope {
	return scope{hint: hint, env: sync.OnceValues(func() (*cel.Env, error) {
		options := []cel.EnvOption{cel.OptionalTypes(), ext.Strings(), ext.Encoders()}
		for _, group := range variables {
			for name, kind := range group {
				options = append(options, cel.Variable(name, kind))
			}
		}
		return cel.NewEnv(options...)
	})}
}

var (
	objectVariable = map[string]*cel.Type{"object": cel.MapType(cel.StringType, cel.DynType)}
	nowVariable    = map[string]*cel.Type{"now": cel.TimestampType}

	templateScope  = newScope("the variables are owner and, in a where, object and now", ownerVariables)
	conditionScope = newScope("the variables are owner, object and now", ownerVariables, objectVariable, nowVariable)
	valueScope     = newScope("the only variable here is object, which is the owner", objectVariable)
)

// Owner is what "owner" means in an expression.
type Owner struct {
	Hub string
	events.Object
	// Values holds the rule's fields, by name.
	Values map[string]string
}

func (o Owner) variables() map[string]any {
	return map[string]any{
		"owner.hub": o.Hub, "owner.kind": o.Kind, "owner.name": o.Name, "owner.namespace": o.Namespace,
		"owner.uid": o.UID, "owner.labels": o.Labels, "owner.annotations": o.Annotations,
		FieldsRoot: o.fieldVariables(),
	}
}

type program struct {
	source string
	tree   *ast.AST
	cel.Program
}

// compile takes a result of any type if that is nil.
func compile(in scope, source string, result *cel.Type) (program, error) {
	env, err := in.env()
	if err != nil {
		return program{}, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return program{}, fmt.Errorf("bad expression %q: %s", text.Clip(source, 200), in.explain(source, issues))
	}
	if got := checked.OutputType(); result != nil && !got.IsExactType(result) && !got.IsExactType(cel.DynType) {
		return program{}, fmt.Errorf("expression %q gives a %s, not a %s", source, got, result)
	}
	compiled, err := env.Program(checked, cel.CostLimit(costLimit))
	return program{source: source, tree: checked.NativeRep(), Program: compiled}, err
}

var ownerField = regexp.MustCompile(`\bowner\.(\w+)`)

func (s scope) explain(source string, issues *cel.Issues) string {
	var known []string
	for _, name := range slices.Sorted(maps.Keys(ownerVariables)) {
		known = append(known, strings.TrimPrefix(name, "owner."))
	}
	for _, match := range ownerField.FindAllStringSubmatch(source, -1) {
		switch name := match[1]; {
		case s.hint == valueScope.hint || slices.Contains(known, name):
		case name == "spec" || name == "status" || name == "data":
			return fmt.Sprintf("owner has no %s, which goes with the object; name the value under watch.fields, "+
				"as in {domain: object.spec.domain}, and read owner.fields.domain", name)
		default:
			return fmt.Sprintf("owner has no field %q; %s", name, text.Suggest(name, known))
		}
	}
	message := strings.TrimSuffix(issues.Errors()[0].Message, " (in container '')")
	if strings.HasPrefix(message, "undeclared reference") {
		message += "; " + s.hint
	}
	return text.Clip(message, 300)
}

// IsSet reports whether there is an expression.
func (p program) IsSet() bool { return p.Program != nil }

// Source returns the expression as it was written.
func (p program) Source() string { return p.source }

// identifiers returns each mention of a variable.
func (p program) identifiers() []ast.NavigableExpr {
	return ast.MatchDescendants(ast.NavigateAST(p.tree), ast.KindMatcher(ast.IdentKind))
}

// Condition is a boolean expression over "owner", "object" and "now". The zero value
// is unset, and true for everything.
type Condition struct{ program }

// UnmarshalText compiles the condition.
func (c *Condition) UnmarshalText(source []byte) (err error) {
	if strings.TrimSpace(string(source)) == "" {
		return errors.New("the expression is empty; write one, or leave the key out")
	}
	c.program, err = compile(conditionScope, string(source), cel.BoolType)
	return err
}

// Holds evaluates the condition. A field that the object lacks is an error, not
// false: a typing mistake must not look like "nothing to clean up".
func (c Condition) Holds(owner Owner, object map[string]any, now time.Time) (bool, error) {
	if !c.IsSet() {
		return true, nil
	}
	variables := owner.variables()
	variables["object"], variables["now"] = object, now
	value, _, err := c.Eval(variables)
	if err != nil {
		return false, fmt.Errorf("evaluating %q: %w (for a field that may be missing, use has() or .?field.orValue())",
			c.source, err)
	}
	holds, ok := value.Value().(bool)
	if !ok {
		return false, fmt.Errorf("expression %q gave a %s, not a bool", c.source, value.Type().TypeName())
	}
	return holds, nil
}

// NeedsContent reports whether the expression reads more of the object than its
// metadata.
func (p program) NeedsContent() bool {
	if !p.IsSet() {
		return false
	}
	for _, ident := range p.identifiers() {
		if ident.AsIdent() != "object" {
			continue
		}
		parent, ok := ident.Parent()
		if !ok || parent.Kind() != ast.SelectKind || parent.AsSelect().FieldName() != "metadata" {
			return true
		}
	}
	return false
}
