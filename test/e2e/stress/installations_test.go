package stress

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const installationsClash = "another installation of Sexton"

func installationsConfig(h *lab.Hub, namespace, selector, keys string) string {
	return fmt.Sprintf(`hubs: [{name: eu, kubeconfig: %s, namespace: %s}]
rules: [{name: tenants, %s watch: {resources: [tenants.example.com], selector: "installation in (%s)"},
  gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}}]
`, h.Gateway.Kubeconfig, namespace, keys, selector)
}

func installationsWarned(hub apiv1.HubStatus) bool {
	return slices.ContainsFunc(hub.Warnings, func(line string) bool { return strings.Contains(line, installationsClash) })
}

func TestTwoInstallationsWarnAndKeepEachOthersPause(t *testing.T) {
	t.Parallel()
	h, namespace := useWithOwnNamespace(t)
	waitCopy := func(what string, passes func(merged string) bool) {
		h.Object(lab.ConfigMap, namespace+"/sexton-brakes").WaitFor(what, func(u *unstructured.Unstructured) bool {
			merged, _, _ := unstructured.NestedString(u.Object, "data", "brakes.json")
			return passes(merged)
		})
	}
	run := func(selector, keys string) *lab.Sexton {
		return h.Run(installationsConfig(h, namespace, selector, keys))
	}
	first, second := run("a", ""), run("a,b", "")
	dry := run("a", "dryRun: true,")

	// Two replicas, whose rule has other owners than anyone else's.
	shared := lab.StartNATS(t).Config() + installationsConfig(h, namespace, "c", "")
	apart := h.Run(shared)
	h.Run(shared)

	for _, s := range []*lab.Sexton{first, second} {
		if hub := s.WaitHub("to warn", installationsWarned); len(hub.Warnings) != 1 {
			t.Errorf("warnings: %q", hub.Warnings)
		}
		lab.Says(t, s.CLI("status"), installationsClash, "tenants with its tenants on tenants.example.com")
		lab.Says(t, s.Log(), installationsClash)
	}

	first.CLI("pause", "--reason", "the first's")
	second.CLI("pause", "--rule", "tenants", "--reason", "the second's")
	waitCopy("to have both pauses", func(merged string) bool {
		return strings.Contains(merged, "the first's") && strings.Contains(merged, "the second's")
	})
	second.CLI("resume")
	waitCopy("to have only the first's pause", func(merged string) bool {
		return strings.Contains(merged, "the first's") && !strings.Contains(merged, "the second's")
	})

	first.Kill()
	lab.Check(t, os.RemoveAll(first.DataDir))
	second.Stop()
	second.Start()
	second.WaitHealth("ok")
	first.Start()
	lab.Says(t, first.CLI("status"), "every rule is paused", "the first's")
	first.WaitHub("to warn of the second alone", func(hub apiv1.HubStatus) bool {
		return installationsWarned(hub) && len(hub.Warnings) == 1
	})
	for _, s := range []*lab.Sexton{dry, apart} {
		if strings.Contains(s.Log(), installationsClash) {
			t.Errorf("a false alarm:\n%s", s.Log())
		}
	}
}

func TestInstallationsThatShareAFinalizerLeaveEachOthers(t *testing.T) {
	t.Parallel()
	h, namespace := useWithOwnNamespace(t)
	const finalizer = "sexton.dev/shared"
	run := func(selector string) *lab.Sexton {
		return h.Run(installationsConfig(h, namespace, selector, "finalizer: "+finalizer+","))
	}
	create := func(installation string) lab.Object {
		owner := h.Create(lab.Tenant, lab.Name("shared"), lab.Label("installation", installation))
		owner.WaitFinalizer(finalizer)
		return owner
	}
	prod := run("prod")
	living, terminating := create("prod"), create("prod")
	prod.CLI("pause")
	h.Object(lab.ConfigMap, namespace+"/sexton-brakes").WaitFor("to exist", func(*unstructured.Unstructured) bool { return true })
	terminating.Delete()

	dev := run("dev")
	dev.CLI("resume")
	own := create("dev")
	own.Patch(lab.Label("installation", "none"))
	own.WaitFor("to lose the finalizer", func(u *unstructured.Unstructured) bool { return len(u.GetFinalizers()) == 0 })
	for _, s := range []*lab.Sexton{prod, dev} {
		s.WaitHub("to warn", installationsWarned)
		lab.Says(t, s.CLI("status"), "also uses the finalizer "+finalizer)
	}
	for _, owner := range []lab.Object{living, terminating} {
		if now := owner.Get(); now == nil || !slices.Contains(now.GetFinalizers(), finalizer) {
			t.Errorf("%s has lost the first installation's finalizer", owner)
		}
		owner.Remove()
	}
}
