package safety

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestRule19AnOwnerThatHangsAfterItsTaskIsListedAsStuck(t *testing.T) {
	h := cluster.Use(t)
	h.RunRegistration()
	s := h.Run("rules: [{preset: ocm, stuckAfter: 1s}]")
	owner, ordinary := h.Managed(lab.Finalizers(lab.RegistrationFinalizer)), h.Managed(lab.Finalizers(lab.RegistrationFinalizer))
	kept := h.Create(lab.Work, owner.Name+"/audit", protect)
	h.Create(lab.Work, ordinary.Name+"/shop")
	owner.Delete()
	ordinary.Delete()

	done := s.WaitTask(owner, apiv1.Done, "")
	expectTask(t, done, apiv1.Done, "NoResource", lab.RegistrationFinalizer, "ManifestWork")
	stuck := s.WaitTaskThat(owner, "is stuck", func(t *apiv1.Task) bool { return t.Stuck })
	if stuck.State != apiv1.Done || stuck.Message != done.Message {
		t.Errorf("the stuck task: %+v", stuck.TaskStatus)
	}
	s.WaitEvent(owner, events.TaskStuck)
	expectSays(t, s.CLI("why", stuck.ID), "stuck", lab.RegistrationFinalizer, kept.Name)
	ordinary.WaitGone()

	kept.Delete()
	owner.WaitGone()
	lab.Eventually(t, "nothing to be stuck", func() bool { return len(s.Tasks("state=stuck")) == 0 })
}

func TestAnotherCollectorIsNoticed(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	h.Create(lab.Work, owner.Name+"/shop", lab.Held)
	owner.Delete()
	owner.WaitCondition("Deleting", "ResourceRemaining")
	s.CLI("retry", s.WaitTask(owner, apiv1.Waiting, "").ID)
	if warning := s.WaitTask(owner, apiv1.Waiting, "").Warning; warning != "" {
		t.Fatalf("Sexton warns of itself: %s", warning)
	}

	owner.Patch(`status: {conditions: [{type: Deleting, status: "False", reason: ResourceRemaining,
    message: "manifestworks remain: 1", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`, "status")
	warned := s.WaitTaskThat(owner, "warns", func(t *apiv1.Task) bool { return t.Warning != "" })
	for _, command := range []string{"tasks", "why"} {
		expectSays(t, s.CLI(command, warned.ID), "ResourceCleanup")
	}
}

func TestADeleteTakesTheChildrenOfAnyType(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule(`gc: {targets: [{resource: replicationcontrollers, namespace: "${owner.name}"}]}`))
	owner := h.Create(lab.Tenant, lab.Name("tenant"))
	// Left to its default, Kubernetes would put the orphan finalizer on it, which nothing here takes off.
	controller := h.Create(lab.Kind{Version: "v1", Plural: "replicationcontrollers", Kind: "ReplicationController", Namespaced: true},
		owner.Name+"/web", "spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}")
	owner.Delete()
	expectTask(t, waitResting(s, owner), apiv1.Done, "NoResource")
	lab.Gone(controller)
}

func TestRule4ARemovedAPIServiceIsNotADeletionOfItsObjects(t *testing.T) {
	h := cluster.Use(t)
	// To Sexton, a type that has no CRD and then leaves discovery is one of an APIService.
	var removed atomic.Bool
	h.Gateway.Intercept(func(w http.ResponseWriter, r lab.Request, forward func()) {
		switch {
		case strings.HasSuffix(r.Path, "/customresourcedefinitions/tenants.example.com"):
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound", "details": {"name": "tenants.example.com"}}`)
		case removed.Load() && strings.HasPrefix(r.Path, "/apis/example.com"):
			http.Error(w, "404 page not found", http.StatusNotFound)
		default:
			forward()
		}
	})
	s := h.Run(tenantRule("budget: none, " + ownConfigMaps))
	owner, data := newTenant(h)
	s.WaitInventory(h, lab.Tenant)
	expectOutOfReach := func() {
		t.Helper()
		lab.Eventually(t, "the type to be out of reach", func() bool {
			_, problems := s.Fetch("/readyz")
			if strings.Contains(s.Log(), "waiting for a type to be installed") {
				t.Fatalf("the type was taken for removed")
			}
			return strings.Contains(problems, "no longer serves tenants.example.com")
		})
	}
	removed.Store(true)
	h.Gateway.Cut()
	expectOutOfReach()
	s.Kill()
	s.Launch()
	expectOutOfReach()

	removed.Store(false)
	s.WaitReady()
	lab.Untouched(owner, data)
	if tasks := s.Tasks("name=" + owner.Name); len(tasks) > 0 {
		t.Errorf("the owner has a task: %+v", tasks[0].TaskStatus)
	}
}

func TestUninstallingOCMDoesNotHang(t *testing.T) {
	h := lab.NewCluster(t, lab.OCM...).Use(t)
	h.Run(ocm)
	owner := h.Managed()
	for _, crd := range []lab.Object{h.Object(lab.CRD, lab.AddOn.String()), h.Object(lab.CRD, lab.Work.String())} {
		crd.Delete()
		crd.WaitGone()
	}
	owner.Delete()
	owner.WaitGone()
}
