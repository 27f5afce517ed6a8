package main

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func init() {
	register(scene{order: 15, name: "undo", title: "The wrong cluster was deleted, and comes back", kinds: lab.OCM, play: playUndo})
}

func playUndo(s *stage) {
	h := s.hub
	s.say("sexton run --preset ocm, on a hub with the cluster live-1. Someone meant to delete test-1.")
	sexton := h.Run("", "--preset", "ocm")
	cluster := h.Create(lab.ManagedCluster, "live-1")
	objects := []lab.Object{
		h.Create(lab.AddOn, "live-1/policy"),
		h.Create(lab.Work, "live-1/shop", lab.Label("release", "42")),
		h.Create(lab.Work, "live-1/network", lab.Priority("100")),
	}
	cluster.WaitFinalizer(lab.OCMFinalizer)

	s.say("kubectl delete managedcluster live-1")
	cluster.Delete()
	done := sexton.WaitTaskThat(cluster, "is done, with its owner gone", func(t *apiv1.Task) bool { return t.State == apiv1.Done && t.Gone != nil })
	lab.Gone(objects...)
	s.command(sexton, "tasks", done.ID)

	s.say("Sexton may create nothing. The operator puts it all back, with their own kubeconfig.")
	sexton.Env = append(sexton.Env, "KUBECONFIG="+h.AdminKubeconfig())
	s.command(sexton, "undo", "managedcluster/live-1", "--reason", "typo", "--yes")
	for _, object := range objects {
		object.Again()
	}
	objects[1].WaitFor("to be as it was", func(u *unstructured.Unstructured) bool { return u.GetLabels()["release"] == "42" })
	cluster.Again().WaitFinalizer(lab.OCMFinalizer)
	s.say("live-1 is back, and Sexton holds it again for its next deletion.")
}
