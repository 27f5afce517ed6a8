package main

import (
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func init() {
	register(scene{order: 10, name: "ocm", title: "A deleted cluster's resources are collected", kinds: lab.OCM, play: playOCM})
}

func playOCM(s *stage) {
	h := s.hub
	const delay = 300 * time.Millisecond
	s.say("A hub with two clusters. Each has an add-on and three works, which its agent releases after %s.", delay)
	h.RunAgent(delay, lab.AddOn, lab.Work)
	fill := func(cluster string) []lab.Object {
		return []lab.Object{
			h.Create(lab.ManagedCluster, cluster),
			h.Create(lab.AddOn, cluster+"/policy", lab.Held),
			h.Create(lab.Work, cluster+"/shop", lab.Held),
			h.Create(lab.Work, cluster+"/database", lab.Held, lab.Priority("50")),
			h.Create(lab.Work, cluster+"/network", lab.Held, lab.Priority("100")),
		}
	}
	doomed, spared := fill("prod-1"), fill("prod-2")

	s.say("sexton run --preset ocm")
	sexton := h.Run("", "--preset", "ocm")
	doomed[0].WaitFinalizer(lab.OCMFinalizer)

	s.say("kubectl delete managedcluster prod-1")
	stop := s.follow(sexton, "managedcluster/prod-1")
	doomed[0].Delete()
	sexton.WaitTaskThat(doomed[0], "is done, with its owner gone", func(t *apiv1.Task) bool { return t.State == apiv1.Done && t.Gone != nil })
	stop()

	lab.Gone(doomed...)
	lab.Untouched(spared...)
	s.say("prod-1 and all it had are gone, in order. prod-2 is untouched.")
	s.command(sexton, "tasks")
}
