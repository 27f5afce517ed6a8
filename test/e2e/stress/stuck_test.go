package stress

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestAFailingTaskGetsStuckAndAPauseKeepsItsClock(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
retry: {initial: 50ms, max: 200ms}
rules:
  - name: failing
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/failing
    stuckAfter: 1s
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`)
	owner := h.Create(lab.Tenant, lab.Name("failing"))
	h.Create(lab.ConfigMap, owner.Name+"/refused")
	h.Gateway.Fail(http.StatusForbidden, lab.Match(http.MethodDelete, "/refused"))
	owner.WaitFinalizer("sexton.dev/failing")
	owner.Delete()
	stuck := s.WaitTaskThat(owner, "is stuck", func(t *apiv1.Task) bool { return t.Stuck })
	if told := s.WaitEvent(owner, events.TaskStuck).Data.Task; stuck.State != apiv1.Retrying || told.State != "retrying" {
		t.Fatalf("the task is %s, and the log says %s", stuck.State, told.State)
	}

	s.CLI("pause")
	s.WaitTask(owner, apiv1.Held, policy.Paused)
	s.CLI("resume")
	if after := s.WaitTask(owner, apiv1.Retrying, ""); !after.Stuck || !after.WaitingSince.Equal(stuck.WaitingSince) {
		t.Errorf("after the pause: %+v", after.TaskStatus)
	}

	h.Gateway.Intercept(nil)
	if done := s.WaitTask(owner, apiv1.Done, ""); done.Stuck {
		t.Errorf("it is done, and still stuck: %+v", done.TaskStatus)
	}
}

// The other rule's finalizer is not Sexton's to take, and that rule's task has ended too.
func TestAnOwnerThatHangsOnAnotherRulesFinalizerIsStuck(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: ours
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/ours
    stuckAfter: 1s
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
  - name: other
    watch: {resources: [tenants.example.com], selector: other=yes}
    finalizer: example.com/adopted
    gc: {targets: [{resource: secrets, namespace: "${owner.name}"}]}
`)
	owner := h.Create(lab.Tenant, lab.Name("hanging"), lab.Finalizers("example.com/adopted"))
	owner.WaitFinalizer("sexton.dev/ours")
	owner.Delete()
	stuck := s.WaitTaskThat(owner, "is stuck", func(t *apiv1.Task) bool { return t.Stuck })
	if stuck.Rule != "ours" || stuck.State != apiv1.Done || !strings.Contains(stuck.Message, "example.com/adopted") {
		t.Errorf("the task of rule %s: %+v", stuck.Rule, stuck.TaskStatus)
	}
}
