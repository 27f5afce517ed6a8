package operator

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/test/lab"
)

const budgetOfOne = "rules: [{preset: ocm, budget: {tasks: 1, per: 1h}}]"

// part starts one part of a deployment on an outside bus.
func part(t *testing.T, h *lab.Hub, config string, args ...string) *lab.Sexton {
	s := lab.NewSexton(t, config, args...)
	s.Env = append(s.Env, "KUBECONFIG="+h.Gateway.Kubeconfig)
	s.Launch()
	return s
}

func waitCounts(t *testing.T, s *lab.Sexton, done, held int) {
	t.Helper()
	lab.EventuallyWithin(t, 3*lab.Patience, fmt.Sprint(done, " done and ", held, " held tasks"), func() bool {
		status, err := apiv1.Get[apiv1.Status](context.Background(), s.API(), "/v1/status", nil)
		lab.Check(t, err)
		counts := status.Hubs[0].Rules[0].Tasks
		return counts[apiv1.Done] == done && counts[apiv1.Held] == held
	})
}

func TestOf200ClustersDeletedAtOnce25AreCleanedUntilApproved(t *testing.T) {
	h := cluster.Use(t)
	config := lab.StartNATS(t).Config() + "rules: [{preset: ocm}]"
	h.Grant(lab.Roles(t, "--preset", "ocm")...)
	s := part(t, h, config, "api")
	replicas := []*lab.Sexton{part(t, h, config, "worker", "gc"), part(t, h, config, "worker", "gc")}
	for _, process := range append(replicas, s, part(t, h, config, "watcher")) {
		process.WaitReady()
	}
	prefix := lab.Name("fleet")
	owners := h.CreateMany(lab.ManagedCluster, 200, func(i int) (string, []string) {
		return fmt.Sprint(prefix, "-", i), []string{lab.Finalizers(lab.OCMFinalizer)}
	})
	h.CreateMany(lab.Work, len(owners), func(i int) (string, []string) { return owners[i].Name + "/work", nil })
	left := func(want int) {
		t.Helper()
		if clusters, works := len(h.List(lab.ManagedCluster, "")), len(h.List(lab.Work, "")); clusters != want || works != want {
			t.Fatalf("%d clusters and %d works are left, want %d", clusters, works, want)
		}
	}

	lab.Check(t, lab.Parallel(len(owners), func(i int) error {
		return owners[i].Client().Delete(context.Background(), owners[i].Name, metav1.DeleteOptions{})
	}))
	waitCounts(t, s, 25, 175)
	left(175)
	for i, replica := range replicas {
		if !strings.Contains(replica.Log(), "task changed") {
			t.Errorf("replica %d ran no task", i)
		}
	}
	lab.Says(t, s.CLI("status"), "the breaker of rule ocm opened", "more than 25 tasks in 10m")
	_, metrics := s.Fetch("/metrics")
	lab.Says(t, metrics, `sexton_breaker_open{hub="default",rule="ocm"} 1`)

	lab.Says(t, s.CLI("approve", "--rule", "ocm", "--yes"), "delete ManifestWork", "remove-finalizer", "Approved 175 tasks")
	waitCounts(t, s, 200, 0)
	left(0)
	logged(t, s, events.OperatorApprove, 175)
}

// trip spends a budget of one, and returns the cluster that the breaker caught.
func trip(h *lab.Hub, s *lab.Sexton) (caught, work lab.Object) {
	first, _ := withWork(h)
	caught, work = withWork(h)
	first.Delete()
	first.WaitGone()
	caught.Delete()
	s.WaitTask(caught, apiv1.Held, policy.BreakerOpen)
	return caught, work
}

func TestAnApprovalCoversWhatWasShownAndResumeOnlyWhatIsNew(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(budgetOfOne)
	shown, work := trip(h, s)
	held := s.WaitTask(shown, apiv1.Held, policy.BreakerOpen)
	lab.Says(t, s.CLI("why", held.ID), "breaker opened", "$ sexton approve "+held.ID)
	refuses(t, s.Env, "nothing was changed", "approve", "--all")
	refuses(t, s.Env, "name tasks", "approve")
	lab.Untouched(work)

	// A cluster with nothing to delete spends nothing, so the breaker lets it go.
	empty := managed(h)
	empty.Delete()
	empty.WaitGone()

	var later, laterWork lab.Object
	answerAfter(t, s, func() {
		later, laterWork = withWork(h)
		later.Delete()
		s.WaitTask(later, apiv1.Held, policy.BreakerOpen)
	}, "approve", "--hub", "default")
	waitFinished(s, shown)
	sameChanges(t, held.Plan, s.Receipts(shown))

	lab.Says(t, s.CLI("resume"), "no brake is on", "1 task")
	s.CLI("retry", "managedcluster/"+later.Name)
	fresh, _ := withWork(h)
	fresh.Delete()
	fresh.WaitGone()
	s.WaitTask(later, apiv1.Held, policy.BreakerOpen)
	lab.Untouched(laterWork)
	logged(t, s, events.OperatorResume, 1)
	logged(t, s, events.OperatorRetry, 1)
}

func TestTheBudgetOutlastsARestartAndAChargedTaskRunsToItsEnd(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(budgetOfOne)
	charged, first := withWork(h, lab.Held)
	second := h.Create(lab.Work, charged.Name+"/second", lab.Priority("50"))
	charged.Delete()
	waitBlockedBy(s, charged, first)
	s.Kill()
	s.Start()

	caught, work := withWork(h)
	caught.Delete()
	s.WaitTask(caught, apiv1.Held, policy.BreakerOpen)
	first.Release()
	charged.WaitGone()
	lab.Gone(second)
	lab.Untouched(work)
}

func TestAPauseStopsTheNextChangeAndEventsAreStillLogged(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules:\n  - preset: ocm" + tenants)
	owner, first := withWork(h, lab.Held)
	second := h.Create(lab.Work, owner.Name+"/second", lab.Priority("50"))
	tenant := h.Create(lab.Tenant, lab.Name("tenant"))
	settings := h.Create(lab.ConfigMap, "default/"+tenant.Name, lab.Label("tenant", tenant.Name))
	owner.Delete()
	waitBlockedBy(s, owner, first)

	refuses(t, s.Env, `did you mean "ocm"`, "pause", "--rule", "ocn")
	refuses(t, s.Env, "no hub", "pause", "--hub", "mars")
	lab.Says(t, s.CLI("pause", "--rule", "ocm", "--reason", "audit"), "rule ocm is paused, by admin", "audit")
	first.Release()
	paused := s.WaitTask(owner, apiv1.Held, policy.Paused)
	if paused.PlanCount != 2 {
		t.Errorf("the paused task's plan: %+v", paused.Plan)
	}
	lab.Says(t, s.CLI("why", paused.ID), "paused by admin (audit)", "$ sexton resume --hub default --rule ocm")
	refuses(t, s.Env, "is paused", "approve", paused.ID, "--yes")

	s.CLI("pause")
	tenant.Delete()
	s.WaitEvent(tenant, events.ObjectDeleted)
	s.WaitTask(tenant, apiv1.Held, policy.Paused)
	lab.Says(t, s.CLI("resume", "--rule", "ocm"), "every rule is paused")
	lab.Untouched(second, settings)

	s.CLI("resume", "--hub", "default")
	owner.WaitGone()
	settings.WaitGone()
	logged(t, s, events.OperatorPause, 2)
}

func TestAPauseAndABreakerSurviveTheLossOfTheDataFolder(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(budgetOfOne)
	caught, work := trip(h, s)
	mirrored := func(what string, passes func(string) bool) {
		h.Object(lab.ConfigMap, "kube-system/"+brake.ConfigMap).WaitFor(what, func(u *unstructured.Unstructured) bool {
			return passes(fmt.Sprint(u.Object["data"]))
		})
	}
	loseTheBus := func() {
		s.Kill()
		lab.Check(t, os.RemoveAll(s.DataDir))
		s.Start()
	}
	mirrored("to hold the breaker", func(data string) bool { return strings.Contains(data, "breakers") })
	loseTheBus()
	s.WaitTask(caught, apiv1.Held, policy.BreakerOpen)

	s.CLI("pause", "--reason", "restore")
	mirrored("to hold the pause", func(data string) bool { return strings.Contains(data, "restore") })
	loseTheBus()
	s.WaitTask(caught, apiv1.Held, policy.Paused)
	lab.Says(t, s.CLI("status"), "every rule is paused, by admin", "restore", "the breaker of rule ocm opened")
	lab.Untouched(work)

	s.CLI("resume")
	mirrored("to be cleared", func(data string) bool { return !strings.Contains(data, "restore") })
	caught.WaitGone()
	loseTheBus()
	if status := decode[apiv1.Status](t, s.CLI("status", "-o", "json")); len(status.Hubs[0].Brakes.Pauses)+len(status.Hubs[0].Brakes.Breakers) > 0 {
		t.Errorf("a lifted brake came back: %+v", status)
	}
}

func TestDeletingTheOwnersCRDOpensTheBreakerEvenWithoutABudget(t *testing.T) {
	h := cluster.Use(t)
	kind := lab.Kind{Group: "example.com", Version: "v1", Plural: "teams", Kind: "Team"}
	crd := h.Install(kind.StandIn())
	s := h.Run(`rules: [{name: teams, budget: none, watch: {resources: [teams.example.com]},
  gc: {targets: [{resource: configmaps, namespace: default, name: "${owner.name}"}]}}]`)
	owner := h.Create(kind, lab.Name("team"))
	settings := h.Create(lab.ConfigMap, "default/"+owner.Name)
	s.WaitInventory(h, kind)

	crd.Delete()
	lab.Says(t, s.WaitTask(owner, apiv1.Held, policy.BreakerOpen).Message, "the CRD of teams.example.com was deleted")
	lab.Untouched(settings)
	s.CLI("approve", "--all", "--yes")
	settings.WaitGone()
}

func TestAFencedTaskIsApprovedOnlyByName(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules:" + tenants)
	owner := h.Create(lab.Tenant, lab.Name("tenant"))
	old := h.Create(lab.ConfigMap, "default/"+owner.Name, lab.Label("tenant", owner.Name), lab.Held)
	owner.Delete()
	waitBlockedBy(s, owner, old)
	newer := createdAfter(t, h, s.WaitEvent(owner, events.ObjectDeleted).Data.Fence, owner.Name)
	old.Release()
	fenced := s.WaitTask(owner, apiv1.Held, policy.Fenced)

	lab.Says(t, s.CLI("approve", "--all", "--yes"), "nothing to approve")
	lab.Untouched(newer)
	lab.Says(t, s.CLI("approve", fenced.ID, "--yes"), "delete ConfigMap default/"+newer.Name)
	newer.WaitGone()
}

func TestReleaseForcesOneFinalizerOffOneWave(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	owner, shared := withWork(h, lab.Finalizers(lab.AgentFinalizer, "example.com/other"))
	// More than a task lists.
	wave := h.CreateMany(lab.Work, task.MaxBlockers+5, func(i int) (string, []string) { return fmt.Sprint(owner.Name, "/w", i), []string{lab.Held} })
	next := h.Create(lab.Work, owner.Name+"/next", lab.Held, lab.Priority("50"))
	owner.Delete()
	id := waitBlockedBy(s, owner, wave[0]).ID

	refuses(t, s.Env, `did you mean "`+lab.AgentFinalizer, "release", id, "--finalizer", "example.com/agnet", "--yes")
	refuses(t, s.Env, "nothing was changed", "release", id, "--finalizer", lab.AgentFinalizer)
	lab.Says(t, s.CLI("release", "managedcluster/"+owner.Name, "--finalizer", lab.AgentFinalizer, "--yes"), "w0, terminating for", "and 6 more")
	s.WaitTaskThat(owner, "waits for one", func(t *apiv1.Task) bool { return t.State == apiv1.Waiting && t.BlockerCount == 1 })
	lab.Gone(wave...)
	if left := shared.Get().GetFinalizers(); len(left) != 1 || left[0] != "example.com/other" {
		t.Errorf("finalizers left: %v", left)
	}
	shared.Release()
	waitBlockedBy(s, owner, next)
	forced := 0
	for _, receipt := range s.Receipts(owner) {
		if receipt.Forced && receipt.Detail == lab.AgentFinalizer {
			forced++
		}
	}
	if forced != len(wave)+1 || len(next.Get().GetFinalizers()) != 1 {
		t.Errorf("%d forced receipts for a wave of %d", forced, len(wave)+1)
	}
	logged(t, s, events.OperatorRelease, 1)
}

func TestADeadTaskIsRetriedOrSkipped(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: ocm, retry: {initial: 10ms, giveUpAfter: 50ms}}]")
	retried, _ := withWork(h)
	skipped, work := withWork(h)
	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodDelete, "/work"))
	retried.Delete()
	skipped.Delete()
	first, second := s.WaitTask(retried, apiv1.Dead, ""), s.WaitTask(skipped, apiv1.Dead, "")
	h.Gateway.Intercept(nil)

	out, err := lab.RunWithInput("n\n", s.Env, "skip", second.ID)
	if lab.Says(t, out, "releases the rule's finalizer with the work undone"); err == nil {
		t.Error("skip took no for an answer")
	}
	s.CLI("retry", first.ID)
	_, err = lab.RunWithInput("y\n", s.Env, "skip", second.ID)
	lab.Check(t, err)
	retried.WaitGone()
	skipped.WaitGone()
	lab.Untouched(work)
	logged(t, s, events.OperatorSkip, 1)
	logged(t, s, events.OperatorRetry, 1)
}

func TestRebindNeedsAHubAndAsks(t *testing.T) {
	s := cluster.Use(t).Run("", "--preset", "ocm")
	s.CLI("pause")
	refuses(t, s.Env, "pass --hub", "resume", "--rebind", "--yes")
	refuses(t, s.Env, "nothing was changed", "resume", "--rebind", "--hub", "default")
	lab.Says(t, s.CLI("status"), "is paused")
}
