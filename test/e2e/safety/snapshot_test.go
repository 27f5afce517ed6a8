package safety

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// withOutsideBus returns a switch that has the bus refuse every snapshot, and nothing else.
func withOutsideBus(t *testing.T, h *lab.Hub, rules string) (_ *lab.Sexton, refuse func(bool)) {
	bus := lab.StartNATS(t)
	s := h.Run(bus.Config() + lab.NewKey(t).Config() + rules)
	return s, func(refused bool) {
		stream, err := bus.JS.Stream(t.Context(), lab.SnapshotStream)
		lab.Check(t, err)
		config := stream.CachedInfo().Config
		config.MaxMsgSize = map[bool]int32{true: 1, false: -1}[refused]
		_, err = bus.JS.UpdateStream(t.Context(), config)
		lab.Check(t, err)
	}
}

func heldOrEnded(task *apiv1.Task) bool { return task.State == apiv1.Held || task.State.Ended() }

func TestRule18NoSnapshotNoDelete(t *testing.T) {
	h := cluster.Use(t)
	s, refuse := withOutsideBus(t, h, ocm)
	refuse(true)
	deleted := func() (held *apiv1.Task, owner, work lab.Object) {
		owner = h.Managed()
		work = h.Create(lab.Work, owner.Name+"/work")
		owner.Delete()
		held = s.WaitTaskThat(owner, "is held or has ended", heldOrEnded)
		lab.Untouched(work)
		if held.Reason != policy.NoSnapshot || !strings.Contains(held.Message, "no copy of "+work.String()+" could be stored") {
			t.Fatalf("the task: %+v", held)
		}
		return held, owner, work
	}
	held, waived, _ := deleted()
	_, patient, work := deleted()

	if asked := s.CLI("approve", held.ID, "--yes"); !strings.Contains(asked, "cannot be undone") {
		t.Errorf("the prompt does not warn:\n%s", asked)
	}
	waived.WaitGone()
	if undo := s.WaitTask(waived, apiv1.Done, "").Undo; undo.Extent != apiv1.UndoNone {
		t.Errorf("without copies: %+v", undo)
	}
	lab.Untouched(work)

	refuse(false)
	patient.WaitGone()
	if undo := s.WaitTask(patient, apiv1.Done, "").Undo; undo.Extent != apiv1.UndoFull {
		t.Errorf("once the bus takes copies again: %+v", undo)
	}
}

func TestRule18NoFinalizerGoesWithoutACopy(t *testing.T) {
	h := cluster.Use(t)
	s, refuse := withOutsideBus(t, h, ocm)
	empty, blocked := h.Managed(), h.Managed()
	stuck := h.Create(lab.Work, blocked.Name+"/stuck", lab.Held)
	blocked.Delete()
	waiting := s.WaitTask(blocked, apiv1.Waiting, "ResourceRemaining")

	refuse(true)
	empty.Delete()
	s.CLI("release", waiting.ID, "--finalizer", lab.AgentFinalizer, "--yes")
	for _, owner := range []lab.Object{empty, blocked} {
		if task := s.WaitTaskThat(owner, "is held or has ended", heldOrEnded); task.Reason != policy.NoSnapshot {
			t.Fatalf("the task: %+v", task)
		}
	}
	empty.WaitFinalizer(lab.OCMFinalizer)
	stuck.WaitFinalizer(lab.AgentFinalizer)

	refuse(false)
	empty.WaitGone()
	blocked.WaitGone()
}

func TestRule18TheCopyIsOfTheVersionThatIsDeleted(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work", lab.Label("version", "listed"))
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodDelete, "/work"))
	owner.Delete()
	arrived()
	work.Patch(lab.Label("version", "deleted"))
	release()
	owner.WaitGone()
	if copies := s.CLI("undo", "managedcluster/"+owner.Name, "-o", "yaml"); !strings.Contains(copies, "version: deleted") {
		t.Errorf("the copies:\n%s", copies)
	}
}

func TestRule18LetsARuleThatOptsOutThrough(t *testing.T) {
	h := cluster.Use(t)
	s, refuse := withOutsideBus(t, h, "rules: [{preset: ocm, snapshots: false}]")
	refuse(true)
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work")
	owner.Delete()
	owner.WaitGone()
	lab.Gone(work)
	if shown := s.CLI("tasks", s.WaitTask(owner, apiv1.Done, "").ID); !strings.Contains(shown, `cannot be undone: rule ocm says "snapshots: false"`) {
		t.Errorf("the task:\n%s", shown)
	}
}
