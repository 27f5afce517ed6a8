package finalizer

import (
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestReleaseSelfFreesTheOwnerAndNothingElse(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - {name: apps, watch: {resources: [apps.example.com]}, release: {self: true, finalizers: [example.com/agent], forceAfter: 0s}}
  - {preset: stuck-namespace, release: {self: true, apiGroups: [example.com], finalizers: [example.com/own], forceAfter: 0s}}
`)
	home := h.Create(lab.Namespace, lab.Name("team"))
	lone, live := h.Create(lab.App, home.Name+"/lone", lab.Held), h.Create(lab.App, home.Name+"/live", lab.Held)
	backedUp := h.Create(lab.App, home.Name+"/backed-up", lab.Finalizers(foreign, lab.AgentFinalizer))
	sheltered := h.Create(lab.App, h.Create(lab.Namespace, lab.Name("team"), protected).Name+"/app", lab.Held)
	namespace := h.Create(lab.Namespace, lab.Name("team"), lab.Finalizers("example.com/own"))
	for _, object := range []lab.Object{lone, backedUp, sheltered, namespace} {
		object.Delete()
	}

	lone.WaitGone()
	s.WaitTask(lone, apiv1.Done, "")
	expectSteps(t, s.Receipts(lone), "remove-finalizer App!")
	s.WaitTask(backedUp, apiv1.Done, "")
	expectFinalizers(t, backedUp, foreign)
	expectKept(t, s.WaitTask(sheltered, apiv1.Done, ""), sheltered)
	expectFinalizers(t, sheltered, lab.AgentFinalizer)
	s.WaitTask(namespace, apiv1.Done, "")
	expectFinalizers(t, namespace)
	expectFinalizers(t, live, lab.AgentFinalizer)
}

func TestATaskSaysWhatStillHoldsANamespace(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: stuck-namespace, stuckAfter: 1s, release: {apiGroups: [example.com], finalizers: [example.com/agent]}}]")
	itself, undeleted := h.Create(lab.Namespace, lab.Name("team"), lab.Held), h.Create(lab.Namespace, lab.Name("team"))
	h.Create(lab.App, undeleted.Name+"/app", lab.Held)
	itself.Delete()
	undeleted.Delete()

	isStuck := func(t *apiv1.Task) bool { return t.Stuck }
	expectMentions(t, s.WaitTaskThat(itself, "is stuck", isStuck).Message, "example.com/agent holds the owner itself", "release.self")
	expectMentions(t, s.WaitTaskThat(undeleted, "is stuck", isStuck).Message, "nothing is deleting App")
}
