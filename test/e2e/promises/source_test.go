package promises

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// inspectSource visits the syntax of a release's Go files, less its tests. The comparisons use it
// to prove that they cover everything of a kind, and never to read today's build.
func inspectSource(t *testing.T, released lab.Build, visit func(ast.Node)) {
	files := token.NewFileSet()
	lab.Check(t, filepath.WalkDir(released.Source, func(path string, _ fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path == filepath.Join(released.Source, "test"):
			return filepath.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			visit(node)
		}
		return nil
	}))
}
