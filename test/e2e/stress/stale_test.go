package stress

import (
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/test/lab"
)

// withoutFinalizer is a rule whose owners are gone by the time that it runs.
const withoutFinalizer = `rules:
  - name: tenants
    watch: {resources: [tenants.example.com]}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`

// replicaOfEntry returns a replica that stops at a Tenant's present entry in the inventory.
func replicaOfEntry(outside *lab.NATS, name string) lab.Replica {
	return outside.Replica(bus.Inventory, inventory.Key("default", events.Ref{Resource: lab.Tenant.String(), Name: name}))
}

func TestAStaleReadDropsNoInferredDeletion(t *testing.T) {
	h, outside, name := cluster.Use(t), lab.StartNATS(t), lab.Name("missed")
	s := h.Run(outside.Config() + withoutFinalizer)
	trailing := replicaOfEntry(outside, name)
	owner, dependent := h.Create(lab.Tenant, name), h.Create(lab.ConfigMap, name+"/left")
	s.WaitInventory(h, lab.Tenant)
	s.Stop()
	owner.Delete()
	h.Gateway.LoseHistory()

	catchUp := trailing.Serve()
	s.Launch()
	catchUp()
	if !s.WaitEvent(owner, events.ObjectDeleted).Data.Inferred {
		t.Error("the deletion was seen, so nothing depended on the read")
	}
	dependent.WaitGone()
}

func TestAStaleReadSkipsNoTaskThatABreakerCaught(t *testing.T) {
	h, outside, name := cluster.Use(t), lab.StartNATS(t), lab.Name("reused")
	s := h.Run(outside.Config() + withoutFinalizer + "    budget: {tasks: 1, per: 1h}")
	earlier := h.Create(lab.Tenant, name)
	created := earlier.Get().GetCreationTimestamp()
	h.Create(lab.ConfigMap, name+"/first")
	earlier.Delete()
	s.WaitTask(earlier, apiv1.Done, "")
	trailing := replicaOfEntry(outside, name)

	lab.Eventually(t, "the next second", func() bool { return time.Since(created.Time) > time.Second })
	owner := h.Create(lab.Tenant, name)
	s.WaitInventory(h, lab.Tenant)
	dependent := h.Create(lab.ConfigMap, name+"/second")
	owner.Delete()
	caught := s.WaitTask(owner, apiv1.Held, "BreakerOpen")

	catchUp := trailing.Serve()
	s.CLI("retry", caught.ID)
	tried := s.WaitTaskThat(owner, "has been tried again", func(t *apiv1.Task) bool {
		return t.State != apiv1.Held && t.State != apiv1.Pending
	})
	if tried.State != apiv1.Retrying || !strings.Contains(tried.Message, "the inventory still shows an earlier") {
		t.Fatalf("after a stale read: %+v", tried.TaskStatus)
	}
	catchUp()
	s.WaitTask(owner, apiv1.Held, "BreakerOpen")
	lab.Untouched(dependent)
	s.CLI("approve", caught.ID, "--yes")
	dependent.WaitGone()
}
