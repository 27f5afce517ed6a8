package main

import (
	"fmt"

	"github.com/sexton-hq/sexton/test/lab"
)

func init() {
	register(scene{order: 50, name: "counts", title: "Each Fleet cluster counts only its own resources", kinds: lab.Fleet, play: playCounts})
}

func playCounts(s *stage) {
	h := s.hub
	s.say("A GitRepo deploys 11 objects to each of two clusters. An older Fleet gives both clusters the total, 22.")
	east, west := h.CreateFleetCluster("fleet-default/east"), h.CreateFleetCluster("fleet-default/west")
	east.Patch(lab.Healthy(22).Status(), "status")
	west.Patch(lab.Healthy(22).Status(), "status")
	shop := h.Deploy(east, "shop", lab.Healthy(11).Status())
	h.Deploy(west, "shop", lab.Healthy(11).Status())
	show := func(wantEast lab.Counts) {
		east.WaitCounts(wantEast)
		west.WaitCounts(lab.Healthy(11))
		for _, cluster := range []lab.Object{east, west} {
			fmt.Printf("%s  %s: %s\n", cluster.Name, lab.CountsAnnotation, cluster.Get().GetAnnotations()[lab.CountsAnnotation])
		}
	}

	s.say("sexton run --preset fleet-counts")
	h.Run("", "--preset", "fleet-counts")
	show(lab.Healthy(11))

	s.say("Two objects drift on east.")
	drifted := lab.Counts{DesiredReady: 11, Ready: 9, Modified: 2}
	shop.Patch(drifted.Status(), "status")
	show(drifted)

	s.say("East's BundleDeployment is deleted.")
	shop.Delete()
	show(lab.Counts{})
	s.say("West's counts never moved.")
}
