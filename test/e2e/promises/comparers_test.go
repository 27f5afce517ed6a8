package promises

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// edit replaces text in a sample. The comparer has to say want, or nothing if that is empty.
type edit struct{ old, new, want string }

// testEdits shows that a comparer passes a sample against itself, refuses to compare empty ones,
// and judges each edit as it should.
func testEdits(t *testing.T, compare func(released, today string) []string, sample, empty string, edits ...edit) {
	t.Helper()
	if len(compare(empty, empty)) == 0 {
		t.Error("comparing two empty samples passes")
	}
	for _, e := range append(edits, edit{}) {
		if !strings.Contains(sample, e.old) {
			t.Fatalf("the sample lacks %q", e.old)
		}
		found := strings.Join(compare(sample, strings.ReplaceAll(sample, e.old, e.new)), "\n")
		if (found == "") != (e.want == "") || !strings.Contains(found, e.want) {
			t.Errorf("with %q for %q, got %q and want %q", e.new, e.old, found, e.want)
		}
	}
}

// bySurface makes a comparer of a function that reads a surface.
func bySurface(read func(text string) surface) func(released, today string) []string {
	return func(released, today string) []string { return breaks(read(released), read(today)) }
}

func TestComparingCommands(t *testing.T) {
	read := func(help string) surface {
		s := newSurface()
		for _, name := range s.addHelp("sexton", help) {
			s.offers["sexton "+name] = present
		}
		// The root is always there, which is why the real comparison names landmarks.
		delete(s.offers, "sexton")
		return s
	}
	const help = `Usage:
  sexton [command]

Aliases:
  sexton, sx

Look:
  scan        Find things

Flags:
  -c, --config file   configuration (or SEXTON_CONFIG)
      --dry-run       change nothing
      --limit int     how many (default 50)
`
	testEdits(t, bySurface(read), help, "",
		edit{"  scan        Find things\n", "", "sexton scan: is gone"},
		edit{", sx", "", "alias sx: is gone"},
		edit{"--dry-run", "--trial", "--dry-run: is gone"},
		edit{"-c, ", "    ", "--config shorthand: is gone"},
		edit{"default 50", "default 20", "was 50, and is 20"},
		edit{"change nothing", "change nothing (default true)", "was unset, and is true"},
		edit{"--dry-run ", "--dry-run mode", "was a switch"},
		edit{"SEXTON_CONFIG", "SEXTON_FILE", "SEXTON_CONFIG: is gone"},
		edit{"Flags:\n", "Flags:\n      --new   an addition\n", ""},
		edit{"file   configuration", "path   settings", ""},
	)
}

func TestComparingRoutes(t *testing.T) {
	const document = `{"paths": {"/v1/tasks": {"post": {"x-role": "viewer",
		"parameters": [{"name": "hub", "in": "query", "schema": {"type": "string"}}],
		"requestBody": {"content": {"json": {"schema": {"required": ["a"], "properties": {"a": true, "b": true}}}}},
		"responses": {"200": {"content": {"json": {"schema": {"$ref": "#/schemas/task.Task"}}}}}}}},
		"schemas": {"task.Task": {"type": "object", "required": ["id"], "properties": {
			"id": {"type": "integer"}, "children": {"items": {"$ref": "#/schemas/task.Task"}}}}}}`
	testEdits(t, bySurface(func(text string) surface { return routesOf(t, []byte(text)) }), document, "{}",
		edit{"/v1/tasks", "/v2/tasks", "POST /v1/tasks: is gone"},
		edit{"viewer", "admin", "is for the role admin"},
		edit{`"hub"`, `"site"`, "query hub: is gone"},
		edit{`"in": "query"`, `"in": "query", "required": true`, "now requires hub"},
		edit{`["a"]`, `["a", "b"]`, "now requires b"},
		edit{`"200"`, `"202"`, "200 json: is gone"},
		edit{`"children"`, `"parts"`, "json.children: is gone"},
		edit{"integer", "string", `json.id: was "integer", and is "string"`},
		edit{`["id"]`, `[]`, "always has id: is gone"},
		edit{"task.Task", "apiv1.Task", ""},
		edit{`["a"]`, `[]`, ""},
		edit{`"b": true`, `"b": true, "c": {"required": ["d"]}`, ""},
	)
}

func TestComparingChartValues(t *testing.T) {
	read := func(text string) surface {
		values, valuesSchema, _ := strings.Cut(text, "\n")
		return chartOf(t, []byte(values), []byte(valuesSchema))
	}
	const chart = `{mode: split, replicas: 2}
		{"required": [], "properties": {"mode": {"enum": ["one", "split"]}, "tag": {"type": "string"}}}`
	testEdits(t, bySurface(read), chart, "",
		edit{", replicas: 2", "", "values.replicas: is gone"},
		edit{"replicas: 2", "replicas: two", "was int, and is str"},
		edit{`"tag"`, `"version"`, "schema.tag: is gone"},
		edit{`"one", `, "", `may be "one": is gone`},
		edit{`"string"`, `"string", "minLength": 1`, "is now limited by minLength 1"},
		edit{`"required": []`, `"required": ["tag"]`, "now requires tag"},
		edit{`"required": []`, `"required": ["mode"]`, ""},
		edit{`"one", `, `"one", "two", `, ""},
	)
}

func TestComparingValues(t *testing.T) {
	read := func(text string) surface {
		s := newSurface()
		s.addValues(t, "config", text)
		return s
	}
	testEdits(t, bySurface(read), "{rules: [{tasks: 25, per: 10m}], after: [a, b]}", "",
		edit{", per: 10m", "", "config.rules[0].per: is gone"},
		edit{"25", "50", `was int "25", and is int "50"`},
		edit{"a, b", "b, a", "config.after[0]: was"},
		edit{"per: 10m", "per: 10m, burst: 1", ""},
	)
}

func TestComparingJSONOutput(t *testing.T) {
	read := func(text string) surface {
		s := newSurface()
		s.addTypes(t, "scan", text)
		return s
	}
	testEdits(t, bySurface(read), `{"stuck": [{"name": "a"}, {"age": 1}]}`, "",
		edit{`"age"`, `"since"`, "scan.stuck[].age: is gone"},
		edit{"1", `"1"`, "was int, and is str"},
		edit{"1", "null", "scan.stuck[].age: is gone"},
		edit{`"a"`, `"b", "uid": "c"`, ""},
	)
}

func TestComparingMetrics(t *testing.T) {
	const scrape = "# TYPE sexton_tasks gauge\nsexton_tasks{hub=\"eu\"} 1\n"
	testEdits(t, bySurface(func(text string) surface { return metricsOf(t, text) }), scrape, "go_threads 1\n",
		edit{"sexton_tasks", "sexton_jobs", "sexton_tasks: is gone"},
		edit{"gauge", "counter", "was GAUGE, and is COUNTER"},
		edit{"hub=", "site=", "label hub: is gone"},
		edit{`"eu"} 1`, `"us",rule="ocm"} 2`, ""},
	)
}

func TestComparingRoles(t *testing.T) {
	compare := func(released, today string) []string {
		return newRights(parseRoles(t, released), parseRoles(t, today))
	}
	const roles = `
metadata: {name: gc}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [brakes], verbs: [get, patch]}]
---
metadata: {name: finalizer}
rules: [{apiGroups: [""], resources: ["*"], verbs: [list]}]
`
	testEdits(t, compare, roles, "",
		edit{"get, patch", "get, patch, list", "gc now needs to list configmaps"},
		edit{"[configmaps]", "[configmaps, secrets]", "gc now needs to get secrets"},
		edit{"resourceNames: [brakes], ", "", "gc now needs to get configmaps named *"},
		edit{`[""]`, `["*"]`, `in the group "*"`},
		edit{"name: gc", "name: collector", "collector now needs"},
		edit{"get, patch", "get", ""},
		edit{`["*"]`, "[secrets]", ""},
	)
}

func TestComparingPackages(t *testing.T) {
	check := func(source string) *types.Package {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "events.go", "package events\n"+source, 0)
		lab.Check(t, err)
		checked, err := new(types.Config).Check(eventsPath, files, []*ast.File{file}, nil)
		lab.Check(t, err)
		return checked
	}
	compare := func(released, today string) []string { return incompatibilities(check(released), check(today)) }
	testEdits(t, compare, `const Done = "task.done"; type Ref struct{ UID string }; func New() {}`, "",
		edit{"; func New() {}", "", "New: removed"},
		edit{"UID string", "UID int", "Ref.UID: changed"},
		edit{"task.done", "task.finished", "Done: value changed"},
		edit{"UID string", "UID, Name string", ""},
	)
}

func TestAKeyCountsAsUsedOnlyInItsOwnSection(t *testing.T) {
	webhook, metrics := []string{"url", "timeout"}, []string{"proxy", "timeout"}
	documents := []string{"rules: [{webhook: {url: a}}, {metrics: {proxy: b}}]", "rules: [{webhook: {timeout: 1s}}]"}
	unused := unusedSections(t, [][]string{webhook, metrics}, documents)
	if len(unused) != 1 || !slices.Equal(unused[0], metrics) {
		t.Errorf("got %v, and want only %v", unused, metrics)
	}
}
