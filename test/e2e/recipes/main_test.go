// Package recipes runs the files in docs/recipes on a real API server, each with the roles that
// "sexton rbac" prints for it. No controller runs, so a test does what one would.
package recipes

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Main(m, &cluster, application, member, karmadaWork, lab.Tenant, lab.Work)
}

// recipe is a file's content less its version, which the lab adds.
type recipe string

var tests = map[string]func(*testing.T, *lab.Hub, recipe){
	"argo-cd.yaml":            testArgoCD,
	"backup-before-wipe.yaml": testBackupBeforeWipe,
	"dead-operator.yaml":      testDeadOperator,
	"dns-records.yaml":        testDNSRecords,
	"karmada-works.yaml":      testKarmadaWorks,
	"local-volumes.yaml":      testLocalVolumes,
	"preview-namespaces.yaml": testPreviewNamespaces,
}

func TestRecipes(t *testing.T) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			test(t, cluster.Use(t), recipe(readDoc(t, "recipes", name)).replace(t, "\nversion: 1\n", "\n"))
		})
	}
}

func TestEveryRecipeIsTestedAndInTheGuide(t *testing.T) {
	files, err := os.ReadDir(filepath.Join(lab.Root(), "docs", "recipes"))
	lab.Check(t, err)
	guide := readDoc(t, "guides", "recipes.md")
	for _, file := range files {
		if tests[file.Name()] == nil {
			t.Errorf("docs/recipes/%s has no test", file.Name())
		}
		if !strings.Contains(guide, "\n<!-- include: ../recipes/"+file.Name()+" -->\n") {
			t.Errorf("docs/guides/recipes.md does not include %s", file.Name())
		}
	}
}

func readDoc(t *testing.T, folder, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(lab.Root(), "docs", folder, name))
	lab.Check(t, err)
	return string(content)
}

// replace changes the one match of a pattern. It is for durations, URLs and the paths of secrets.
func (r recipe) replace(t *testing.T, pattern, with string) recipe {
	t.Helper()
	expression := regexp.MustCompile(pattern)
	if count := len(expression.FindAllString(string(r), -1)); count != 1 {
		t.Fatalf("the recipe has %q %d times, not once", pattern, count)
	}
	return recipe(expression.ReplaceAllLiteralString(string(r), with))
}

// with gives a key another value.
func (r recipe) with(t *testing.T, key, value string) recipe {
	t.Helper()
	return r.replace(t, ` `+key+`: \S+`, " "+key+": "+value)
}

func (r recipe) run(h *lab.Hub) *lab.Sexton { return h.Run(string(r)) }

func deleteAll(objects ...lab.Object) {
	for _, object := range objects {
		object.Delete()
	}
}

// stillHeld fails the test unless each object has exactly these finalizers.
func stillHeld(t *testing.T, finalizers []string, objects ...lab.Object) {
	t.Helper()
	for _, object := range objects {
		if current := object.Get(); current == nil || !slices.Equal(current.GetFinalizers(), finalizers) {
			t.Fatalf("%s should still be held by %v", object, finalizers)
		}
	}
}

func hasNoTask(t *testing.T, s *lab.Sexton, owners ...lab.Object) {
	t.Helper()
	for _, owner := range owners {
		if tasks := s.Tasks("name=" + owner.Name); len(tasks) > 0 {
			t.Fatalf("%s has a task, which is %s: %s", owner, tasks[0].State, tasks[0].Message)
		}
	}
}

// scanOrphans returns the part of a scan's report that lists orphans.
func scanOrphans(t *testing.T, s *lab.Sexton) string {
	t.Helper()
	report, err := lab.Run(adminEnv(t, s), "scan", "--config", s.ConfigFile)
	lab.Check(t, err)
	_, orphans, _ := strings.Cut(report, "Orphans:")
	return orphans
}

// adminEnv finds the server, and has all rights on the cluster.
func adminEnv(t *testing.T, s *lab.Sexton) []string {
	return append(slices.Clone(s.Env), "KUBECONFIG="+lab.WriteFile(t, "kubeconfig", string(cluster.Env.KubeConfig)))
}

func omits(t *testing.T, output string, objects ...lab.Object) {
	t.Helper()
	for _, object := range objects {
		if strings.Contains(output, object.String()) {
			t.Fatalf("%s is in:\n%s", object, output)
		}
	}
}
