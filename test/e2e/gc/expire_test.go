package gc

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func expiresIn(d time.Duration) string {
	return lab.Annotation("sexton.dev/expires", time.Now().Add(d).Format(time.RFC3339))
}

func TestAnObjectGoesAtItsDateAfterANotice(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	s := h.Run(`
notifications: [{name: ops, states: [expiring], ` + receiver.Keys + `}]
rules:
  - {preset: ttl, watch: {resources: [apps.example.com]}, expire: {notice: 2s}}
  - {name: trials, watch: {resources: [tenants.example.com], selector: plan=trial}, expire: {after: 3s}}
`)
	brief, trial := h.Create(lab.App, "ttl/brief", lab.Annotation("sexton.dev/ttl", "4s")), h.Create(lab.Tenant, "trial", lab.Label("plan", "trial"))
	dates := map[string]time.Time{
		brief.Name: brief.Get().GetCreationTimestamp().Add(4 * time.Second), trial.Name: trial.Get().GetCreationTimestamp().Add(3 * time.Second),
	}
	spared := []lab.Object{
		h.Create(lab.App, "ttl/plain"), h.Create(lab.App, "ttl/later", lab.Annotation("sexton.dev/ttl", "2w")),
		h.Create(lab.App, "ttl/janitors", lab.Annotation("janitor/ttl", "1s")), h.Create(lab.Tenant, "paying"),
		h.Create(lab.Tenant, "extended", lab.Label("plan", "trial"), lab.Annotation("sexton.dev/ttl", "forever")),
	}
	for _, owner := range []lab.Object{brief, trial} {
		s.WaitTask(owner, apiv1.Done, "Expired")
		if made := s.Receipts(owner)[0].Time; made.Before(dates[owner.Name]) {
			t.Errorf("%s went %s early", owner, dates[owner.Name].Sub(made))
		}
		if reasons := owner.EventReasons(); !slices.Equal(reasons, []string{policy.Expiring}) {
			t.Errorf("%s has the Events %v", owner, reasons)
		}
		s.WaitTaskThat(owner, "knows that its owner is gone", func(t *apiv1.Task) bool { return t.Gone != nil && t.State == apiv1.Done })
	}
	if notice := receiver.WaitEvent(t, events.TaskWaiting, "ttl").Data.Task; !notice.Until.Equal(dates[brief.Name]) {
		t.Errorf("the notice is %+v", notice)
	}
	lab.Untouched(spared...)
	if tasks := s.Tasks(""); len(tasks) != 2 {
		t.Errorf("there are %d tasks; an object whose notice is not due has one", len(tasks))
	}
	lab.Says(t, s.CLI("plan", "app/later", "-n", "ttl", "--config", s.ConfigFile), "until it expires at", "delete App ttl/later")
	lab.Says(t, s.CLI("plan", "app/plain", "-n", "ttl", "--config", s.ConfigFile), "0 changes", "does not expire")
}

func TestMovingTheDateMovesTheDeletion(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: ttl, watch: {resources: [tenants.example.com]}, expire: {kubeJanitor: true}}]")
	owner := h.Create(lab.Tenant, "moving", expiresIn(30*time.Minute), lab.Held)
	s.WaitTask(owner, apiv1.Waiting, policy.Expiring)
	owner.Patch(expiresIn(48 * time.Hour))
	s.WaitTask(owner, apiv1.Waiting, policy.Postponed)
	owner.Patch("metadata: {annotations: null}")
	s.WaitTask(owner, apiv1.Skipped, policy.NotTriggered)

	// One value that cannot be read stops a date that has passed.
	owner.Patch("metadata: {annotations: {janitor/expires: '2020-01-01', sexton.dev/ttl: '30'}}")
	lab.Says(t, s.WaitTask(owner, apiv1.Waiting, policy.BadExpiry).Message, `its sexton.dev/ttl cannot be read: "30" is not a lifetime`)
	if !slices.Contains(owner.EventReasons(), policy.BadExpiry) {
		t.Errorf("the Events are %v", owner.EventReasons())
	}

	// A skip cancels one date, also across a restart.
	owner.Patch(lab.Annotation("sexton.dev/ttl", "20m"))
	s.CLI("skip", "--yes", s.WaitTask(owner, apiv1.Waiting, policy.Expiring).ID)
	s.WaitTask(owner, apiv1.Skipped, policy.SkippedByOperator)
	s.Stop()
	overdue := h.Create(lab.Tenant, "overdue", lab.Annotation("janitor/expires", "2020-01-01T10:00"))
	s.Start()
	s.WaitTask(overdue, apiv1.Done, "Expired")
	s.WaitTask(owner, apiv1.Skipped, policy.SkippedByOperator)
	lab.Untouched(owner)

	owner.Patch("metadata: {annotations: {sexton.dev/ttl: null}}")
	lab.Says(t, s.WaitTask(owner, apiv1.Waiting, "Terminating").Message, lab.AgentFinalizer)
	owner.Release()
	s.WaitTask(owner, apiv1.Done, "Expired")
}

func TestProtectionBrakesAndUndoApplyToExpiry(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: leases
    watch: {resources: [apps.example.com]}
    budget: {tasks: 2, per: 1h}
    expire: {at: "object.?spec.?until"}
`)
	const past = "spec: {until: '2021-03-04'}"
	protect := lab.Label(policy.ProtectLabel, "true")
	h.Create(lab.Namespace, "vault", protect)
	protected, inVault := h.Create(lab.App, "leases/protected", past, protect), h.Create(lab.App, "vault/a", past)
	unset := h.Create(lab.App, "leases/unset", "spec: {until: '0001-01-01T00:00:00Z'}")
	s.WaitTask(protected, apiv1.Waiting, "Kept")
	s.WaitTask(inVault, apiv1.Waiting, "Kept")
	s.WaitTask(unset, apiv1.Waiting, policy.BadExpiry)
	annotated := h.Create(lab.App, "leases/annotated", past, lab.Annotation(policy.ProtectLabel, "true"))
	lab.Says(t, s.WaitTask(annotated, apiv1.Waiting, policy.BadExpiry).Message, "must be a label")

	s.CLI("pause")
	first := h.Create(lab.App, "leases/first", past)
	s.WaitTask(first, apiv1.Held, policy.Paused)
	lab.Untouched(first, protected, inVault, unset)
	s.CLI("resume")
	done := s.WaitTask(first, apiv1.Done, "Expired")
	_, err := lab.Run(append(s.Env, "KUBECONFIG="+h.AdminKubeconfig()), "undo", done.ID, "--yes")
	lab.Check(t, err)
	restored := first.Again()

	protected.Patch(lab.Label(policy.ProtectLabel, "false"))
	s.WaitTask(protected, apiv1.Done, "Expired")
	third := h.Create(lab.App, "leases/third", past)
	held := s.WaitTask(third, apiv1.Held, policy.BreakerOpen)
	lab.Untouched(third, restored)
	if held.PlanCount != 1 || len(s.Tasks("name=first")) != 1 {
		t.Errorf("the held task plans %d changes, and the restored name has %d tasks", held.PlanCount, len(s.Tasks("name=first")))
	}
	s.CLI("approve", "--yes", held.ID)
	s.WaitTask(third, apiv1.Done, "Expired")
}

func TestADryRunExpiresNothing(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: ttl, watch: {resources: [tenants.example.com]}, dryRun: true}]")
	overdue, soon := h.Create(lab.Tenant, "overdue", expiresIn(-time.Hour)), h.Create(lab.Tenant, "soon", expiresIn(time.Minute*50))
	if planned := s.WaitTask(overdue, apiv1.Done, "Planned"); planned.PlanCount != 1 {
		t.Errorf("it plans %v", planned.Plan)
	}
	s.WaitTask(soon, apiv1.Waiting, policy.Expiring)
	if writes := h.Gateway.Requests(lab.Writes); len(writes) > 0 {
		t.Errorf("it wrote %v", writes)
	}
}
