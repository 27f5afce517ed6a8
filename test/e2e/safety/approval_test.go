package safety

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

const (
	narrow = `
rules:
  - name: tenants
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/tenants
    budget: {tasks: 1, per: 1h}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}", name: data}]}
`
	narrowTarget = ", name: data"
)

// caught returns a task that the breaker holds, and an object that only a wider rule takes.
func caught(h *lab.Hub, s *lab.Sexton) (held *apiv1.Task, owner, data, other lab.Object) {
	first, _ := deletedTenant(h, "sexton.dev/tenants")
	first.WaitGone()
	owner, data = deletedTenant(h, "sexton.dev/tenants")
	other = h.Create(lab.ConfigMap, owner.Name+"/other")
	return s.WaitTask(owner, apiv1.Held, policy.BreakerOpen), owner, data, other
}

func TestRule15ARuleThatChangesBehindThePromptIsNotApproved(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(narrow)
	shown, owner, data, other := caught(h, s)
	s.Reload(strings.Replace(narrow, narrowTarget, "", 1))
	s.WaitTaskThat(owner, "has the wider plan", func(t *apiv1.Task) bool { return t.PlanCount > shown.PlanCount })

	yes := apiv1.Approval{Reason: shown.Reason, Message: shown.Message, RuleDigest: shown.RuleDigest}
	_, err := apiv1.Post[apiv1.Task](t.Context(), s.API(), "/v1/tasks/"+shown.ID+"/approve", yes)
	if err == nil || !strings.Contains(err.Error(), "has changed since it was shown") {
		t.Fatalf("approving what was shown before: %v", err)
	}
	lab.Untouched(data, other)
	s.CLI("approve", shown.ID, "--yes")
	owner.WaitGone()
	lab.Gone(data, other)
}

func TestRule15AnApprovalDoesNotCoverAWiderRule(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(narrow)
	held, owner, data, other := caught(h, s)
	data.Patch(lab.Held)
	s.CLI("approve", held.ID, "--yes")
	s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")

	s.Reload(strings.Replace(narrow, narrowTarget, "", 1))
	again := s.WaitTaskThat(owner, "has run under the wider rule", func(t *apiv1.Task) bool { return t.RuleDigest != held.RuleDigest })
	lab.Untouched(other)
	if again.State != apiv1.Held || again.ApprovedBy != "" {
		t.Errorf("the task: %+v", again)
	}
}

func TestRule15LetsAnApprovedTaskGoOnWhenItsRuleIsOnlyTuned(t *testing.T) {
	h := cluster.Use(t)
	wide := strings.Replace(narrow, narrowTarget, "", 1)
	s := h.Run(wide)
	held, owner, data, _ := caught(h, s)
	data.Patch(lab.Held)
	s.CLI("approve", held.ID, "--yes")
	s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")

	s.Reload(strings.Replace(wide, "per: 1h", "per: 2h", 1) + "    stuckAfter: 1h\n")
	late := h.Create(lab.ConfigMap, owner.Name+"/late")
	data.Release()
	owner.WaitGone()
	lab.Gone(late)
}

func TestRule15AMaintenanceThatWasDoneIsNotDoneAgainWhenTheLogForgetsIt(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
bus: {retention: 1s}
rules:
  - name: reset
    watch: {resources: [tenants.example.com], maintenance: {label: state}}
    trigger: {delete: false, maintenance: [reset]}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`)
	reset := func() lab.Object {
		owner := h.Create(lab.Tenant, lab.Name("tenant"))
		old := h.Create(lab.ConfigMap, owner.Name+"/old")
		owner.Patch(lab.Label("state", "reset"))
		old.WaitGone()
		return owner
	}
	// The task of an owner that is gone does expire, and it ended after the other one.
	stays, goes := reset(), reset()
	lab.Eventually(t, "both tasks to end", func() bool { return len(s.Tasks("state=pending,waiting")) == 0 })
	goes.Delete()
	lab.Eventually(t, "the gone owner's task to expire", func() bool { return len(s.Tasks("name="+goes.Name)) == 0 })
	if len(s.Tasks("name="+stays.Name)) != 1 {
		t.Fatal("the living owner's task has expired")
	}

	newer := h.Create(lab.ConfigMap, stays.Name+"/newer")
	s.Stop()
	s.Start()
	reset()
	lab.Untouched(newer)
}
