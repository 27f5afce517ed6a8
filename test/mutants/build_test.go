package mutants

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// mutant is a rule's code in one function, what stands there without the rule, and the
// test that must notice.
type mutant struct{ test, file, rule, without string }

// switchSource is added to each package that has a mutant.
const switchSource = `package %s

import ("os"; "path/filepath")

func isMutant(name string) bool { return filepath.Base(os.Args[0]) == name }
`

// allInOne returns the edits for one program that holds every mutant, since a build for
// each would take ten minutes. The program acts as the mutant whose test it is named after.
func allInOne(t *testing.T, mutants []mutant) (edits []lab.Edit) {
	sources, packages := map[string]string{}, map[string]string{}
	// By file and offset, the branches that are put at the start of a function's body.
	branches := map[string]map[int]string{}
	for _, m := range mutants {
		source := lab.Edit{File: m.file, Old: m.rule, New: m.rule}.Apply(t) // It is there, and only once.
		file, err := parser.ParseFile(token.NewFileSet(), m.file, source, 0)
		lab.Check(t, err)
		if branches[m.file] == nil {
			branches[m.file] = map[int]string{}
		}
		offset, branch := m.branch(t, file, source)
		branches[m.file][offset] += branch
		sources[m.file], packages[path.Dir(m.file)] = source, file.Name.Name
	}
	for name, source := range sources {
		for _, offset := range slices.Backward(slices.Sorted(maps.Keys(branches[name]))) {
			source = source[:offset] + branches[name][offset] + source[offset:]
		}
		edits = append(edits, lab.Edit{File: name, New: source})
	}
	for dir, name := range packages {
		edits = append(edits, lab.Edit{File: path.Join(dir, "mutant.go"), New: fmt.Sprintf(switchSource, name)})
	}
	return edits
}

// branch returns a statement that runs the function without the rule, and where it goes.
func (m mutant) branch(t *testing.T, file *ast.File, source string) (offset int, statement string) {
	text := func(node ast.Node) string { return source[node.Pos()-file.FileStart : node.End()-file.FileStart] }
	for _, declaration := range file.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if !ok || !strings.Contains(text(function.Body), m.rule) {
			continue
		}
		body := strings.Replace(text(function.Body), m.rule, m.without, 1)
		run := "func() " + body + "(); return"
		if results := function.Type.Results; results != nil {
			run = "return func() " + text(results) + body + "()"
		}
		return int(function.Body.Lbrace-file.FileStart) + 1, fmt.Sprintf("\nif isMutant(%q) { %s }\n", m.test, run)
	}
	t.Fatalf("%s has %q in no function", m.file, m.rule)
	return 0, ""
}
