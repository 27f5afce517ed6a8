package gc

import (
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func caches(delay string) string {
	return `
rules:
  - name: caches
    watch: {resources: [nodes]}
    delay: ` + delay + `
    stuckAfter: 1ms
    gc: {targets: [{resource: configmaps, namespace: caches, name: "${owner.name}"}]}
`
}

func TestADelayOutlastsARestartAndEndsInFourWays(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(caches("1h"))
	nodes, cache, until := map[string]lab.Object{}, map[string]lab.Object{}, map[string]time.Time{}
	for _, name := range []string{"rejoins", "cancelled", "scrapped", "patient"} {
		nodes[name], cache[name] = h.Create(lab.Node, name), h.Create(lab.ConfigMap, "caches/"+name)
	}
	lab.Says(t, s.CLI("plan", "node/patient", "--config", s.ConfigFile), "after a delay of 1h", "delete "+cache["patient"].String())
	s.WaitInventory(h, lab.Node)
	deleted := time.Now()
	for name, node := range nodes {
		node.Delete()
		waiting := s.WaitTask(node, apiv1.Waiting, policy.Delayed)
		until[name] = waiting.Until
		if waiting.Until.Before(deleted.Add(time.Hour)) || waiting.Stuck || waiting.PlanCount != 1 {
			t.Errorf("%s waits until %s, is stuck: %t, and plans %d changes", name, waiting.Until, waiting.Stuck, waiting.PlanCount)
		}
	}
	lab.Says(t, s.CLI("tasks", s.WaitTask(nodes["patient"], apiv1.Waiting, "").ID), "Waits until:", until["patient"].Format(time.RFC3339))
	s.Kill()
	s.Start()

	h.Create(lab.Node, "rejoins")
	s.WaitTask(nodes["rejoins"], apiv1.Skipped, policy.Superseded)
	s.CLI("skip", "--yes", "node/cancelled")
	s.WaitTask(nodes["cancelled"], apiv1.Skipped, policy.SkippedByOperator)
	if _, err := lab.Run(s.Env, "run-now", "--yes", "node/cancelled"); err == nil || !strings.Contains(err.Error(), "is not waiting for its rule's delay") {
		t.Errorf("run-now on a skipped task: %v", err)
	}
	lab.Says(t, s.CLI("run-now", "--yes", "node/scrapped"), "delete "+cache["scrapped"].String())
	s.WaitTask(nodes["scrapped"], apiv1.Done, "")
	lab.Gone(cache["scrapped"])
	s.WaitEvent(nodes["scrapped"], events.OperatorRunNow)

	// A retry only looks again.
	retried := time.Now()
	s.CLI("retry", "node/patient")
	s.WaitTaskThat(nodes["patient"], "has the same end", func(t *apiv1.Task) bool {
		return t.UpdatedAt.After(retried) && t.Reason == policy.Delayed && t.Until.Equal(until["patient"])
	})
	lab.Untouched(cache["patient"])

	s.Reload(caches("2s"))
	late, lateCache := h.Create(lab.Node, "late"), h.Create(lab.ConfigMap, "caches/late")
	s.WaitInventory(h, lab.Node)
	deleted = time.Now()
	late.Delete()
	s.WaitTask(late, apiv1.Done, "")
	s.WaitTask(nodes["patient"], apiv1.Done, "")
	if made := s.Receipts(late)[0].Time; made.Before(deleted.Add(2 * time.Second)) {
		t.Errorf("the cleanup came %s after the deletion", made.Sub(deleted))
	}
	lab.Gone(lateCache, cache["patient"])
	lab.Untouched(cache["rejoins"], cache["cancelled"])
}

func TestWhatFollowsADelayIsNotStuckAndAStateThatEndsIsDropped(t *testing.T) {
	h := cluster.Use(t)
	const keys = `watch: {resources: [tenants.example.com], maintenance: {label: state}}, trigger: {maintenance: ["off"]}, stuckAfter: 1ms`
	s := h.Run(`
rules:
  - {name: first, ` + keys + `, delay: 1h, gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}}
  - {name: second, ` + keys + `, after: [first], gc: {targets: [{resource: secrets, namespace: "${owner.name}"}]}}
`)
	dependents := []lab.Object{h.Create(lab.ConfigMap, "resting/a"), h.Create(lab.Secret, "resting/a")}
	owner := h.Create(lab.Tenant, "resting", lab.Label("state", "off"))
	s.WaitTask(owner, apiv1.Waiting, policy.Delayed)
	s.CLI("retry", s.WaitTask(owner, apiv1.Waiting, policy.After).ID)
	s.WaitTaskThat(owner, "follows with no clock running", func(t *apiv1.Task) bool {
		return t.Reason == policy.After && t.WaitingSince.IsZero() && !t.Stuck
	})

	owner.Patch(lab.Label("state", "on"))
	lab.Eventually(t, "both tasks to be dropped", func() bool { return len(s.Tasks("state=skipped")) == 2 })
	again := time.Now()
	owner.Patch(lab.Label("state", "off"))
	s.WaitTaskThat(owner, "has a whole new delay", func(t *apiv1.Task) bool {
		return t.Reason == policy.Delayed && !t.Until.Before(again.Add(time.Hour))
	})
	lab.Untouched(dependents...)
}
