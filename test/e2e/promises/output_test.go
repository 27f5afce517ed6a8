package promises

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/sexton-hq/sexton/test/lab"
)

// These commands read the hub themselves, so no route describes what they print.
func TestTheJSONOfCommandsWithoutARouteIsKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		h := cluster.Use(t)
		config := lab.WriteFile(t, "sexton.yaml", "version: 1\nrules:\n"+hostsRule+tenantsRule("plain", "")+
			tenantsRule("later", "after: [plain], dryRun: true")+
			"- {name: loose, watch: {resources: [nodes]}, gc: {targets: [{resource: secrets, looseTie: true}]}}\n")
		all := []string{"*"}
		h.Grant(rbacv1.PolicyRule{APIGroups: all, Resources: all, Verbs: []string{"get", "list"}})
		env := []string{"KUBECONFIG=" + h.Gateway.Kubeconfig, "XDG_STATE_HOME=" + t.TempDir()}

		// The hub has something for every list in a plan and in a scan.
		live, orphans := h.Create(lab.ManagedCluster, lab.Name("live")).Name, lab.Name("orphans")
		h.Create(lab.AddOn, live+"/addon")
		h.Create(lab.Work, live+"/kept", lab.Label("sexton.dev/protect", "true"))
		h.Create(lab.Work, live+"/stuck", lab.Held).Delete()
		h.Create(lab.Work, orphans+"/work")
		host := newHost(h).owner
		tenant := h.Create(lab.Tenant, lab.Name("tenant"), lab.Label("rule", "later"))

		read := func(build lab.Build) surface {
			s := newSurface()
			for name, args := range map[string][]string{
				"plan":             {"plan", "managedcluster/" + live},
				"plan of a state":  {"plan", "-c", config, "hypervisor/" + host.Name, "--maintenance=termination"},
				"plan of a trial":  {"plan", "-c", config, "tenant/" + tenant.Name},
				"scan":             {"scan"},
				"scan with a rule": {"scan", "-c", config},
			} {
				printed, err := lab.RunBinary(build.Binary, env, append(args, "-o", "json")...)
				lab.Check(t, err)
				s.addTypes(t, name, printed)
			}
			return s
		}
		expectKept(t, read(released), read(today),
			"plan.rules[].waves[][].target.uid",
			"plan.rules[].kept[].name",
			"plan.rules[].terminating[].finalizers[]",
			"plan of a state.maintenance",
			"plan of a trial.rules[].dryRun",
			"scan.hubs[].presets[].needs",
			"scan.hubs[].stuck[].since",
			"scan.hubs[].orphans[].dependents[].name",
			"scan with a rule.hubs[].orphans[].doubt",
			"scan with a rule.hubs[].notes[]",
		)
	})
}
