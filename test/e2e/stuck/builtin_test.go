package stuck

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestAClaimWaitsForItsPod(t *testing.T) {
	h, u := use(t)
	scratch, data := h.Create(claim, "batch/scratch"), h.Create(claim, "batch/data")
	h.Create(pod, "batch/report-x7k2p", podOn("lost-node", "scratch")).Patch("status: {phase: Succeeded}", "status")
	h.Create(pod, "batch/postgres-0", podOn("lost-node", "data")).Patch("status: {phase: Running}", "status")
	scratch.Delete()
	data.Delete()

	answer := u.run("sexton why pvc/scratch -n batch")
	says(t, answer, "pvc-protection: Kubernetes' own", "Pod batch/report-x7k2p", "has finished")
	omits(t, answer, "postgres-0", "release", "patch")
	u.obey(answer)
	scratch.WaitGone()

	answer = u.run("sexton why pvc/data -n batch")
	says(t, answer, "Pod batch/postgres-0", "only if it may be stopped")
	omits(t, answer, "release", "patch", "--force")
	u.obey(answer)
	answer = u.run("sexton why pvc/data -n batch")
	says(t, answer, "Pod batch/postgres-0 has been terminating", "its Node lost-node is gone", "--force")
	u.obey(answer)
	data.WaitGone()
}

func TestAVolumeIsFollowedThroughItsClaimToAGracePeriod(t *testing.T) {
	h, u := use(t)
	h.Create(lab.Node, "worker").Patch("status: {conditions: [{type: Ready, status: 'True'}]}", "status")
	disk := h.Create(volume, "disk", "spec: {storageClassName: disks}")
	bound := h.Create(claim, "store/db", "spec: {storageClassName: disks, volumeName: disk}")
	bound.WaitFor("is bound", func(o *unstructured.Unstructured) bool {
		phase, _, _ := unstructured.NestedString(o.Object, "status", "phase")
		return phase == "Bound"
	})
	database := h.Create(pod, "store/db-0", podOn("worker", "db"), "spec: {terminationGracePeriodSeconds: 3600}")
	disk.Delete()

	answer := u.run("sexton why pv/disk")
	says(t, answer, "pv-protection", "PersistentVolumeClaim store/db is not being deleted", "keeps working")
	u.obey(answer)
	database.Delete()
	answer = u.run("sexton why pv/disk")
	says(t, answer, "PersistentVolumeClaim store/db has been", "Pod store/db-0", "grace period of 1h0m0s ends in")
	omits(t, answer, "$ ")
}

func TestACRDIsFreedThroughItsInstances(t *testing.T) {
	h, u := use(t)
	instance := h.Create(widget, "widgets/left-over", lab.Finalizers("finalizers.fluxcd.io"))
	crd := h.Object(lab.CRD, widget.String())
	crd.Delete()
	instance.WaitTerminating()

	answer := u.run("sexton why crd/" + widget.String())
	says(t, answer, "the CRD's instances", "Widget widgets/left-over", "$ sexton release "+widget.String()+"/left-over -n widgets")
	omits(t, answer, "release customresourcedefinitions", "patch")
	u.obey(answer)
	crd.WaitGone()
}

func TestAnOwnerWaitsForItsBlockingDependents(t *testing.T) {
	h, u := use(t)
	owner := h.Create(lab.ConfigMap, "family/parent")
	child := h.Create(lab.Secret, "family/child", ownedBy(owner), lab.Held)
	h.Create(lab.Secret, "family/stranger", lab.Held).Delete()
	// The collector must know the dependent before the owner goes.
	canary := h.Create(lab.ConfigMap, "family/canary")
	follower := h.Create(lab.Secret, "family/follower", ownedBy(canary))
	canary.Delete()
	follower.WaitGone()
	u.run("kubectl delete configmap/parent -n family --cascade=foreground --wait=false")
	child.WaitTerminating()

	answer := u.run("sexton why cm/parent -n family")
	says(t, answer, "foregroundDeletion: Kubernetes' own", "Secret family/child", "$ sexton release secrets/child")
	omits(t, answer, "stranger", "--finalizer foregroundDeletion")
	u.obey(answer)
	owner.WaitGone()
}

// forceAway deletes a Namespace as many a web page advises, which strands what is in it.
func forceAway(u *user, namespace lab.Object) {
	u.run(`echo '{"kind":"Namespace","apiVersion":"v1","metadata":{"name":"` + namespace.Name + `"},"spec":{"finalizers":[]}}' |
		kubectl replace --raw /api/v1/namespaces/` + namespace.Name + `/finalize -f -`)
	namespace.WaitGone()
}

func TestAnObjectWhoseNamespaceWasForcedAway(t *testing.T) {
	h, u := use(t)
	stranded := h.Create(lab.App, "forced/shop", lab.Held)
	forceAway(u, deleteNamespace(h, "forced", finalizersRemain))

	answer := u.run("sexton why app/shop -n forced")
	says(t, answer, "its Namespace is gone", "$ kubectl create namespace forced", "$ sexton release")
	u.obey(answer)
	stranded.WaitGone()
}
