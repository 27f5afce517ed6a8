// Package lifecycle tests what happens to a deployment over time: a changed
// configuration, a rebuilt hub, an upgrade, and the uninstall.
package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, append(lab.OCM, lab.Tenant)...) }

const (
	ocmRule     = "  - preset: ocm\n"
	tenantsRule = `  - name: tenants
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/tenants
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`
	ours = "sexton.dev/tenants"
)

func tenant(h *lab.Hub, parts ...string) lab.Object {
	owner := h.Create(lab.Tenant, lab.Name("tenant"), parts...)
	owner.WaitFinalizer(ours)
	return owner
}

func carries(owner lab.Object, finalizer string) bool {
	return slices.Contains(owner.Get().GetFinalizers(), finalizer)
}

// uninstall runs the command with an administrator's kubeconfig, as a person would.
func uninstall(t *testing.T, h *lab.Hub, s *lab.Sexton, answer string, flags ...string) (string, error) {
	t.Helper()
	env := append(slices.Clone(s.Env), "KUBECONFIG="+lab.WriteFile(t, "kubeconfig", string(h.Env.KubeConfig)))
	return lab.RunWithInput(answer, env, append([]string{"uninstall", "--config", s.ConfigFile}, flags...)...)
}

func TestUninstallKeepsAdoptedFinalizersAndThoseOfUnfinishedTasks(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules:\n" + ocmRule + tenantsRule)
	idle, busy, adopted := tenant(h, lab.Held), tenant(h), h.Managed()
	blocker := h.Create(lab.ConfigMap, busy.Name+"/c", lab.Held)
	busy.Delete()
	s.WaitTask(busy, apiv1.Waiting, "")

	shown, err := uninstall(t, h, s, "n\n")
	if err == nil || !strings.Contains(shown, "remove from: Tenant "+idle.Name) || !strings.Contains(shown, "unfinished: Tenant "+busy.Name) || !carries(idle, ours) {
		t.Fatalf("after a no: %v\n%s", err, shown)
	}
	_, err = uninstall(t, h, s, "y\n")
	lab.Check(t, err)
	s.WaitInventory(h, lab.Tenant)
	if carries(idle, ours) || !carries(idle, lab.AgentFinalizer) || !carries(busy, ours) || !carries(adopted, lab.OCMFinalizer) {
		t.Fatal("not exactly our own idle finalizer was removed")
	}
	blocker.Release()
	busy.WaitGone()

	// It needs no server, and a restart does not undo it.
	s.Stop()
	_, err = uninstall(t, h, s, "", "--rule", "ocm", "--include-adopted", "--yes", "--reason", "back to OCM's own")
	lab.Check(t, err)
	lab.Says(t, fmt.Sprint(h.Object(lab.ConfigMap, "kube-system/sexton-uninstalled").Get().Object["data"]),
		"uninstalled ocm, tenants\n", "uninstalled ocm: back to OCM's own")
	s.Start()
	lab.Eventually(t, "the watcher to pass the owners over", func() bool { return strings.Contains(s.Log(), "rules=\"[ocm tenants]\" configMap") })
	s.WaitInventory(h, lab.ManagedCluster)
	if carries(idle, ours) || carries(adopted, lab.OCMFinalizer) {
		t.Fatal("a finalizer came back")
	}

	h.Object(lab.ConfigMap, "kube-system/sexton-uninstalled").Delete()
	s.Stop()
	s.Start()
	idle.WaitFinalizer(ours)
}

func TestARemovedRulesTasksAndFinalizersAreReportedAndCanBeCleared(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules:\n" + ocmRule + tenantsRule)
	idle, busy := tenant(h), tenant(h)
	h.Create(lab.ConfigMap, busy.Name+"/c", lab.Held)
	busy.Delete()
	waiting := s.WaitTask(busy, apiv1.Waiting, "")
	const done = 3
	for range done {
		owner := tenant(h)
		owner.Delete()
		s.WaitTaskThat(owner, "is done, with its owner gone", func(t *apiv1.Task) bool { return t.State == apiv1.Done && t.Gone != nil })
	}
	s.Stop()
	s.Configure("rules:\n" + ocmRule)
	s.Start()
	lab.Eventually(t, "the report", func() bool {
		status := s.CLI("status")
		return strings.Contains(status, "tenants (removed)") && strings.Contains(status, ours+" on 2 ")
	})
	for range 10 { // The api holds the tasks in no order.
		if removed := s.Status().Hubs[0].Rules[1]; removed.Tasks[apiv1.Done] != done {
			t.Fatalf("the removed rule's tasks are counted as %v", removed.Tasks)
		}
	}

	_, err := uninstall(t, h, s, "", "--rule", "tenants", "--yes")
	if lab.Check(t, err); carries(idle, ours) || !carries(busy, ours) {
		t.Fatal("not exactly the idle owner lost the finalizer")
	}
	s.CLI("skip", waiting.ID, "--yes")
	s.WaitTask(busy, apiv1.Skipped, "")
	_, err = uninstall(t, h, s, "", "--rule", "tenants", "--yes")
	lab.Check(t, err)
	lab.Gone(busy)
}
