package main

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/discover"
)

func validator(t *testing.T, schema *yamlfile.Schema) func(document string) error {
	t.Helper()
	encoded, _ := json.Marshal(schema)
	decoded, _ := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", decoded); err != nil {
		t.Fatal(err)
	}
	compiled := compiler.MustCompile("schema.json")
	return func(document string) error {
		value, _ := jsonschema.UnmarshalJSON(strings.NewReader(asJSON(t, document)))
		return compiled.Validate(value)
	}
}

func TestEveryKeyHasADescription(t *testing.T) {
	var check func(path string, s *yamlfile.Schema)
	check = func(path string, s *yamlfile.Schema) {
		for key, property := range s.Properties {
			check(path+"."+key, property)
			if property.Description == "" {
				t.Errorf("%s.%s has no doc tag", path, key)
			}
		}
		if s.Items != nil {
			check(path+"[]", s.Items)
		}
	}
	check("file", parts.Catalog().Schema())
	check("status", yamlfile.SchemaOf[discover.Status](""))
}

func TestTheSchemasTakeTheDocsExamplesAndRefuseMistakes(t *testing.T) {
	file, manifest := validator(t, parts.Catalog().Schema()), validator(t, discover.ManifestSchema(parts.Catalog().Catalog))
	examples := []string{discovering, clean, shown(t, clean)}
	for _, page := range manualPages() {
		for _, block := range regexp.MustCompile("(?s)```yaml\n((?:version: 1|apiVersion: sexton.dev).*?)```").FindAllStringSubmatch(readFile(t, page), -1) {
			examples = append(examples, block[1])
		}
	}
	for _, example := range examples {
		validate := file
		if strings.HasPrefix(example, "apiVersion") {
			validate = manifest
		}
		if err := validate(example); err != nil && !strings.Contains(example, "stamp:") { // No build has that worker.
			t.Errorf("%v\n%s", err, example)
		}
	}
	for _, mistake := range []string{"rule: []", "rules: [{gc: {target: []}}]", "rules: [{stuckAfter: soon}]", "notifications: [{urls: a}]", "bus: {replicas: many}"} {
		if file("version: 1\n"+mistake) == nil {
			t.Errorf("the schema takes %s", mistake)
		}
	}
	if manifest("{apiVersion: sexton.dev/v1alpha1, kind: CleanupRule, spec: {watch: {selecter: a}}}") == nil {
		t.Error("the manifest's schema takes a misspelt key")
	}
}
