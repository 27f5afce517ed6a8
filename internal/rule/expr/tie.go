package expr

import (
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// Tie is a set of the owner's identifying fields. An expression is tied to a
// field when what it selects must equal something built from that field. Only
// mentioning the field is not enough: "!=" selects everyone else's objects, and
// the prefix "prod" also selects those of "prod-eu".
type Tie uint8

// The fields that can tie.
const (
	TieName Tie = 1 << iota
	TieNamespace
	TieUID
	TieHub
	// TieField is any of the rule's own fields.
	TieField
)

var tieOf = map[string]Tie{
	"owner.name": TieName, "owner.namespace": TieNamespace, "owner.uid": TieUID, "owner.hub": TieHub,
}

// Has reports whether any of the fields is in the set.
func (t Tie) Has(fields Tie) bool { return t&fields != 0 }

// Tie returns the fields that the template's result contains whole.
func (t Template) Tie() Tie {
	var tie Tie
	for _, program := range t.programs {
		tie |= valueTie(program.tree.Expr())
	}
	return tie
}

// Tie returns the fields that every object which passes is tied to.
func (c Condition) Tie() Tie {
	if !c.IsSet() {
		return 0
	}
	return conditionTie(c.tree.Expr())
}

func valueTie(e ast.Expr) Tie {
	if _, ok := fieldOf(e); ok {
		return TieField
	}
	if e.Kind() == ast.IdentKind {
		return tieOf[e.AsIdent()]
	}
	if function, left, right := binary(e); function == operators.Add {
		return valueTie(left) | valueTie(right)
	}
	return 0
}

func conditionTie(e ast.Expr) Tie {
	if e.Kind() == ast.ComprehensionKind {
		return existsTie(e.AsComprehension())
	}
	switch function, left, right := binary(e); function {
	case operators.LogicalAnd:
		return conditionTie(left) | conditionTie(right)
	case operators.LogicalOr:
		return eitherTie(conditionTie(left), conditionTie(right))
	case operators.Equals:
		return comparisonTie(left, right) | comparisonTie(right, left)
	case operators.In:
		return comparisonTie(left, right)
	}
	return 0
}

// eitherTie returns the tie of "a || b". If the sides identify the owner in different ways, it is
// as weak as the weakest way, which is the name.
func eitherTie(a, b Tie) Tie {
	const identifying = TieName | TieUID | TieField
	both := a & b
	if a.Has(identifying) && b.Has(identifying) && !both.Has(identifying) {
		return both | TieName
	}
	return both
}

func existsTie(loop ast.ComprehensionExpr) Tie {
	if test := existsTest(loop); test != nil && fromObject(loop.IterRange()) {
		return conditionTie(test)
	}
	return 0
}

// existsTest returns the test of list.exists(x, test), or nil for any other loop. CEL expands
// it to one that starts from false and steps with "result || test".
func existsTest(loop ast.ComprehensionExpr) ast.Expr {
	function, _, test := binary(loop.LoopStep())
	if function != operators.LogicalOr || loop.AccuInit().AsLiteral() != types.False {
		return nil
	}
	return test
}

func comparisonTie(ownerSide, objectSide ast.Expr) Tie {
	if !fromObject(objectSide) {
		return 0
	}
	return valueTie(ownerSide)
}

// fromObject reports whether e reads a variable, and none of the owner's.
func fromObject(e ast.Expr) bool {
	var object, owner bool
	ast.PreOrderVisit(e, ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.IdentKind {
			isOwner := strings.HasPrefix(e.AsIdent(), "owner.")
			owner, object = owner || isOwner, object || !isOwner && e.AsIdent() != "now"
		}
	}))
	return object && !owner
}

func binary(e ast.Expr) (function string, left, right ast.Expr) {
	if e.Kind() != ast.CallKind || len(e.AsCall().Args()) != 2 {
		return "", nil, nil
	}
	call := e.AsCall()
	return call.FunctionName(), call.Args()[0], call.Args()[1]
}
