//go:build deploy

package deploy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/test/lab"
)

const ownRule = `rules:
  - name: tenants
    watch: {resources: [tenants.example.com]}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`

func printRoles(t *testing.T, config string, flags ...string) string {
	t.Helper()
	printed, err := lab.Run(nil, append([]string{"rbac", "--config", lab.WriteFile(t, "sexton.yaml", "version: 1\n"+config)}, flags...)...)
	lab.Check(t, err)
	return printed
}

func setRoles(t *testing.T, config string) string {
	return "--set-file=rbac.roles=" + lab.WriteFile(t, "roles.yaml", printRoles(t, config))
}

// grants returns a line for each rule of each part.
func grants(roles []rbacv1.ClusterRole) sets.Set[string] {
	lines := sets.New[string]()
	for _, role := range roles {
		for _, rule := range role.Rules {
			lines.Insert(role.Labels["sexton.dev/part"] + " " + rule.String())
		}
	}
	return lines
}

func expectRoles(t *testing.T, printed string, flags ...string) {
	t.Helper()
	var roles []rbacv1.ClusterRole
	for _, document := range strings.Split(printed, "---\n")[1:] {
		var role rbacv1.ClusterRole
		lab.Check(t, yaml.UnmarshalStrict([]byte(document), &role))
		roles = append(roles, role)
	}
	got, want := grants(ofKind[rbacv1.ClusterRole](t, render(t, flags...))), grants(roles)
	if len(want) == 0 || !got.Equal(want) {
		t.Errorf("the chart's roles are not those of \"sexton rbac\"; run deploy/generate.sh\nlacking: %v\ntoo much: %v",
			sets.List(want.Difference(got)), sets.List(got.Difference(want)))
	}
}

// presetRules returns, by preset, the least rule that uses it, as an entry of a
// list under "rules:".
func presetRules(t *testing.T) map[string]string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(lab.Root(), "services/*/presets/*.yaml"))
	lab.Check(t, err)
	rules := map[string]string{}
	for _, file := range files {
		preset := strings.TrimSuffix(filepath.Base(file), ".yaml")
		if preset == "ttl" {
			continue // Its roles depend on the types that it is given.
		}
		rules[preset] = "  - preset: " + preset + "\n"
		if completed, err := os.ReadFile(filepath.Join(lab.Root(), "deploy/presets", preset+".yaml")); err == nil {
			_, rules[preset], _ = strings.Cut(string(completed), "rules:\n")
		}
	}
	return rules
}

func TestTheChartsRolesAreThoseThatSextonPrints(t *testing.T) {
	const dryRun = "    dryRun: true\n"
	all, mixed := "rules:\n", "rules:\n"
	for preset, rule := range presetRules(t) {
		for name, config := range map[string]string{preset: "rules:\n" + rule, preset + " as a dry run": "rules:\n" + rule + dryRun} {
			t.Run(name, func(t *testing.T) { expectRoles(t, printRoles(t, config), setConfig(t, config)) })
		}
		if all, mixed = all+rule, mixed+rule; preset != "ocm" {
			mixed += dryRun
		}
	}
	t.Run("every preset", func(t *testing.T) { expectRoles(t, printRoles(t, all), setConfig(t, all)) })
	t.Run("every preset in split mode", func(t *testing.T) { expectRoles(t, printRoles(t, all), split(t, all)...) })
	t.Run("dry runs beside a real rule", func(t *testing.T) { expectRoles(t, printRoles(t, mixed), setConfig(t, mixed)) })
	t.Run("the keys that change no role", func(t *testing.T) {
		const config = `rules:
  - {preset: ocm, name: mine, budget: none, stuckAfter: 1h, retry: {max: 1m}}
  - {preset: capi-flux, flux: {grace: 1m, forceAfter: 1h}}
  - {preset: stuck-namespace, release: {finalizers: [example.com/other], forceAfter: 1h}}
  - {preset: hypervisor, decommission: {cloud: prod, cloudsFile: clouds.yaml}}
  - {preset: flux-metrics, metrics: {proxy: {tofu: "http://tofu/metrics"}}}`
		expectRoles(t, printRoles(t, config), setConfig(t, config))
	})
	t.Run("a rule of the user's", func(t *testing.T) {
		config := ownRule + "  - preset: ocm\n"
		expectRoles(t, printRoles(t, config), split(t, config, setRoles(t, config), "--set=split.workers={gc}")...)
	})
	t.Run("the preset ttl", func(t *testing.T) {
		const config = "rules: [{preset: ttl, watch: {resources: [namespaces]}}]"
		expectRoles(t, printRoles(t, config), split(t, config, setRoles(t, config))...)
	})
	t.Run("a rule for another hub", func(t *testing.T) {
		config := "hubs: [{name: here}, {name: far, kubeconfig: far}]\n" +
			"rules: [{preset: ocm, name: far, hubs: [far]}, {preset: ocm, hubs: [here], dryRun: true}]"
		expectRoles(t, printRoles(t, config, "--hub", "here"), setConfig(t, config))
	})
}

func TestAClusterThatIsNoHubGrantsNothing(t *testing.T) {
	objects := render(t, setConfig(t, "hubs: [{name: far, kubeconfig: far}]\n"+ownRule))
	if roles := ofKind[rbacv1.ClusterRole](t, objects); len(roles) > 0 {
		t.Errorf("there are roles: %v", roles)
	}
	if *ofKind[appsv1.Deployment](t, objects)[0].Spec.Template.Spec.AutomountServiceAccountToken {
		t.Errorf("the pod has a token for the cluster")
	}
}
