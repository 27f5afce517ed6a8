package discover

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/text"
)

// IsManifests reports whether a path is a folder, or a file of Kubernetes objects. A pipe is not looked into.
func IsManifests(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return err == nil && info.IsDir()
	}
	documents, _ := documentsIn(path) // Whoever reads it reports that.
	return slices.ContainsFunc(documents, func(document yamlfile.Place) bool { return document.Key("kind").IsSet() })
}

func documentsIn(path string) ([]yamlfile.Place, error) {
	content, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	return yamlfile.ParseAll(path, content)
}

// ReadManifests returns the CleanupRules in files, and in the YAML and JSON files below folders. It passes over
// other objects.
func ReadManifests(paths []string) (rules []Rule, _ error) {
	var problems []error
	seen := map[string]bool{}
	for _, root := range paths {
		before := len(rules) + len(problems)
		// The slash makes WalkDir follow a link to a folder.
		if info, err := os.Stat(root); err == nil && info.IsDir() {
			root += string(filepath.Separator)
		}
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
			switch {
			case err != nil:
				return err
			case entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), "."):
				return filepath.SkipDir
			case entry.IsDir(), path != root && !isManifest:
				return nil
			}
			documents, err := documentsIn(path)
			problems = appendError(problems, err)
			for _, document := range documents {
				for _, manifest := range objectsIn(document) {
					r, err := ruleIn(manifest.Apart(), seen)
					problems = appendError(problems, err)
					if r != nil {
						rules = append(rules, *r)
					}
				}
			}
			return nil
		})
		if err == nil && len(rules)+len(problems) == before {
			err = fmt.Errorf("%s holds no %s", filepath.Clean(root), Kind)
		}
		problems = appendError(problems, err)
	}
	return rules, yamlfile.Join(problems)
}

func appendError(problems []error, err error) []error {
	if err != nil {
		return append(problems, err)
	}
	return problems
}

// objectsIn also reads what "kubectl get -o yaml" prints.
func objectsIn(document yamlfile.Place) []yamlfile.Place {
	if strings.HasSuffix(document.Key("kind").Text(), "List") {
		return document.Key("items").Items()
	}
	return []yamlfile.Place{document}
}

// ruleIn returns nil and no error for an object that has nothing of Sexton's.
func ruleIn(manifest yamlfile.Place, seen map[string]bool) (*Rule, error) {
	kind, version, name := manifest.Key("kind"), manifest.Key("apiVersion"), manifest.Key("metadata").Key("name")
	if !strings.EqualFold(kind.Text(), Kind) && !strings.HasPrefix(version.Text(), CleanupRules.Group+"/") {
		return nil, nil
	}
	kind.OneOf(kind.Text(), Kind)
	version.OneOf(version.Text(), APIVersion)
	name.Name(name.Text())
	yamlfile.Decode(manifest, &struct {
		Kind string `yaml:"kind"`
	}{}, "apiVersion", "metadata", "spec", "status")
	spec := manifest.Key("spec")
	if !spec.IsSet() {
		spec.Errorf("is missing")
	}
	if seen[name.Text()] {
		name.Errorf("another %s is named %q too", Kind, text.Clip(name.Text(), 100))
	}
	seen[name.Text()] = true
	if err := manifest.Err(); err != nil {
		return nil, err
	}
	r := &Rule{Name: name.Text(), UID: name.Text(), Generation: 1, Accepted: true, Spec: spec.Digest(), Written: &spec}
	if good := manifest.Key("status").Key("inForce").Key("spec"); good.IsSet() {
		r.Status.InForce = &manager.RuleVersion{Spec: good.Text()}
	}
	return r, nil
}
