package lifecycle

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestASecondCluster(t *testing.T) {
	second := lab.NewCluster(t, lab.Tenant)
	t.Run("holds dependents", func(t *testing.T) { testTargetOnAnotherHub(t, second) })
	t.Run("takes a hub's place", func(t *testing.T) { testRebind(t, second) })
}

func testTargetOnAnotherHub(t *testing.T, second *lab.Cluster) {
	home, far := cluster.Use(t), second.Use(t)
	s := lab.NewSexton(t, fmt.Sprintf(`
hubs: [{name: home, kubeconfig: %s}, {name: far, kubeconfig: %s}]
rules:
  - name: tenants
    hubs: [home]
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/tenants
    retry: {initial: 50ms, max: 200ms, giveUpAfter: 100ms}
    gc: {targets: [{resource: configmaps, hub: far, namespace: "${owner.name}"}]}
`, home.Gateway.Kubeconfig, far.Gateway.Kubeconfig), "run")
	home.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "home")...)
	far.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "far")...)
	s.Start()
	owner := tenant(home)
	there, here := far.Create(lab.ConfigMap, owner.Name+"/c", lab.Held), home.Create(lab.ConfigMap, owner.Name+"/c")

	far.Gateway.Fail(http.StatusServiceUnavailable, func(lab.Request) bool { return true })
	owner.Delete()
	if away := s.WaitTask(owner, apiv1.Waiting, "HubAway"); away.Attempts != 0 || !strings.Contains(away.Message, "far") {
		t.Errorf("while the hub is away: %+v", away.TaskStatus)
	}
	s.CLI("pause", "--hub", "far")
	far.Gateway.Intercept(nil)
	s.WaitTaskThat(owner, "waits for the pause", func(t *apiv1.Task) bool { return strings.Contains(t.Message, "paused by admin") })
	lab.Untouched(there)
	s.CLI("resume")
	s.CLI("retry", "tenant/"+owner.Name)
	s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")
	there.Release()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(there)
	lab.Untouched(here)
	if receipt := s.Receipts(owner)[0]; receipt.Where != "far" || receipt.Target.UID != there.UID {
		t.Errorf("the receipt: %+v", receipt)
	}
}

func testRebind(t *testing.T, second *lab.Cluster) {
	old, rebuilt, bus := cluster.Use(t), second.Use(t), lab.StartNATS(t)
	s := old.Run(bus.Config() + "rules:\n" + tenantsRule)
	if _, err := lab.Run(s.Env, "resume", "--hub", "default", "--rebind", "--yes"); err == nil || !strings.Contains(err.Error(), "nothing to rebind") {
		t.Errorf("rebinding a hub that is well: %v", err)
	}
	live, gone := tenant(old), tenant(old)
	// The rebuilt hub has objects under the old owners' names, and they are old enough.
	spared := []lab.Object{rebuilt.Create(lab.ConfigMap, live.Name+"/c"), rebuilt.Create(lab.ConfigMap, gone.Name+"/c")}
	old.Create(lab.ConfigMap, gone.Name+"/c", lab.Held)
	gone.Remove()
	deleted := s.WaitEvent(gone, events.ObjectDeleted)
	s.WaitTask(gone, apiv1.Waiting, "ResourceRemaining")
	lab.Eventually(t, "the fence's second to pass", func() bool { return time.Now().After(deleted.Data.Fence.Add(time.Second)) })

	s.Stop()
	rebuilt.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Env = append(s.Env, "KUBECONFIG="+rebuilt.Gateway.Kubeconfig)
	s.Launch()
	lab.Eventually(t, "the hub to stop", func() bool {
		status, _ := lab.Run(s.Env, "status")
		return strings.Contains(status, "--rebind")
	})
	s.CLI("resume", "--hub", "default", "--rebind", "--yes", "--reason", "rebuilt")
	if logged := s.Events("type=operator.rebind"); len(logged) != 1 || logged[0].Data.Detail != "rebuilt" {
		t.Errorf("the log has %+v", logged)
	}
	s.WaitReady()
	lab.Eventually(t, "the old tasks to go", func() bool { return len(s.Tasks("")) == 0 })

	bus.Publish(deleted) // As a late delivery or a replay would.
	s.WaitTask(gone, apiv1.Skipped, "HubRebound")
	owner := tenant(rebuilt)
	owner.Delete()
	owner.WaitGone()
	lab.Untouched(spared...)
}
