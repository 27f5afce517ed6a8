package recipes

import (
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var (
	member      = lab.Kind{Group: "cluster.karmada.io", Version: "v1alpha1", Plural: "clusters", Kind: "Cluster"}
	karmadaWork = lab.Kind{Group: "work.karmada.io", Version: "v1alpha1", Plural: "works", Kind: "Work", Namespaced: true}
)

func testKarmadaWorks(t *testing.T, h *lab.Hub, r recipe) {
	const ofCluster, ofWork = "karmada.io/cluster-controller", "karmada.io/execution-controller"
	setReady := func(cluster lab.Object, status string) {
		cluster.Patch("status: {conditions: [{type: Ready, status: '"+status+"'}]}", "status")
	}
	join := func(name, ready string) (cluster, work lab.Object) {
		cluster = h.Create(member, name, lab.Finalizers(ofCluster))
		setReady(cluster, ready)
		return cluster, h.Create(karmadaWork, "karmada-es-"+name+"/nginx", lab.Finalizers(ofWork))
	}
	lost, lostWork := join("edge", "False")
	draining, drainingWork := join("draining", "True")
	recovered, recoveredWork := join("recovered", "Unknown")
	_, offlineWork := join("edge-2", "False")
	s := r.with(t, "forceAfter", "1s").run(h)

	deleteAll(draining, recovered, lost)
	s.WaitTask(recovered, apiv1.Waiting, "LiveObjects")
	setReady(recovered, "True")
	// Karmada deletes each cluster's namespace, and Kubernetes the Works in it.
	deleteAll(drainingWork, recoveredWork, offlineWork, lostWork)
	s.WaitTask(lost, apiv1.Done, "Released")
	s.WaitTask(recovered, apiv1.Skipped, "NotMatched")
	lab.Gone(lostWork)
	stillHeld(t, []string{ofWork}, drainingWork, recoveredWork, offlineWork)
	stillHeld(t, []string{ofCluster}, lost)

	setReady(draining, "Unknown")
	setReady(recovered, "False")
	drainingWork.WaitGone()
	recoveredWork.WaitGone()
	stillHeld(t, []string{ofWork}, offlineWork)
}
