package stuck

import (
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

// This is no test of "why", but only this suite shares a garbage collector.
func TestAForegroundWaveWaitsForThePodsOfItsDeployments(t *testing.T) {
	h, _ := use(t)
	s := h.Run(`
rules:
  - name: workloads
    watch: {resources: [tenants.example.com], selector: suite=foreground}
    gc:
      targets:
        - {resource: deployments.apps, namespace: "${owner.name}", propagation: foreground}
        - {resource: configmaps, namespace: "${owner.name}"}
`)
	const template = "{containers: [{name: c, image: none}]}"
	workload := h.Create(deployment, "foreground/web", "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: "+template+"}}")
	running := h.Create(pod, "foreground/web-1", "spec: "+template, lab.Held,
		"metadata: {ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, blockOwnerDeletion: true, uid: "+workload.UID+"}]}")
	settings := h.Create(lab.ConfigMap, "foreground/settings")
	owner := h.Create(lab.Tenant, "foreground", lab.Label("suite", "foreground"))
	owner.Delete()

	running.WaitTerminating()
	lab.Says(t, s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining").Message, "foregroundDeletion")
	lab.Untouched(settings)
	running.Release()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(running, workload, settings)
}
