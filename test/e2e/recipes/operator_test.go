package recipes

import (
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func testDeadOperator(t *testing.T, h *lab.Hub, r recipe) {
	const dead, living = "cluster.open-cluster-management.io/manifest-work-cleanup", "example.com/audit"
	early := h.Create(lab.Work, "edge-2/early", lab.Finalizers(dead))
	agent := h.Create(lab.Work, "edge-2/agent", lab.Finalizers(dead))
	audited := h.Create(lab.Work, "edge-2/audited", lab.Finalizers(dead, living))
	protected := h.Create(lab.Work, "edge-2/protected", lab.Finalizers(dead), lab.Label("sexton.dev/protect", "true"))
	undeleted := h.Create(lab.Work, "edge-2/undeleted", lab.Finalizers(dead))
	served := h.Create(lab.Work, "edge-20/served", lab.Finalizers(dead))
	early.Delete()
	s := r.with(t, "forceAfter", "1s").run(h)

	deleteAll(served, protected, audited, agent)
	early.WaitGone()
	agent.WaitGone()
	s.WaitTask(protected, apiv1.Held, "Protected")
	s.WaitTaskThat(audited, "has forced its finalizer", func(*apiv1.Task) bool { return len(s.Receipts(audited)) > 0 })
	stillHeld(t, []string{living}, audited)
	stillHeld(t, []string{dead}, protected, undeleted, served)
	lab.Untouched(undeleted)
	hasNoTask(t, s, undeleted, served)
}
