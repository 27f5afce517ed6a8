package discovery

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		lab.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		lab.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func TestConfigCheckReadsAFolderAsItIsInGit(t *testing.T) {
	dir := folder(t, map[string]string{
		"a.yaml":             "\ufeff" + strings.ReplaceAll("---\nkind: ClusterRole\n---\n# none\n---\n"+lab.Manifest("a", tenants("after: [b]")), "\n", "\r\n"),
		"team/b.yml":         lab.Manifest("b", tenants("hubSelector: env=prod")),
		"team/c.json":        `{"kind": "List", "items": [{"apiVersion": "sexton.dev/v1alpha1", "kind": "CleanupRule", "metadata": {"name": "c"}, "spec": {"preset": "ocm"}}]}`,
		"kustomization.yaml": "resources: [a.yaml]", "README.md": "kind: [", ".git/x.yaml": "[", "empty.yaml": "",
	})
	file := lab.WriteFile(t, "sexton.yaml", "version: 1\n"+discovers)
	for _, args := range [][]string{{dir}, {file, dir}, {dir, file}, {"-c", file, "--rules", dir}} {
		out, err := lab.Run(nil, append([]string{"config", "check"}, args...)...)
		lab.Check(t, err)
		lab.Says(t, out, "ok: 3 rules (a, b, c)")
	}
}

func TestConfigCheckNamesAManifestsMistakes(t *testing.T) {
	file := lab.WriteFile(t, "sexton.yaml", "version: 1\n"+discovers+"rules: [{preset: ocm}]")
	good := lab.Manifest("a", tenants())
	for says, manifest := range map[string]string{
		"rule.yaml: line 4: spec.finaliser: unknown key":  lab.Manifest("a", tenants("finaliser: a")),
		"line 4: spec.hubs[0]: must be text; put quotes":  lab.Manifest("a", tenants("hubs: [1]")),
		"line 4: spec: the configuration file has a rule": lab.Manifest("ocm", tenants()),
		"line 4: spec.after[0]: there is no rule":         lab.Manifest("a", tenants("after: [b]")),
		"line 8: metadata.name: another CleanupRule is":   good + "---\n" + good,
		`kind: unknown value "CleanUpRule"`:               strings.Replace(good, "CleanupRule", "CleanUpRule", 1),
		`did you mean "sexton.dev/v1alpha1"`:              strings.Replace(good, "v1alpha1", "v1alpha2", 1),
		"line 5: dryRun: unknown key":                     good + "dryRun: true\n",
		"spec.webhook.secretFile: only the configuration": lab.Manifest("a", "{watch: {resources: [nodes]}, webhook: {secretFile: a}}"),
		"rule.yaml holds no CleanupRule":                  "kind: ConfigMap",
	} {
		_, err := lab.Run(nil, "config", "check", file, lab.WriteFile(t, "rule.yaml", manifest))
		lab.Says(t, fmt.Sprint(err), says)
	}
}

func TestRBACPrintsOneRoleForARule(t *testing.T) {
	file := lab.WriteFile(t, "sexton.yaml", "version: 1\n"+discovers)
	rule := lab.WriteFile(t, "rule.yaml", lab.Manifest("tenants", tenants("hubSelector: env=prod")))
	out, err := lab.Run(nil, "rbac", "-c", file, "--rules", rule, "--hub-labels", "env=prod")
	if lab.Check(t, err); strings.Count(out, "kind: ClusterRole") != 1 {
		t.Errorf("there is not one role:\n%s", out)
	}
	lab.Says(t, out, "sexton.dev/aggregate-to-gc", "sexton.dev/rule: tenants", "name: sexton-rule-tenants", "delete")

	out, err = lab.Run(nil, "rbac", "--rules", rule, "--by-part")
	lab.Check(t, err)
	for role := range strings.SplitSeq(out, "---\n") {
		if strings.Contains(role, "delete") != strings.Contains(role, "aggregate-to-gc") {
			t.Errorf("a part has another's rights, or lacks its own:\n%s", role)
		}
	}
	_, err = lab.Run(nil, "rbac", "-c", file, "--rules", rule)
	lab.Says(t, fmt.Sprint(err), "The rule tenants does not run on hub default", "--hub-labels")
}
