package stress

import (
	"net/http"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const beatingAnnotation = `metadata: {annotations: {beat: "%d"}}`

// moveAway puts the cluster 30 ms away from Sexton.
func moveAway(h *lab.Hub) {
	h.Gateway.Intercept(func(_ http.ResponseWriter, _ lab.Request, forward func()) {
		time.Sleep(30 * time.Millisecond)
		forward()
	})
}

func TestHotOwnersAndDependentsAreCleanedFromAfar(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: hot
    watch: {resources: [tenants.example.com], selector: hot=yes}
    finalizer: sexton.dev/hot
    gc: {condition: Cleaned, targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`)
	moveAway(h)
	owner := h.Create(lab.Tenant, lab.Name("hot"), lab.Held)
	dependent := h.Create(lab.ConfigMap, owner.Name+"/hot")
	owner.Patch(`status: {conditions: [{type: Ready, status: "True"}]}`, "status")
	owner.Heat(beatingAnnotation)
	owner.Heat("status: {beat: %d}", "status")
	dependent.Heat(`data: {beat: "%d"}`)
	owner.Patch(lab.Label("hot", "yes"))
	owner.WaitFinalizer("sexton.dev/hot")

	owner.Delete()
	done := s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(dependent)
	after := owner.Get()
	if len(after.GetFinalizers()) != 1 || lab.Condition(after, "Cleaned").Status != "True" || lab.Condition(after, "Ready").Status != "True" {
		t.Errorf("the owner: %v", after)
	}
	for _, event := range s.Events("type=task") {
		if event.Type == events.TaskRetrying || event.Data.Task.Reason == "OwnerChanging" {
			t.Errorf("on the way to %+v, the task was %+v", done.TaskStatus, event.Data.Task)
		}
	}
}

func TestAFinalizerIsForcedOffAHotObject(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: hot
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/hot
    release:
      targets: [{resource: configmaps, namespace: "${owner.name}"}]
      finalizers: [example.com/dead]
      forceAfter: 100ms
`)
	moveAway(h)
	// "release --direct" is run by a person, who may do more than Sexton.
	h.Create(lab.ClusterRoleBinding, lab.Name("person"), "roleRef: {kind: ClusterRole, name: cluster-admin}",
		"subjects: [{kind: User, name: "+h.Gateway.User+"}]")
	owner := h.Create(lab.Tenant, lab.Name("hot"))
	byRule := h.Create(lab.ConfigMap, owner.Name+"/by-rule", lab.Finalizers("example.com/dead"))
	byHand := h.Create(lab.ConfigMap, lab.Name("elsewhere")+"/by-hand", lab.Finalizers("example.com/dead"))
	for _, object := range []lab.Object{byRule, byHand} {
		object.Heat(beatingAnnotation)
		object.Delete()
	}
	owner.WaitFinalizer("sexton.dev/hot")
	owner.Delete()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(owner, byRule)

	_, err := lab.Run([]string{"SEXTON_DATA_DIR=" + t.TempDir()}, "release", "--direct", "configmap/by-hand", "-n", byHand.Namespace,
		"--finalizer", "example.com/dead", "--yes", "--kubeconfig", h.Gateway.Kubeconfig)
	lab.Check(t, err)
	lab.Gone(byHand)
}
