package metrics

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

// The tests here need a gateway that misbehaves. Those with a real one are in test/prometheus.

func listing(owner lab.Object) string {
	return fmt.Sprintf(`{"status": "success", "data": [{"labels": {"job": "plan", "kind": %q, "namespace": %q, "name": %q}}]}`,
		owner.Kind.Kind, owner.Namespace, owner.Name)
}

// stubbornGateway lists what it is given, and only counts deletions.
func stubbornGateway(t *testing.T, answer func() string) (url string, deletes *atomic.Int64) {
	deletes = new(atomic.Int64)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			deletes.Add(1)
			w.WriteHeader(http.StatusAccepted)
			return
		}
		fmt.Fprint(w, answer())
	}), deletes
}

func TestOnlyAListWithoutTheGroupEndsTheTask(t *testing.T) {
	h := cluster.Use(t)
	owner := h.Create(lab.Terraform, "a/network")
	var answer atomic.Value
	answer.Store(`{"status": "error"}`)
	gateway, deletes := stubbornGateway(t, func() string { return answer.Load().(string) })
	secret := strings.Replace(gateway, "://", "://pusher:hunter2@", 1)
	s := h.Run(terraformRule(fmt.Sprintf("pushgateways: [%q]", secret), "retry: {initial: 100ms, max: 100ms}"))
	s.WaitInventory(h, lab.Terraform)
	owner.Delete()

	if failed := s.WaitTask(owner, apiv1.Retrying, ""); !strings.Contains(failed.Message, "not a Pushgateway's list") {
		t.Errorf("the task says %q", failed.Message)
	}
	answer.Store(listing(owner))
	waiting := s.WaitTask(owner, apiv1.Waiting, "GroupRemaining")
	if len(waiting.Blockers) != 1 || deletes.Load() == 0 {
		t.Errorf("after %d deletions the blockers are %v", deletes.Load(), waiting.Blockers)
	}
	answer.Store(`{"status": "success", "data": []}`)
	s.CLI("retry", waiting.ID)
	s.WaitTask(owner, apiv1.Done, "NoGroup")
	if all := s.Log() + s.CLI("events", "-o", "json") + s.CLI("tasks", "-o", "json"); strings.Contains(all, "hunter2") {
		t.Errorf("the password is shown")
	}
}

func TestAnObjectRecreatedAfterTheListKeepsItsGroup(t *testing.T) {
	h := cluster.Use(t)
	owner := h.Create(lab.Terraform, "a/network")
	var asked atomic.Bool
	recreated := make(chan struct{})
	gateway, deletes := stubbornGateway(t, func() string {
		asked.Store(true)
		select {
		case <-recreated:
		case <-t.Context().Done():
		}
		return listing(owner)
	})
	s := h.Run(terraformRule(fmt.Sprintf("pushgateways: [%q], timeout: 90s", gateway)))
	s.WaitInventory(h, lab.Terraform)
	owner.Delete()
	lab.Eventually(t, "the list", asked.Load)
	h.Create(lab.Terraform, "a/network")
	close(recreated)

	s.WaitTask(owner, apiv1.Skipped, "Superseded")
	if deletes.Load() > 0 {
		t.Errorf("the successor's group was deleted")
	}
}

func TestAGroupStaysWhileAnotherWatchedTypeHasTheKindAndName(t *testing.T) {
	h := cluster.Use(t)
	owner, _ := h.Create(lab.App, "a/shop"), h.Create(otherApp, "a/shop")
	gateway, deletes := stubbornGateway(t, func() string { return listing(owner) })
	s := h.Run(fmt.Sprintf("rules: [{preset: flux-metrics, watch: {resources: [%s, %s]}, metrics: {pushgateways: [%q]}}]", lab.App, otherApp, gateway))
	s.WaitInventory(h, lab.App)
	owner.Delete()
	s.WaitTask(owner, apiv1.Skipped, "NameInUse")
	if deletes.Load() > 0 {
		t.Errorf("the namesake's group was deleted")
	}
}

func TestANamesakeThatArrivesJustBeforeTheDeletionKeepsAGroupWithoutANamespace(t *testing.T) {
	h := cluster.Use(t)
	owner := h.Create(lab.App, "a/import")
	gateway, deletes := stubbornGateway(t, func() string { return `{"status": "success", "data": [{"labels": {"job": "import"}}]}` })
	s := h.Run(fmt.Sprintf("rules: [{name: pushed, watch: {resources: [%s]}, "+
		"metrics: {labels: {name: job}, keysWithoutNamespace: true, pushgateways: [%q]}}]", lab.App, gateway))
	s.WaitInventory(h, lab.App)
	var searches atomic.Int64
	arrived, release := h.Gateway.Hold(func(r lab.Request) bool {
		return r.Is(http.MethodGet, "/v1/apps") && r.Query.Get("fieldSelector") == "metadata.name=import" && searches.Add(1) == 2
	})
	owner.Delete()
	arrived()
	h.Create(lab.App, "b/import")
	release()

	lab.Says(t, s.WaitTask(owner, apiv1.Done, "NameShared").Message, "kept 1 group", "App b/import")
	if receipts := s.Receipts(owner); deletes.Load() > 0 || len(receipts) > 0 {
		t.Errorf("%d deletions, and the receipts %v", deletes.Load(), receipts)
	}
}

func TestAStuckTasksSeriesGoesWithItOnEveryReplica(t *testing.T) {
	h := cluster.Use(t)
	config := lab.StartNATS(t).Config() + `
rules:
  - name: tenants
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/tenants
    stuckAfter: 100ms
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`
	replicas := []*lab.Sexton{h.Run(config), h.Run(config)}
	owner, blocker := h.Create(lab.Tenant, "stuck"), h.Create(lab.ConfigMap, "stuck/held", lab.Held)
	owner.WaitFinalizer("sexton.dev/tenants")
	waitSeries := func(want int) {
		for _, replica := range replicas {
			lab.Eventually(t, fmt.Sprint(want, " series of the stuck task"), func() bool {
				_, own := replica.Fetch("/metrics")
				// An index that is not loaded exports nothing at all.
				return strings.Contains(own, "sexton_tasks{") && strings.Count(own, "sexton_task_stuck_since_seconds{") == want &&
					len(lab.SeriesOf(own, owner)) == want
			})
		}
	}
	owner.Delete()
	waitSeries(1)
	blocker.Release()
	waitSeries(0)
}

func TestTheMetricsOfAnOwnerThatOrphansStillGo(t *testing.T) {
	h := cluster.Use(t)
	owner := h.Create(lab.Terraform, "a/network")
	gateway, deletes := stubbornGateway(t, func() string { return listing(owner) })
	h.Run(terraformRule(fmt.Sprintf("pushgateways: [%q]", gateway)))
	orphan := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
	lab.Check(t, owner.Client().Delete(t.Context(), owner.Name, orphan))
	owner.Release()
	lab.Eventually(t, "its group to be deleted", func() bool { return deletes.Load() > 0 })
}
