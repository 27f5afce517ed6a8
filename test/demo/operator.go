package main

import (
	"fmt"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func init() {
	register(scene{order: 80, name: "operator", title: "The operator sees ahead, stops it, and asks why", kinds: lab.OCM, play: playOperator})
}

func playOperator(s *stage) {
	h := s.hub
	s.say("A hub with three clusters, and a work whose cluster went long ago. The agent of shop-1 is dead.")
	var clusters, works []lab.Object
	for i, parts := range [][]string{{lab.Held}, nil, nil} {
		name := fmt.Sprint("shop-", i+1)
		clusters, works = append(clusters, h.Create(lab.ManagedCluster, name)), append(works, h.Create(lab.Work, name+"/checkout", parts...))
	}
	orphan := h.Create(lab.Work, "shop-0/checkout")
	sexton := h.Prepare("rules: [{preset: ocm, budget: {tasks: 1, per: 1h}}]")
	h.Grant(lab.Roles(s, "--config", sexton.ConfigFile)...)

	s.say("Before any server runs: what is wrong today, and what would a deletion do?")
	s.command(sexton, "scan", "--preset", "ocm")
	s.command(sexton, "plan", "--preset", "ocm", "managedcluster/shop-1")

	s.say("sexton run, with a budget of one task an hour; kubectl delete managedcluster shop-1")
	sexton.Start()
	for _, cluster := range clusters {
		cluster.WaitFinalizer(lab.OCMFinalizer)
	}
	clusters[0].Delete()
	sexton.WaitTask(clusters[0], apiv1.Waiting, "")
	s.command(sexton, "why", "managedcluster/shop-1")
	s.command(sexton, "release", "managedcluster/shop-1", "--finalizer", lab.AgentFinalizer, "--yes")
	clusters[0].WaitGone()

	s.say("kubectl delete managedcluster shop-2 shop-3: the budget is spent, so the breaker opens.")
	for _, cluster := range clusters[1:] {
		cluster.Delete()
		sexton.WaitTask(cluster, apiv1.Held, policy.BreakerOpen)
	}
	lab.Untouched(append(works[1:], orphan)...)
	s.command(sexton, "status")
	s.command(sexton, "approve", "--rule", "ocm", "--yes")
	clusters[1].WaitGone()
	clusters[2].WaitGone()
	lab.Gone(works...)
	s.command(sexton, "resume")
}
