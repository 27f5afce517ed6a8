package main

import (
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

func init() {
	register(scene{
		order: 30, name: "hypervisor", title: "A hypervisor in termination leaves OpenStack",
		kinds: []lab.Kind{lab.Hypervisor}, play: playHypervisor,
	})
}

func playHypervisor(s *stage) {
	s.say("A stand-in for OpenStack has node1 and node10 in one aggregate. A server runs on node1.")
	cloud := cloudlab.StandIn(s)
	host, neighbour := cloud.AddHost("node1"), cloud.AddHost("node10")
	cloud.Join("zone-a", host, neighbour)
	server := host.Boot("database")
	owner := s.hub.Create(lab.Hypervisor, host.Name)

	s.say("sexton run, with the hypervisor preset")
	sexton := s.hub.Run("rules: [{preset: hypervisor, " + cloud.Gateway.Section() + "}]")
	owner.WaitFinalizer(lab.HypervisorFinalizer)

	s.say("node1 gets spec.maintenance: termination, and is deleted. Its service is disabled, and the server holds the rest.")
	owner.Patch(lab.Termination)
	owner.Delete()
	sexton.WaitTask(owner, apiv1.Waiting, "ServersRemaining")
	host.Kept("disabled", 1)
	s.command(sexton, "tasks")

	s.say("The server is deleted. The reason Drained says that the host may be powered off.")
	server.Delete()
	sexton.WaitTask(owner, apiv1.Waiting, "Drained")
	s.command(sexton, "tasks")

	s.say("The host is powered off.")
	host.Stop()
	sexton.WaitTask(owner, apiv1.Done, "Offboarded")
	s.command(sexton, "events", "hypervisor/node1")

	host.Gone()
	lab.Gone(owner)
	neighbour.Kept("enabled", 1)
	s.say("node1 is gone from Nova, from Placement and from the hub. node10 is untouched.")
}
