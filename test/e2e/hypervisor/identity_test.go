package hypervisor

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

func TestTheHostCanComeFromATemplate(t *testing.T) {
	s := newSite(t, `host: "${owner.labels['example.com/host']}"`)
	host, namesake := s.cloud.AddHost("compute-7"), s.cloud.AddHost("labelled")
	host.Stop()
	namesake.Stop()
	s.WaitTask(s.hypervisor("labelled", lab.Label("example.com/host", host.Name), lab.Termination), apiv1.Done, "Offboarded")
	host.Gone()
	expectText(t, s.WaitTask(s.hypervisor("unlabelled", lab.Termination), apiv1.Dead, "").Message, "yields nothing")
	namesake.Kept("enabled", 0)
}

func TestAHostThatNovaDoesNotList(t *testing.T) {
	s := newSite(t)
	t.Run("is done if nothing of it is there", func(*testing.T) {
		s.cloud.AddHost("absent0").Stop()
		s.WaitTask(s.hypervisor("absent", lab.Termination).EvictAgents(), apiv1.Done, "Offboarded")
		s.expectNoChanges()
	})
	t.Run("is held if Nova has a longer name", func(t *testing.T) {
		s.cloud.AddHostAs("short.example.com", "short").Stop()
		expectText(t, s.WaitTask(s.hypervisor("short", lab.Termination), apiv1.Held, "HostUnclear").Message, "short.example.com", "decommission.host")
		s.expectNoChanges()
	})
	t.Run("leaves the provider of another host that has its name", func(*testing.T) {
		s.cloud.AddHostAs("renamed", "taken").Stop()
		s.WaitTask(s.hypervisor("taken", lab.Termination).EvictAgents(), apiv1.Done, "Offboarded")
		s.expectNoChanges()
	})
	t.Run("has its provider found by the owner's status, and never by a guess", func(t *testing.T) {
		provider, owner := s.cloud.AddProvider("stray.example.com", ""), s.hypervisor("stray", lab.Termination).EvictAgents()
		expectText(t, s.WaitTask(owner, apiv1.Held, "HostUnclear").Message, provider)
		s.expectNoChanges()
		owner.Patch(fmt.Sprintf("status: {hypervisorId: %s}", provider), "status")
		s.WaitTask(owner, apiv1.Done, "Offboarded")
		expectText(t, fmt.Sprint(s.cloud.Gateway.Changes()), "DELETE /placement/resource_providers/"+provider)
	})
	t.Run("has its provider found by name", func(t *testing.T) {
		provider := s.cloud.AddProvider("named", "")
		s.WaitTask(s.hypervisor("named", lab.Termination).EvictAgents(), apiv1.Done, "Offboarded")
		expectText(t, fmt.Sprint(s.cloud.Gateway.Changes()), "DELETE /placement/resource_providers/"+provider)
	})
}

func TestAHostInstalledAfterTheDecommissionSurvivesTheOwnersDeletion(t *testing.T) {
	s := newSite(t, "waitForAgent: false")
	host, owner := s.stopped()
	owner.Patch(lab.Termination)
	s.WaitTask(owner, apiv1.Done, "Offboarded")
	successor := s.cloud.AddHost(host.Name)
	owner.Delete()
	s.WaitTask(owner, apiv1.Skipped, "Reinstalled")
	lab.Gone(owner)
	successor.Kept("enabled", 0)
}

func TestAHostInstalledAfterTheDecommissionSurvivesTheLossOfItsTask(t *testing.T) {
	s := newSite(t)
	host, owner := s.stopped()
	owner.Patch(lab.Termination)
	s.WaitTask(owner, apiv1.Done, "Offboarded")
	successor := s.cloud.AddHost(host.Name)
	for range 2 {
		s.Stop()
		s.DataDir = filepath.Join(t.TempDir(), "data")
		s.Start()
		s.WaitTask(owner, apiv1.Skipped, "Reinstalled")
		owner.WaitCondition("Offboarded", "Reinstalled")
		successor.Kept("enabled", 0)
	}
}

func TestANewServiceIsRemovedOnlyOnANewRequest(t *testing.T) {
	s := newSite(t)
	host, owner := s.stopped()
	var successor *cloudlab.Host
	installed := make(chan struct{})
	s.after(http.MethodDelete, "/os-services/", func() {
		successor = s.cloud.AddHost(host.Name)
		close(installed)
	})
	owner.Patch(lab.Termination)
	s.WaitTask(owner, apiv1.Held, "Reinstalled")
	<-installed
	successor.Stop()
	successor.Kept("enabled", 0)

	withdraw(owner)
	s.WaitTask(owner, apiv1.Skipped, "NotTriggered")
	owner.Patch(lab.Termination)
	s.WaitTask(owner, apiv1.Done, "Offboarded")
	successor.Gone()
}

func TestAProviderThatCameBackIsRemovedBeforeTheOwnerGoes(t *testing.T) {
	s := newSite(t)
	host, owner := s.stopped()
	owner.Patch(lab.Termination)
	s.WaitTask(owner, apiv1.Done, "Offboarded")
	s.cloud.AddProvider(host.Node, "")
	owner.Delete()
	owner.WaitGone()
	host.Gone()
}

func TestAGoneOwnersTaskTouchesOnlyWhatItSavedByID(t *testing.T) {
	s := newSite(t, "onAnyDelete: true")
	saved, savedOwner := s.drained()
	enabled, enabledOwner := s.drained()
	unseen, unseenOwner := s.stopped()
	s.Stop()
	for _, owner := range []lab.Object{savedOwner, enabledOwner, unseenOwner} {
		owner.Remove()
	}
	saved.Stop()
	enabled.Stop()
	enabled.Update(`{"status": "enabled"}`)
	s.after(http.MethodDelete, "/os-services/", func() { s.cloud.AddProvider(saved.Node, "") })
	s.Start()

	s.WaitTask(unseenOwner, apiv1.Skipped, "OwnerGone")
	unseen.Kept("enabled", 0)
	s.WaitTask(enabledOwner, apiv1.Held, "Enabled")
	enabled.Kept("enabled", 0)
	held := s.WaitTask(savedOwner, apiv1.Held, "NotSaved")
	s.cloud.Do(cloudlab.Placement, http.MethodDelete, "/resource_providers/"+held.Blockers[0].UID, "", nil)
	s.WaitTask(savedOwner, apiv1.Done, "Offboarded")
	saved.Gone()
}

func TestAHostIsNotGoneBecauseTheRulePointsElsewhere(t *testing.T) {
	s := newSite(t)
	_, owner := s.drained()
	s.Stop()
	s.cloud = cloudlab.StandIn(t)
	s.Configure(s.config("region: RegionOne"))
	s.Start()
	s.WaitTask(owner, apiv1.Held, "CloudChanged")
}
