package promises

import (
	"fmt"
	"go/ast"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestConfigurationsMeanTheSame(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		before, after := newSurface(), newSurface()
		for _, file := range slices.Concat(sampleConfigs(t, released), presetConfigs(t, released)) {
			before.addValues(t, filepath.Base(file), run(t, released, "config", "show", file))
			after.addValues(t, filepath.Base(file), run(t, today, "config", "show", file))
		}
		// Maintenance signals had no budget, which was a fault. The upgrade notes say so.
		maps.DeleteFunc(before.offers, func(name, was string) bool {
			signal := strings.TrimSuffix(name, ".budget") + ".maintenance.state"
			return strings.HasSuffix(name, ".budget") && strings.Contains(was, "none") && before.offers[signal] != ""
		})
		expectKept(t, before, after, "ocm.yaml.rules[0].budget.tasks", "every-key.yaml.bus.tls.ca")
	})
}

// This is what makes the test above one of every key. The keys of the tokens file are not in
// "config show", so the test of metrics starts both builds with the sample of that.
func TestTheSamplesUseEveryReleasedKey(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, _ lab.Build) {
		var documents []string
		for _, file := range append(sampleConfigs(t, released), testdata("tokens.yaml")) {
			content, err := os.ReadFile(file)
			lab.Check(t, err)
			documents = append(documents, string(content))
		}
		sections := sectionsOf(t, released)
		if len(sections) == 0 {
			t.Fatal(nothingToCompare)
		}
		for _, keys := range unusedSections(t, sections, documents) {
			t.Errorf("no place in the samples in testdata has all of the keys %v", keys)
		}
	})
}

// sampleConfigs returns the samples that a release accepts. It refuses those that were written for
// a later one.
func sampleConfigs(t *testing.T, released lab.Build) (accepted []string) {
	files, err := filepath.Glob(testdata("config/*.yaml"))
	lab.Check(t, err)
	for _, file := range files {
		if _, err := lab.RunBinary(released.Binary, nil, "config", "check", file); err != nil {
			t.Logf("The release refuses a sample: %v", err)
			continue
		}
		accepted = append(accepted, file)
	}
	return accepted
}

// presetSettings has what the presets that cannot stand alone need.
var presetSettings = map[string]string{"stuck-namespace": "release: {finalizers: [example.com/cleanup]}"}

// presetConfigs writes a configuration for each of a release's presets, named after it.
func presetConfigs(t *testing.T, released lab.Build) (files []string) {
	for _, preset := range completions(t, released, "rbac", "--preset") {
		config := fmt.Sprintf("version: 1\nrules: [{preset: %s, %s}]\n", preset, presetSettings[preset])
		files = append(files, lab.WriteFile(t, preset+".yaml", config))
	}
	if len(files) == 0 {
		t.Fatal("the release names no presets")
	}
	return files
}

// sectionsOf returns the YAML keys of each struct in a release's source that has any.
func sectionsOf(t *testing.T, released lab.Build) (sections [][]string) {
	inspectSource(t, released, func(node ast.Node) {
		structure, ok := node.(*ast.StructType)
		if !ok {
			return
		}
		var keys []string
		for _, field := range structure.Fields.List {
			if field.Tag == nil {
				continue
			}
			key, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("yaml"), ",")
			if key != "" && key != "-" {
				keys = append(keys, key)
			}
		}
		if len(keys) > 0 {
			sections = append(sections, keys)
		}
	})
	return sections
}

// unusedSections returns the sections whose keys are not all used at one place in the documents,
// such as ".rules[].gc". So the "timeout" of one action does not count for that of another.
func unusedSections(t *testing.T, sections [][]string, documents []string) (unused [][]string) {
	used := map[string]bool{}
	for _, document := range documents {
		walkDocument(t, "", document, anyIndex, func(path string, _ *yaml.Node) { used[path] = true })
	}
	isUsed := func(keys []string) bool {
		for place := range used {
			if !slices.ContainsFunc(keys, func(key string) bool { return !used[place+"."+key] }) {
				return true
			}
		}
		return false
	}
	return slices.DeleteFunc(slices.Clone(sections), isUsed)
}
