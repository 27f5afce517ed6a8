package recipes

import (
	"fmt"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var volume = lab.Kind{
	Version: "v1", Plural: "persistentvolumes", Kind: "PersistentVolume",
	Base: "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, local: {path: /data}}",
}

const hostnameLabel = "kubernetes.io/hostname"

func term(key, operator, values string) string {
	return fmt.Sprintf("{matchExpressions: [{key: %s, operator: %s, values: [%s]}]}", key, operator, values)
}

func affinity(terms string) string {
	return "spec: {nodeAffinity: {required: {nodeSelectorTerms: [" + terms + "]}}}"
}

func on(hostnames string) string { return affinity(term(hostnameLabel, "In", hostnames)) }

func selected(node string) string { return lab.Annotation("volume.kubernetes.io/selected-node", node) }

// unprotect does the work of Kubernetes' controllers for claims and volumes that nothing uses.
func unprotect(objects ...lab.Object) {
	for _, object := range objects {
		object.WaitTerminating()
		object.Release()
	}
}

func testLocalVolumes(t *testing.T, h *lab.Hub, r recipe) {
	const bound = "spec: {storageClassName: local-path, volumeName: some-volume}"
	plain := h.Create(lab.Node, "node-1")
	labelled := h.Create(lab.Node, "node-3.example.com", lab.Label(hostnameLabel, "node-3"))
	rebooted, renamed := h.Create(lab.Node, "node-4"), h.Create(lab.Node, "node-5")
	h.Create(lab.Node, "node-2")

	oldClaim, oldVolume := h.Create(lab.Claim, "es/data-0", selected("node-0")), h.Create(volume, "pv-0", on("node-0"))
	claims := []lab.Object{
		h.Create(lab.Claim, "es/data-1", selected("node-1")),
		h.Create(lab.Claim, "es/data-3", selected(labelled.Name), bound),
	}
	volumes := []lab.Object{
		h.Create(volume, "pv-1", on("node-1")),
		h.Create(volume, "pv-3", on("node-3"), `spec: {local: null, hostPath: {path: /data}, storageClassName: local-path,
  persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: es, name: data-3}}`),
	}
	kept := []lab.Object{
		h.Create(lab.Claim, "es/data-2", selected("node-2")), h.Create(volume, "pv-2", on("node-2")),
		h.Create(lab.Claim, "es/data-4", selected("node-4"), bound), h.Create(volume, "pv-4", on("node-4")),
		h.Create(lab.Claim, "es/data-5", selected("node-5"), bound), h.Create(volume, "pv-5", on("node-5")),
		h.Create(lab.Claim, "es/network", selected("node-1"), "spec: {storageClassName: ssd, volumeName: network}"),
		h.Create(lab.Claim, "es/being-provisioned", selected("node-1"), "spec: {storageClassName: ssd}"),
		h.Create(lab.Claim, "es/bound-without-class", selected("node-1"), "spec: {volumeName: network}"),
		h.Create(lab.Claim, "es/unannotated", bound),
		h.Create(volume, "network", on("node-1"), "spec: {local: null, csi: {driver: disks.example.com, volumeHandle: a}}"),
		h.Create(volume, "other-class", on("node-1"), "spec: {storageClassName: san}"),
		h.Create(volume, "retained", on("node-1"), "spec: {claimRef: {namespace: es, name: archive}}"),
		h.Create(volume, "two-nodes", on("node-1, node-2")),
		h.Create(volume, "node-or-zone", affinity(term(hostnameLabel, "In", "node-1")+","+term("zone", "In", "a"))),
		h.Create(volume, "any-other-node", affinity(term(hostnameLabel, "NotIn", "node-1"))),
		h.Create(volume, "other-label", affinity(term("rack", "In", "node-1"))),
		h.Create(volume, "anywhere", "spec: {local: null, hostPath: {path: /shared}}"),
	}
	s := r.run(h)

	nodes := []lab.Object{plain, labelled, rebooted, renamed}
	deleteAll(nodes...)
	for _, node := range nodes {
		s.WaitTask(node, apiv1.Waiting, "Delayed")
	}
	lab.Untouched(claims...)
	h.Create(lab.Node, rebooted.Name)
	h.Create(lab.Node, "node-5.example.com", lab.Label(hostnameLabel, renamed.Name))
	// Shortening the delay only here leaves the Nodes time to return on a slow machine.
	s.Reload(string(r.with(t, "delay", "1s")))

	for _, object := range claims {
		object.WaitTerminating()
	}
	lab.Untouched(volumes...)
	unprotect(claims...)
	unprotect(volumes...)
	for _, node := range []lab.Object{plain, labelled, renamed} {
		s.WaitTask(node, apiv1.Done, "")
	}
	s.WaitTask(rebooted, apiv1.Skipped, "Superseded")
	lab.Untouched(append(kept, oldClaim, oldVolume)...)

	orphans := scanOrphans(t, s)
	lab.Says(t, orphans, "node-0", oldClaim.String())
	lab.Says(t, orphans, "node-0", oldVolume.String())
	omits(t, orphans, kept...)

	_, err := lab.Run(adminEnv(t, s), "scan", "--config", s.ConfigFile, "--apply", "--name", "node-0")
	lab.Check(t, err)
	s.CLI("approve", "--all", "--yes")
	unprotect(oldClaim, oldVolume)
	lab.Untouched(kept...)
}
