// Package production tests Sexton on an outside bus of real nats-server processes,
// with credentials and TLS.
package production

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, append(lab.OCM, lab.Tenant)...) }

// The rule for tenants has no finalizer, so only the bus remembers one that is gone.
const rules = `
rules:
  - {preset: ocm, budget: none}
  - name: tenants
    watch: {resources: [tenants.example.com]}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`

// prepare returns a process for each command, on a hub "eu" that has their roles.
func prepare(t *testing.T, h *lab.Hub, bus string, commands ...string) (parts []*lab.Sexton) {
	config := bus + rules + fmt.Sprintf("hubs: [{name: eu, kubeconfig: %s}]\n", h.Gateway.Kubeconfig)
	for _, command := range commands {
		parts = append(parts, lab.NewSexton(t, config, strings.Fields(command)...))
	}
	h.Grant(lab.Roles(t, "--config", parts[0].ConfigFile)...)
	return parts
}

func each(parts []*lab.Sexton, steps ...func(*lab.Sexton)) {
	for _, step := range steps {
		for _, part := range parts {
			step(part)
		}
	}
}

func waitNotReady(t *testing.T, s *lab.Sexton, reason string) {
	t.Helper()
	lab.Eventually(t, "/readyz to say "+reason, func() bool {
		_, body := s.Fetch("/readyz")
		return strings.Contains(body, reason)
	})
}

// blocked deletes a cluster whose cleanup waits for the returned work.
func blocked(h *lab.Hub) (owner, work lab.Object) {
	owner = h.Create(lab.ManagedCluster, lab.Name("cluster"))
	work = h.Create(lab.Work, owner.Name+"/work", lab.Held)
	owner.WaitFinalizer(lab.OCMFinalizer)
	owner.Delete()
	work.WaitTerminating()
	return owner, work
}

func TestTwoReplicasOfEachPartOnTheOldestCluster(t *testing.T) {
	h, bus := cluster.Use(t), lab.NewNATSCluster(t, lab.OldestNATS, 3)
	parts := prepare(t, h, bus.Config(bus.Credentials), "worker gc", "api", "watcher", "watcher", "api", "worker gc")
	early, late, api := parts[:3], parts[3:], parts[1]
	each(early, (*lab.Sexton).Launch, func(s *lab.Sexton) { waitNotReady(t, s, "the bus is unavailable") })
	// One that has never had a bus stops cleanly too.
	early[0].Stop()
	early[0].Launch()
	bus.Start()
	each(late, (*lab.Sexton).Launch)
	each(parts, (*lab.Sexton).WaitReady)

	var owners, works []lab.Object
	for range 8 {
		owner, work := blocked(h)
		owners, works = append(owners, owner), append(works, work)
	}
	// Work goes on without one replica of each part, and then without one node.
	each(late, (*lab.Sexton).Stop)
	works[0].Release()
	owners[0].WaitGone()
	each(late, (*lab.Sexton).Start)
	js := bus.Connect(bus.Credentials)
	lab.Eventually(t, "three copies of each stream", func() bool { return bus.Replicated(js) })
	bus.Nodes[0].Kill()
	for _, work := range works[1:] {
		work.Release()
	}
	for _, owner := range owners {
		owner.WaitGone()
	}
	bus.Nodes[0].Start()
	lab.Eventually(t, "the node to catch up", func() bool { return bus.Replicated(js) })
	each(parts, (*lab.Sexton).WaitReady)

	for _, owner := range owners {
		api.WaitEvent(owner, events.ObjectDeleted)
		api.WaitTask(owner, apiv1.Done, "")
		parts[4].WaitTask(owner, apiv1.Done, "")
	}
	each(slices.Concat(parts[:1], parts[2:]), (*lab.Sexton).Stop)
	for _, kind := range []events.Type{events.ObjectDeleting, events.ObjectDeleted} {
		if logged := api.Events("type=" + kind.Short()); len(logged) != len(owners) {
			t.Errorf("two watchers logged %s %d times for %d owners", kind.Short(), len(logged), len(owners))
		}
	}
	api.Stop()
}
