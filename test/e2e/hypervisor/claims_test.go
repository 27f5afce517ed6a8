package hypervisor

import (
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

func TestAHostOfAnotherHubIsLeftAlone(t *testing.T) {
	staging, production := cluster.Use(t), lab.NewCluster(t, lab.Hypervisor).Use(t)
	s := &site{t: t, hub: staging, cloud: cloudlab.StandIn(t)}
	s.Sexton = lab.NewSexton(t, fmt.Sprintf("hubs: [{name: staging, kubeconfig: %s}, {name: production, kubeconfig: %s}]\n%s",
		staging.Gateway.Kubeconfig, production.Gateway.Kubeconfig, s.config()), "run")
	for name, h := range map[string]*lab.Hub{"staging": staging, "production": production} {
		h.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", name)...)
	}
	s.Start()

	host, owner := s.stopped()
	owner.Patch("status: {serviceId: "+cloudlab.NewID()+"}", "status")
	owner.Patch(lab.Termination)
	expectText(t, s.WaitTask(owner, apiv1.Held, "OtherService").Message, host.Service().ID)

	// Without an id in its status, the other hub's living owner is all that tells.
	host, owner = s.stopped()
	production.Create(lab.Hypervisor, host.Name)
	owner.Patch(lab.Termination)
	expectText(t, s.WaitTask(owner, apiv1.Held, "Claimed").Message, "on hub production")
	s.expectNoChanges()

	owner.Patch("status: {serviceId: "+host.Service().ID+"}", "status")
	s.WaitTask(owner, apiv1.Done, "Offboarded")
	host.Gone()
}

func TestNoServiceIsNotOffboardedWhileAnAgentMayStart(t *testing.T) {
	s := newSite(t)
	owner := s.hypervisor(lab.Name("node"), lab.Termination)
	s.WaitTask(owner, apiv1.Waiting, "AgentsRemaining")
	owner.WaitCondition("Offboarded", "Offboarding")
	owner.EvictAgents()
	s.WaitTask(owner, apiv1.Done, "Offboarded")
}

func TestUninstallTakesTheFinalizerThatNobodyElseWould(t *testing.T) {
	s := newSite(t)
	_, owner := s.running()
	s.hub.Grant(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"create", "patch"}})
	s.CLI("uninstall", "--config", s.ConfigFile, "--yes")
	if left := owner.Get().GetFinalizers(); len(left) > 0 {
		t.Errorf("it leaves %v", left)
	}
}
