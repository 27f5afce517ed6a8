package promises

import (
	"go/constant"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"

	"github.com/sexton-hq/sexton/test/lab"
)

const eventsPath = "github.com/sexton-hq/sexton/events"

// The event types are constants, so this also fails for one whose value has changed.
func TestTheEventsPackageIsCompatible(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		for _, problem := range incompatibilities(loadEvents(t, released), loadEvents(t, today)) {
			t.Error(problem)
		}
	})
}

func TestTheEventSchemaIsKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		read := func(build lab.Build) surface {
			s, document := newSurface(), sourceFile(t, build, "events/schema.json")
			schemaReader{surface: s, t: t, document: document, direction: output}.add("event", document)
			return s
		}
		expectKept(t, read(released), read(today), "event always has id", "event.data.task.blockers[].uid")
	})
}

// One program is compiled against each build's events package, and has to print the same.
func TestSubjectsAndEventIDsAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		args := append([]string{"run", testdata("subjects/main.go")}, eventTypes(loadEvents(t, released))...)
		read := func(build lab.Build) surface {
			printed, err := lab.Output(build.Source, "go", args...)
			lab.Check(t, err)
			s := newSurface()
			s.addValues(t, "events", printed)
			return s
		}
		expectKept(t, read(released), read(today), "events.dev.sexton.object.deleted.subject")
	})
}

// loadEvents reads a build's events package from what the compiler made of it.
func loadEvents(t *testing.T, build lab.Build) *types.Package {
	listed, err := lab.Output(build.Source, "go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}",
		eventsPath)
	lab.Check(t, err)
	compiled := map[string]string{}
	for line := range strings.SplitSeq(listed, "\n") {
		path, file, _ := strings.Cut(line, " ")
		compiled[path] = file
	}
	open := func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) }
	loaded, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(eventsPath)
	lab.Check(t, err)
	return loaded
}

// eventTypes returns the values of the package's constants of the type Type.
func eventTypes(events *types.Package) (values []string) {
	for _, name := range events.Scope().Names() {
		if c, ok := events.Scope().Lookup(name).(*types.Const); ok && c.Type().String() == eventsPath+".Type" {
			values = append(values, constant.StringVal(c.Val()))
		}
	}
	return values
}

// incompatibilities lists the changes to a package that could break a program.
func incompatibilities(released, today *types.Package) (found []string) {
	if released.Scope().Len() == 0 {
		return []string{nothingToCompare}
	}
	for _, change := range apidiff.Changes(released, today).Changes {
		if !change.Compatible {
			found = append(found, change.Message)
		}
	}
	return found
}
