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

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/ext"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/text"
)

// costLimit stops an expression that loops over too much.
const costLimit = 1_000_000

var ownerFields = map[string]*cel.Type{
	"hub": cel.StringType, "kind": cel.StringType, "name": cel.StringType,
	"namespace": cel.StringType, "uid": cel.StringType,
	"labels":      cel.MapType(cel.StringType, cel.StringType),
	"annotations": cel.MapType(cel.StringType, cel.StringType),
}

var templateEnv = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{cel.OptionalTypes(), ext.Strings()}
	for name, kind := range ownerFields {
		options = append(options, cel.Variable("owner."+name, kind))
	}
	return cel.NewEnv(options...)
})

var conditionEnv = sync.OnceValues(func() (*cel.Env, error) {
	env, err := templateEnv()
	if err != nil {
		return nil, err
	}
	return env.Extend(cel.Variable("object", cel.MapType(cel.StringType, cel.DynType)))
})

// Owner is what "owner" means in an expression.
type Owner struct {
	Hub string
	events.Object
}

func (o Owner) variables() map[string]any {
	return map[string]any{
		"owner.hub": o.Hub, "owner.kind": o.Kind, "owner.name": o.Name, "owner.namespace": o.Namespace,
		"owner.uid": o.UID, "owner.labels": o.Labels, "owner.annotations": o.Annotations,
	}
}

type program struct {
	source string
	tree   *ast.AST
	cel.Program
}

func compile(newEnv func() (*cel.Env, error), source string, result *cel.Type) (program, error) {
	env, err := newEnv()
	if err != nil {
		return program{}, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return program{}, fmt.Errorf("bad expression %q: %s", text.Clip(source, 200), explain(source, issues))
	}
	if got := checked.OutputType(); !got.IsExactType(result) && !got.IsExactType(cel.DynType) {
		return program{}, fmt.Errorf("expression %q gives a %s, not a %s", source, got, result)
	}
	compiled, err := env.Program(checked, cel.CostLimit(costLimit))
	return program{source: source, tree: checked.NativeRep(), Program: compiled}, err
}

var ownerField = regexp.MustCompile(`\bowner\.(\w+)`)

func explain(source string, issues *cel.Issues) string {
	for _, match := range ownerField.FindAllStringSubmatch(source, -1) {
		if ownerFields[match[1]] == nil {
			return fmt.Sprintf("owner has no field %q; %s", match[1],
				text.Suggest(match[1], slices.Sorted(maps.Keys(ownerFields))))
		}
	}
	message := strings.TrimSuffix(issues.Errors()[0].Message, " (in container '')")
	if strings.HasPrefix(message, "undeclared reference") {
		message += "; the variables are owner and, in a where, object"
	}
	return text.Clip(message, 300)
}

// Condition is a boolean expression over "owner" and "object". The zero value
// is unset, and true for everything.
type Condition struct{ program }

// UnmarshalText compiles the condition.
func (c *Condition) UnmarshalText(source []byte) (err error) {
	if strings.TrimSpace(string(source)) == "" {
		return errors.New("the expression is empty; write one, or leave the key out")
	}
	c.program, err = compile(conditionEnv, string(source), cel.BoolType)
	return err
}

// IsSet reports whether there is an expression.
func (c Condition) IsSet() bool { return c.Program != nil }

// Source returns the condition as it was written.
func (c Condition) Source() string { return c.source }

// Holds evaluates the condition. A field that the object lacks is an error, not
// false: a typing mistake must not look like "nothing to clean up".
func (c Condition) Holds(owner Owner, object map[string]any) (bool, error) {
	if !c.IsSet() {
		return true, nil
	}
	variables := owner.variables()
	variables["object"] = object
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

// NeedsContent reports whether the condition reads more of the object than its
// metadata.
func (c Condition) NeedsContent() bool {
	if !c.IsSet() {
		return false
	}
	for _, ident := range ast.MatchDescendants(ast.NavigateAST(c.tree), ast.KindMatcher(ast.IdentKind)) {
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
