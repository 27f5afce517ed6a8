package expr

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
)

// Read is a part of an object that an expression may read: all that is below a path of keys.
type Read struct {
	Path []string
	// Presence says that the expression only asks whether it is there.
	Presence bool
}

// roots gives the path for which each variable stands.
type roots map[string][]string

var (
	ownerRoots = roots{
		"owner.labels": {"metadata", "labels"}, "owner.annotations": {"metadata", "annotations"},
		FieldsRoot: {FieldsRoot},
	}
	objectRoots = roots{"object": nil}
	fieldRoots  = roots{FieldsRoot: nil}
)

// OwnerReads returns what the template reads of the owner, less what never changes.
func (t Template) OwnerReads() (reads []Read) {
	for _, program := range t.programs {
		reads = append(reads, program.reads(ownerRoots)...)
	}
	return reads
}

// OwnerReads returns what the condition reads of "owner", less what never changes.
func (c Condition) OwnerReads() []Read { return c.reads(ownerRoots) }

// ObjectReads returns what the expression reads of "object".
func (p program) ObjectReads() []Read { return p.reads(objectRoots) }

// ReadsNow reports whether the condition's result may change with the time alone.
func (c Condition) ReadsNow() bool { return len(c.reads(roots{"now": nil})) > 0 }

// reads errs on the side of too much: it follows a variable only through keys that are written out.
func (p program) reads(from roots) (reads []Read) {
	if p.tree == nil {
		return nil
	}
	for _, ident := range p.identifiers() {
		root, wanted := from[ident.AsIdent()]
		if !wanted {
			continue
		}
		read := Read{Path: slices.Clone(root)}
		for e := ident; !read.Presence; e, _ = e.Parent() {
			key, presence, ok := keyInto(e)
			if !ok {
				break
			}
			read = Read{Path: append(read.Path, key), Presence: presence}
		}
		reads = append(reads, read)
	}
	return reads
}

// keyInto returns the key that is looked up in e, if nothing else is done with e.
func keyInto(e ast.NavigableExpr) (key string, presence, ok bool) {
	parent, ok := e.Parent()
	if !ok {
		return "", false, false
	}
	if parent.Kind() == ast.SelectKind {
		return parent.AsSelect().FieldName(), parent.AsSelect().IsTestOnly(), true
	}
	switch function, left, right := binary(parent); function {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		key, ok = stringLiteral(right)
		return key, false, ok && left.ID() == e.ID()
	case operators.In:
		key, ok = stringLiteral(left)
		return key, true, ok && right.ID() == e.ID()
	}
	return "", false, false
}
