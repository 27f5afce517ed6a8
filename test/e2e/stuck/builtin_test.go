package stuck

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestAClaimWaitsForItsPod(t *testing.T) {
	h, u := use(t)
	scratch, data := h.Create(lab.Claim, "batch/scratch"), h.Create(lab.Claim, "batch/data")
	h.Create(pod, "batch/report-x7k2p", podOn("lost-node", "scratch")).Patch("status: {phase: Succeeded}", "status")
	h.Create(pod, "batch/postgres-0", podOn("lost-node", "data")).Patch("status: {phase: Running}", "status")
	scratch.Delete()
	data.Delete()

	answer := u.run("sexton why pvc/scratch -n batch")
	lab.Says(t, answer, "pvc-protection: Kubernetes' own", "Pod batch/report-x7k2p", "has finished")
	omits(t, answer, "postgres-0", "release", "patch")
	u.obey(answer)
	scratch.WaitGone()

	answer = u.run("sexton why pvc/data -n batch")
	lab.Says(t, answer, "Pod batch/postgres-0", "only if it may be stopped")
	omits(t, answer, "release", "patch", "--force")
	u.obey(answer)
	answer = u.run("sexton why pvc/data -n batch")
	lab.Says(t, answer, "Pod batch/postgres-0 has been terminating", "its Node lost-node is gone", "--force")
	u.obey(answer)
	data.WaitGone()
}

func TestAVolumeIsFollowedThroughItsClaimToAGracePeriod(t *testing.T) {
	h, u := use(t)
	h.Create(lab.Node, "worker").Patch("status: {conditions: [{type: Ready, status: 'True'}]}", "status")
	disk := h.Create(volume, "disk", "spec: {storageClassName: disks}")
	bound := h.Create(lab.Claim, "store/db", "spec: {storageClassName: disks, volumeName: disk}")
	waitBound(bound)
	database := h.Create(pod, "store/db-0", podOn("worker", "db"), "spec: {terminationGracePeriodSeconds: 3600}")
	disk.Delete()

	answer := u.run("sexton why pv/disk")
	lab.Says(t, answer, "pv-protection", "PersistentVolumeClaim store/db is not being deleted", "keeps working")
	u.obey(answer)
	database.Delete()
	answer = u.run("sexton why pv/disk")
	lab.Says(t, answer, "PersistentVolumeClaim store/db has been", "Pod store/db-0", "grace period of 1h ends in")
	omits(t, answer, "$ ")
}

func TestACRDIsFreedThroughItsInstances(t *testing.T) {
	h, u := use(t)
	instance := h.Create(widget, "widgets/left-over", lab.Finalizers("finalizers.fluxcd.io"))
	crd := h.Object(lab.CRD, widget.String())
	crd.Delete()
	instance.WaitTerminating()

	answer := u.run("sexton why crd/" + widget.String())
	lab.Says(t, answer, "the CRD's instances", "Widget widgets/left-over", "$ sexton release "+widget.String()+"/left-over -n widgets")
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
	lab.Says(t, answer, "foregroundDeletion: Kubernetes' own", "Secret family/child", "$ sexton release secrets/child")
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
	lab.Says(t, answer, "its Namespace is gone", "$ kubectl create namespace forced", "$ sexton release")
	u.obey(answer)
	stranded.WaitGone()
}

func TestAVolumeInUseKeepsItsDriversFinalizers(t *testing.T) {
	h, u := use(t)
	const attacher = "external-attacher/disks-example-com"
	disk := h.Create(volume, "attached", "spec: {storageClassName: attached}", lab.Finalizers(attacher))
	bound := h.Create(lab.Claim, "ledger/db", "spec: {storageClassName: attached, volumeName: attached}")
	waitBound(bound)
	h.Create(pod, "ledger/db-0", podOn("worker", "db"))
	disk.Delete()

	answer := u.run("sexton why pv/attached")
	lab.Says(t, answer, attacher, "no longer in use", "delete the claim", "Pod ledger/db-0")
	omits(t, answer, "sexton release")
	_, err := u.try("sexton release pv/attached --direct --finalizer " + attacher)
	lab.Says(t, fmt.Sprint(err), "still used by PersistentVolumeClaim ledger/db")

	bound.Patch(lab.Label(policy.ProtectLabel, "true"))
	answer = u.run("sexton why pv/attached")
	lab.Says(t, answer, "ledger/db, which uses it and is protected", "ask whoever put the label")
	omits(t, answer, "$ ")
}

func TestARingOfOwnersIsBroken(t *testing.T) {
	h, u := use(t)
	a, b := h.Create(lab.ConfigMap, "ring/a"), h.Create(lab.ConfigMap, "ring/b")
	// The collector breaks a ring that it sees in time, so this one closes while both wait for another child.
	var children []lab.Object
	for _, owner := range []lab.Object{a, b} {
		child := h.Create(lab.ConfigMap, "ring/of-"+owner.Name, ownedBy(owner), lab.Held)
		u.run("kubectl delete configmap/" + owner.Name + " -n ring --cascade=foreground --wait=false")
		child.WaitTerminating()
		children = append(children, child)
	}
	a.Patch(ownedBy(b))
	b.Patch(ownedBy(a))
	for _, child := range children {
		child.Patch("metadata: {finalizers: null}")
	}

	answer := u.run("sexton why cm/a -n ring")
	lab.Says(t, answer, "ConfigMap ring/b waits for ConfigMap ring/a, which waits for it in turn", "form a ring")
	u.obey(answer)
	a.WaitGone()
	b.WaitGone()
}

func waitBound(claim lab.Object) {
	claim.WaitFor("is bound", func(o *unstructured.Unstructured) bool {
		phase, _, _ := unstructured.NestedString(o.Object, "status", "phase")
		return phase == "Bound"
	})
}

func TestSamplesAreNotPassedOffAsACount(t *testing.T) {
	h, u := use(t)
	for i := range 7 {
		h.Create(pod, fmt.Sprintf("outage/web-%d", i), podOn("burnt-node", "none")).Delete()
	}
	h.Object(lab.Namespace, "outage").Delete()
	lab.Says(t, u.run("sexton why ns/outage"), "7 Pod objects", "at least 3 objects wait for Node burnt-node, which is gone")
}
