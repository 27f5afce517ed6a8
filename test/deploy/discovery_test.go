//go:build deploy

package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/test/lab"
)

func sexton(t *testing.T, args ...string) string {
	t.Helper()
	out, err := lab.Run(nil, args...)
	lab.Check(t, err)
	return out
}

func TestWhatTheChartHasOfDiscoveryIsWhatSextonPrints(t *testing.T) {
	for file, printed := range map[string]string{
		"cleanuprules.yaml": strings.TrimPrefix(sexton(t, "crds"), "---\n"),
		"discovery.yaml":    printRoles(t, "discover: {rules: true, hubs: {namespace: sexton}}"),
	} {
		if _, has, _ := strings.Cut(read(t, chart+"/generated/"+file), "\n"); has != printed {
			t.Errorf("generated/%s is out of date; run deploy/generate.sh", file)
		}
	}
}

// example returns the block of the GitOps page that comes after a file's name.
func example(t *testing.T, file string) string {
	t.Helper()
	block := regexp.MustCompile("(?s)`" + regexp.QuoteMeta(file) + "`:\n\n```yaml\n(.*?)```").FindStringSubmatch(read(t, "docs/guides/gitops.md"))
	if block == nil {
		t.Fatalf("the page has no %s", file)
	}
	return lab.WriteFile(t, filepath.Base(file), block[1])
}

func (r *release) kubectl(args ...string) {
	r.t.Helper()
	program, err := lab.Program("kubectl")
	lab.Check(r.t, err)
	mustRun(r.t, r.env, program, args...)
}

func TestTheGitOpsPageAddsARuleWithNoUpgrade(t *testing.T) {
	cluster.RunControllers(t, "clusterrole-aggregation-controller")
	for mode, parts := range map[string][]string{"all-in-one": {"sexton"}, "split": {"sexton-api", "sexton-watcher", "sexton-gc"}} {
		t.Run(mode, func(t *testing.T) {
			h := cluster.Use(t)
			r := newRelease(t, h)
			flags := []string{"--values", example(t, "values.yaml")}
			if mode == "split" {
				r.createTokens()
				flags = append(flags, split(t, lab.StartNATS(t).Config())...)
			}
			lab.Says(t, r.apply(flags...), "sexton scan", "port-forward service/"+parts[0]+" 8470", "sexton rbac --rules", "sexton.dev/hub=NAME")
			r.kubectl("wait", "--for=condition=Established", "crd/"+lab.CleanupRule.String())
			for _, name := range parts {
				r.start(name).WaitReady()
			}

			rule := example(t, "rules/tenants.yaml")
			role := lab.WriteFile(t, "role.yaml", sexton(t, "rbac", "--rules", rule))
			r.kubectl("apply", "--server-side", "-f", rule)
			object := h.Object(lab.CleanupRule, "tenants")
			object.WaitRule(discover.LacksRights)
			r.kubectl("apply", "--server-side", "-f", role)
			r.kubectl("wait", "--for=condition=Ready", "--timeout=80s", "-f", rule)

			owner, neighbour := h.Create(lab.Tenant, lab.Name("tenant")), h.Create(lab.Tenant, lab.Name("tenant"))
			dependent := h.Create(lab.ConfigMap, "shared/"+owner.Name, lab.Label("example.com/tenant", owner.Name))
			owner.WaitFinalizer("sexton.dev/tenants")
			owner.Delete()
			owner.WaitGone()
			lab.Gone(dependent)

			r.kubectl("delete", "--timeout=80s", "-f", rule)
			if left := neighbour.Get().GetFinalizers(); len(left) > 0 {
				t.Errorf("the rule has gone, and left %v", left)
			}
			r.kubectl("delete", "-f", role)
			mustRun(t, r.env, "helm", "uninstall", r.name)
			r.kubectl("delete", "crd/"+lab.CleanupRule.String()) // It fails unless Helm has kept it.
		})
	}
}

func TestAMountedPluginOpensADiscoveredHub(t *testing.T) {
	h := cluster.Use(t)
	r := newRelease(t, h)
	h.Gateway.PoseAsAnotherCluster()
	h.Grant(lab.Roles(t, "--preset", "ocm")...)
	plugin := filepath.Join(t.TempDir(), "cloud-login")
	answer := `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}}`
	lab.Check(t, os.WriteFile(plugin, []byte("#!/bin/sh\n: >\"$HOME/cache\" && echo '"+answer+"'"), 0o700))
	kubeconfig := strings.Replace(read(t, h.Gateway.Kubeconfig), "user: {}",
		"user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: cloud-login, args: [eu]}}", 1)
	values := fmt.Sprintf(`plugins: [{name: cloud, image: example.com/cloud-login, path: %s}]
discover: {hubs: {plugins: [{command: cloud-login, args: ["*"], servers: [%q]}]}}`,
		plugin, regexp.MustCompile(`https://\S+`).FindString(kubeconfig))
	r.apply("--values", lab.WriteFile(t, "values.yaml", values), setConfig(t, "rules: [{preset: ocm, hubSelector: sexton.dev/hub}]"))
	p := r.start("sexton")
	p.WaitReady()

	h.Create(lab.Secret, r.namespace+"/eu", lab.Label(discover.HubLabel, "eu"), lab.Kubeconfig(t, "value", lab.WriteFile(t, "kubeconfig", kubeconfig)))
	cleanUpACluster(h, p.Sexton)
}

func TestTheNotesSayWhatToDoWithoutOCM(t *testing.T) {
	r := newRelease(t, cluster.Use(t))
	const warning = "has no Open Cluster Management"
	if notes := r.apply(); strings.Contains(notes, warning) || !strings.Contains(notes, "exec deploy/sexton -- sexton token") {
		t.Errorf("on a cluster with OCM, the notes are:\n%s", notes)
	}
	lab.Says(t, mustRun(t, nil, "helm", "install", "other", chart, "--dry-run=client"), "sexton scan", warning, "discover.rules=true")
}

func TestEveryWorkerRunsForCleanupRulesUnlessSomeAreNamed(t *testing.T) {
	for workers, want := range map[string]int{"null": 9, "{gc}": 3} {
		flags := split(t, "", "--set=discover.rules=true,split.workers="+workers)
		if got := len(ofKind[appsv1.Deployment](t, render(t, flags...))); got != want {
			t.Errorf("with split.workers=%s there are %d deployments, want %d", workers, got, want)
		}
	}
}
