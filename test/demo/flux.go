package main

import (
	"strings"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func init() {
	register(scene{order: 20, name: "flux", title: "A deleted cluster's stuck Flux releases are let go", kinds: lab.CAPIFlux, play: playFlux})
}

func playFlux(s *stage) {
	h := s.hub
	s.say("The cluster shop has a HelmRelease, and Flux is down. A second release only has its label, and installs locally.")
	cluster := h.Create(lab.CAPICluster, "org-acme/shop")
	release, chart := h.CreateFluxRelease(cluster, "cilium", "flux-system")
	local := h.Create(lab.HelmRelease, "org-acme/iam-roles", lab.FluxHeld, lab.Label("giantswarm.io/cluster", cluster.Name))

	s.say("sexton run, with the capi-flux preset and its waits cut to grace: 500ms, forceAfter: 1s")
	sexton := h.Run("rules: [{preset: capi-flux, flux: {grace: 500ms, forceAfter: 1s}}]")

	s.say("kubectl -n org-acme delete helmrelease/cilium cluster/shop")
	stop := s.follow(sexton, "cluster/shop", "-n", cluster.Namespace)
	release.Delete()
	cluster.Delete()
	done := sexton.WaitTask(cluster, apiv1.Done, "Released")
	stop()

	lab.Gone(release, chart)
	lab.Untouched(local)
	s.say("The release was suspended, then forced, and its chart in flux-system is gone too. The local release is untouched.")
	if !strings.Contains(s.command(sexton, "tasks", done.ID), local.Name) {
		s.Errorf("the task does not report %s", local)
	}
}
