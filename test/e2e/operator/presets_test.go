package operator

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

func planned(t *testing.T, s *lab.Sexton, args ...string) []events.Receipt {
	t.Helper()
	return decode[inspect.Plan](t, s.CLI(append([]string{"plan", "-c", s.ConfigFile, "-o", "json"}, args...)...)).Rules[0].Changes()
}

func TestTheFluxPreset(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: capi-flux, flux: {grace: 0s, forceAfter: 1ms}}]")
	owner := h.Create(lab.CAPICluster, "org/"+lab.Name("edge"), lab.Finalizers(lab.CAPIFinalizer))
	release, _ := h.CreateFluxRelease(owner, "ingress", "charts")
	release.Delete()
	lost := h.Object(lab.CAPICluster, "org/"+lab.Name("lost"))
	orphan, chart := h.CreateFluxRelease(lost, "dns", "charts")
	orphan.Delete()
	foreign := h.Create(lab.Kustomization, "org/remote", lab.FluxTarget("handmade"))

	plan := planned(t, s, "cluster/"+owner.Name)
	owner.Delete()
	s.WaitTask(owner, apiv1.Done, "")
	sameChanges(t, plan, s.Receipts(owner))
	lab.Says(t, s.CLI("why", "cluster/"+owner.Name), lab.CAPIFinalizer+": removed by Cluster API", "rule capi-flux is done")

	lab.Says(t, s.CLI("scan", "-c", s.ConfigFile, "--apply"), "Cluster org/handmade is in doubt", "Opened 1 held task")
	adopted := waitOrphan(t, s, lost.Name, apiv1.Held, policy.Orphaned)
	held := s.WaitTask(adopted, apiv1.Held, policy.Orphaned)
	s.CLI("approve", "--all", "--yes")
	s.WaitTask(adopted, apiv1.Done, "")
	sameChanges(t, held.Plan, s.Receipts(adopted))
	lab.Gone(orphan, chart)
	lab.Untouched(foreign)
}

func TestTheStuckNamespacePreset(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: stuck-namespace, release: {apiGroups: [example.com], finalizers: [" + lab.AgentFinalizer + "], forceAfter: 1h}}]")
	owner := h.Create(lab.Namespace, lab.Name("doomed"))
	app := h.Create(lab.App, owner.Name+"/shop", lab.Held)
	app.Delete()
	lab.Says(t, s.CLI("plan", "-c", s.ConfigFile, "ns/"+owner.Name), "remove-finalizer App "+owner.Name+"/shop", "(forced)")
	owner.Delete()
	waitBlockedBy(s, owner, app)
	lab.Says(t, s.CLI("why", "ns/"+owner.Name), "has been terminating", "shop", "to be forced at")
	lab.Says(t, s.CLI("scan", "-c", s.ConfigFile), "Stuck terminating", "Namespace "+owner.Name)
}

func TestTheHypervisorPreset(t *testing.T) {
	h, cloud := cluster.Use(t), cloudlab.StandIn(t)
	host := cloud.AddHost(cloudlab.Name("node"))
	cloud.Join(cloudlab.Name("zone"), host)
	server := host.Boot("database")
	s := h.Run("rules: [{preset: hypervisor, " + cloud.Gateway.Section("waitForAgent: false") + "}]")
	owner := h.Create(lab.Hypervisor, host.Name)
	name := "hypervisor/" + owner.Name

	lab.Says(t, s.CLI("plan", "-c", s.ConfigFile, name), "1 change", "remove-finalizer", "its host is left alone")
	lab.Says(t, s.CLI("plan", "-c", s.ConfigFile, name, "--maintenance", "termination"), "1.  disable", "Then waiting", "database")
	plan := planned(t, s, name, "--maintenance", "termination")
	if changes := cloud.Gateway.Changes(); len(changes) > 0 {
		t.Fatalf("a plan changed the cloud: %v", changes)
	}
	owner.Patch(lab.Termination)
	s.WaitTask(owner, apiv1.Waiting, "ServersRemaining")
	lab.Says(t, s.CLI("why", name), `maintenance state "termination"`, "Server database", "next attempt")
	server.Delete()
	s.WaitTask(owner, apiv1.Done, "")
	sameChanges(t, plan, s.Receipts(owner))
	lab.Says(t, s.CLI("replay", "--since", "1h", "--apply", "--yes"), "maintenance.changed", "nothing", "Opened 0 tasks")
}

func TestTheMetricsPreset(t *testing.T) {
	h := cluster.Use(t)
	var pushed atomic.Bool
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		groups := ""
		if r.Method == http.MethodDelete {
			pushed.Store(false)
			w.WriteHeader(http.StatusAccepted)
			return
		} else if pushed.Load() {
			groups = `{"labels": {"job": "plan", "kind": "Terraform", "namespace": "infra", "name": "network"}}`
		}
		fmt.Fprintf(w, `{"status": "success", "data": [%s]}`, groups)
	}))
	t.Cleanup(gateway.Close)
	owner := h.Create(lab.Terraform, "infra/network")
	s := h.Run(fmt.Sprintf("rules: [{preset: flux-metrics, metrics: {pushgateways: [%q]}}]", gateway.URL))
	s.WaitInventory(h, lab.Terraform)
	pushed.Store(true)

	plan := planned(t, s, "terraform/network")
	owner.Delete()
	waitFinished(s, owner)
	sameChanges(t, plan, s.Receipts(owner))
	lab.Says(t, s.CLI("why", "terraform/network"), "is gone since", "no group is left")

	pushed.Store(true)
	lab.Says(t, s.CLI("replay", "--since", "1h", "--name", "network", "--apply", "--yes"), "delete MetricGroup", "1 done")
	if pushed.Load() {
		t.Error("the replay left the group")
	}
}

func TestTheCountsPresetHasNoTasksToExplain(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "fleet-counts")
	h.Create(lab.FleetCluster, "fleet-default/edge")
	lab.Says(t, s.CLI("why", "cluster/edge"), "is not being deleted", "no rule has tasks")
	lab.Says(t, s.CLI("plan", "--preset", "fleet-counts", "cluster/edge"), "Sexton would do nothing")
}
