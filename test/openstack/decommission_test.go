package openstack

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

func TestAnEmptyHostIsRemovedAndItsNeighbourNeverTouched(t *testing.T) {
	o := newOrdeal(t)
	// Once the host is gone, a search for its name has one hit: this one.
	neighbour := o.AddHost(o.host.Name + "0")
	o.Join(cloudlab.Name("zone"), o.host, neighbour)

	o.owner.Patch(lab.Termination)
	o.powerOffWhenDrained()
	o.finishes(disable(o.host), leaveAggregate, deleteService(o.host))
	o.owner.WaitCondition("Offboarded", "Offboarded")
	if evicted, _, _ := unstructured.NestedBool(o.owner.Get().Object, "status", "evicted"); !evicted {
		t.Error("status.evicted is not set")
	}

	o.owner.Delete()
	o.owner.WaitGone()
	o.finishes(disable(o.host), leaveAggregate, deleteService(o.host))
	neighbour.Kept("enabled", 1)
}

func TestAHostIsKeptUntilItsServerGoes(t *testing.T) {
	o := newOrdeal(t)
	o.Join(cloudlab.Name("zone"), o.host)
	server := o.host.Boot("database")

	o.owner.Patch(lab.Termination)
	o.owner.Delete()
	expectBlocker(t, o.until(apiv1.Waiting, "ServersRemaining"), "Server", server.ID)
	o.host.Kept("disabled", 1)
	if reason := o.host.Service().Reason; !strings.Contains(reason, o.owner.Name) {
		t.Errorf("the service was disabled for the reason %q", reason)
	}
	if condition := o.owner.WaitCondition("Offboarded", "Offboarding"); !strings.Contains(condition.Message, "database") {
		t.Errorf("the condition does not name the server: %s", condition.Message)
	}

	server.Delete()
	o.powerOffWhenDrained()
	o.finishes(disable(o.host), leaveAggregate, deleteService(o.host))
	lab.Gone(o.owner)
}

func TestAHostIsKeptDuringAnUnconfirmedMigration(t *testing.T) {
	// The migration's allocation looks just like an orphan.
	o := newOrdeal(t, "trimOrphans: true")
	destination := o.AddHost(cloudlab.Name("destination"))
	server := o.host.Boot("mover")
	server.Migrate(destination)

	o.owner.Patch(lab.Termination)
	waiting := o.until(apiv1.Waiting, "MigrationsOpen")
	expectBlocker(t, waiting, "Migration", server.ID)
	o.host.Kept("disabled", 0)
	if held := o.Held(waiting.Blockers[0].UID); !slices.Equal(held, []string{o.host.NodeID}) {
		t.Errorf("the migration holds %v", held)
	}

	server.Confirm()
	o.powerOffWhenDrained()
	o.finishes(disable(o.host), deleteService(o.host))
	destination.Kept("enabled", 0)
}

func TestAForcedDownHostIsJudgedByItsHeartbeat(t *testing.T) {
	o := newOrdeal(t, "agentSilence: 20s")
	destination := o.AddHost(cloudlab.Name("destination"))
	server := o.host.Boot("survivor")
	o.host.Update(`{"forced_down": true}`)
	server.Evacuate(destination)

	o.owner.Patch(lab.Termination)
	if drained := o.until(apiv1.Waiting, "Drained"); !strings.Contains(drained.Blockers[0].Detail, "forced down") || o.host.Service().State != "down" {
		t.Errorf("the task waits for %+v, and the service is %+v", drained.Blockers, o.host.Service())
	}
	o.host.Stop()
	o.finishes(disable(o.host), deleteService(o.host))
	if held := o.Held(server.ID); !slices.Equal(held, []string{destination.NodeID}) {
		t.Errorf("the evacuated server holds %v", held)
	}
}

func TestProvidersThatNovaLeavesBehindAreFound(t *testing.T) {
	o := newOrdeal(t)
	child, elsewhere := o.AddProvider(o.host.Node+"_disk", o.host.NodeID), o.AddProvider(cloudlab.Name("storage"), "")
	orphan := o.Allocate(child, elsewhere)

	o.owner.Patch(lab.Termination)
	o.owner.Delete()
	o.powerOffWhenDrained()
	expectBlocker(t, o.until(apiv1.Waiting, "OrphanAllocations"), "Allocation", orphan)
	if o.host.Service().ID != "" || len(o.Held(orphan)) != 2 || o.owner.Get() == nil {
		t.Fatal("the service should be gone, and the orphan and the owner kept")
	}

	o.sexton.Stop()
	o.sexton.Configure(o.config("trimOrphans: true"))
	o.sexton.Start()
	o.finishes(disable(o.host), deleteService(o.host), "PUT /placement/allocations/"+orphan, deleteProvider(child), deleteProvider(o.host.NodeID))
	if held := o.Held(orphan); !slices.Equal(held, []string{elsewhere}) {
		t.Errorf("the orphan should keep its share of %s; it holds %v", elsewhere, held)
	}
	lab.Gone(o.owner)
}

func TestAProviderThatARunningAgentCreatesAgainIsFound(t *testing.T) {
	o := newOrdeal(t, "waitForAgent: false")
	o.onChange = func(change string) {
		if change == deleteService(o.host) {
			lab.Eventually(t, "the agent to register again", func() bool { return len(o.Providers("name="+o.host.Node)) > 0 })
			o.host.Stop()
		}
	}
	o.owner.Patch(lab.Termination)
	o.finishes(disable(o.host), deleteService(o.host), deleteProvider(""))
	if slices.Contains(o.Gateway.Changes(), deleteProvider(o.host.NodeID)) {
		t.Error("the provider should have had a new UUID")
	}
}

func TestAProviderThatWasDeletedFirstIsRestored(t *testing.T) {
	for name, taken := range map[string]bool{"its name is free": false, "a leftover has its name": true} {
		t.Run(name, func(t *testing.T) {
			o := newOrdeal(t)
			o.owner.Patch(lab.Termination)
			o.until(apiv1.Waiting, "Drained")
			o.sexton.Stop()
			o.host.Stop()
			o.Do(cloudlab.Placement, http.MethodDelete, "/resource_providers/"+o.host.NodeID, "", nil)
			changes := []string{disable(o.host), "POST /placement/resource_providers", deleteService(o.host)}
			if taken {
				changes = append(changes, deleteProvider(o.AddProvider(o.host.Node, "")))
			}
			o.sexton.Start()
			o.finishes(changes...)
		})
	}
}

func TestAHostThatWasInstalledAgainIsLeftAlone(t *testing.T) {
	o := newOrdeal(t)
	var successor *cloudlab.Host
	o.onChange = func(change string) {
		if change == deleteService(o.host) {
			successor = o.AddHost(o.host.Name)
		}
	}
	o.owner.Patch(lab.Termination)
	o.powerOffWhenDrained()
	held := o.until(apiv1.Held, "Reinstalled")
	expectBlocker(t, held, "ComputeService", successor.ServiceID)
	successor.Kept("enabled", 0)
}
