// Package runtime tests what every task can rely on, whatever its action.
package runtime

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, append(lab.OCM, lab.Tenant)...) }

const ocm = "retry: {initial: 50ms, max: 200ms}\nrules: [{preset: ocm, budget: none}]\n"

func TestEveryCleanupFinishesWhereverTheProcessIsKilled(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	random := rand.New(rand.NewPCG(1, 2))
	var owners, contents []lab.Object
	for round := range 12 {
		owner := h.Managed()
		owners = append(owners, owner)
		contents = append(contents, h.Create(lab.AddOn, owner.Name+"/addon"), h.Create(lab.Work, owner.Name+"/early"),
			h.Create(lab.Work, owner.Name+"/late", lab.Priority("1")))
		// Each round kills one request later, just before or just after the hub acts on it.
		var seen atomic.Int64
		var killed atomic.Bool
		after, pid := random.IntN(2) == 0, s.PID()
		h.Gateway.Intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
			if !strings.Contains(r.Path+"/", "/"+owner.Name+"/") || seen.Add(1) != int64(round+1) {
				forward()
				return
			}
			if after {
				forward()
			}
			if process, err := os.FindProcess(pid); err == nil {
				killed.Store(process.Kill() == nil)
			}
		})
		owner.Delete()
		lab.Eventually(t, fmt.Sprint("request ", round+1), killed.Load)
		s.Kill()
		s.Start()
	}
	for _, owner := range owners {
		s.WaitTask(owner, apiv1.Done, "")
	}
	lab.Gone(append(owners, contents...)...)
	receipted := map[string]bool{}
	for _, event := range s.Events("type=task.receipts") {
		for _, receipt := range event.Data.Receipts {
			receipted[receipt.Target.UID] = true
		}
	}
	for _, object := range contents {
		if !receipted[object.UID] {
			t.Errorf("%s has no receipt", object)
		}
	}
}

func TestARetryDelaySurvivesARestartAndRetryCutsItShort(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("retry: {initial: 1h, max: 1h}\nrules: [{preset: ocm}]")
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work")
	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodDelete, ""))
	owner.Delete()
	before := s.WaitTask(owner, apiv1.Retrying, "")
	s.Kill()
	h.Gateway.Intercept(nil)
	s.Start()

	// Another cleanup passes through the same queue, behind this task's wake.
	other := h.Managed()
	other.Delete()
	other.WaitGone()
	if after := s.WaitTask(owner, apiv1.Retrying, ""); after.Attempts != 1 || !after.NextAttempt.Equal(before.NextAttempt) {
		t.Errorf("before the restart: %+v\nafter: %+v", before.TaskStatus, after.TaskStatus)
	}
	lab.Untouched(work)

	s.CLI("retry", before.ID[:6])
	if done := s.WaitTask(owner, apiv1.Done, ""); done.Attempts != 2 {
		t.Errorf("%d attempts", done.Attempts)
	}
	if retry := s.WaitEvent(owner, events.OperatorRetry); retry.Data.Actor != "admin" {
		t.Errorf("the retry is logged as %q's", retry.Data.Actor)
	}
}

func TestATaskThatKeepsFailingIsDeadUntilRetriedOrSkipped(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("retry: {initial: 20ms, max: 50ms, giveUpAfter: 200ms}\nrules: [{preset: ocm}]")
	retried, skipped := h.Managed(), h.Managed()
	collected, left := h.Create(lab.Work, retried.Name+"/work"), h.Create(lab.Work, skipped.Name+"/work")
	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodDelete, ""))
	for _, owner := range []lab.Object{retried, skipped} {
		owner.Delete()
		if dead := s.WaitTask(owner, apiv1.Dead, "GaveUp"); dead.Attempts < 2 || !strings.Contains(dead.Message, "injected fault") {
			t.Errorf("the dead task: %+v", dead.TaskStatus)
		}
		owner.WaitFinalizer(lab.OCMFinalizer)
	}
	h.Gateway.Intercept(nil)
	s.Kill()
	s.Start()

	s.CLI("retry", "mcl/"+retried.Name)
	retried.WaitGone()
	lab.Gone(collected)

	for _, answer := range []string{"", "n\n"} {
		said, err := lab.RunWithInput(answer, s.Env, "skip", "managedcluster/"+skipped.Name)
		if err == nil || !strings.Contains(said, "with the work undone") {
			t.Fatalf("the answer %q: %v\n%s", answer, err, said)
		}
	}
	s.WaitTask(skipped, apiv1.Dead, "")
	_, err := lab.RunWithInput("y\n", s.Env, "skip", "managedcluster/"+skipped.Name)
	lab.Check(t, err)
	s.WaitTaskThat(skipped, "is skipped, with its owner gone", func(t *apiv1.Task) bool { return t.State == apiv1.Skipped && t.Gone != nil })
	lab.Gone(skipped)
	lab.Untouched(left)
}

func TestAWaitOutlastsTheLog(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("bus: {retention: 1s}\nrules: [{preset: ocm, stuckAfter: 300ms}]")
	owner := h.Managed()
	first, second := h.Create(lab.AddOn, owner.Name+"/addon", lab.Held), h.Create(lab.Work, owner.Name+"/work")
	owner.Delete()
	if stuck := s.WaitTaskThat(owner, "is stuck", func(t *apiv1.Task) bool { return t.Stuck }); stuck.Attempts != 0 {
		t.Errorf("waiting has cost %d attempts", stuck.Attempts)
	}
	lab.Eventually(t, "the log to be empty", func() bool { return len(s.Events("")) == 0 })
	s.Kill()
	s.Start()

	first.Release()
	owner.WaitGone()
	lab.Gone(second)
	lab.Eventually(t, "the ended task to expire", func() bool { return len(s.Tasks("")) == 0 })
}

func TestAChangeDuringAGapInTheWatchWakesTheTask(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work", lab.Held)
	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, "")
	h.Gateway.Fail(http.StatusGone, func(r lab.Request) bool { return r.Method == "WATCH" })
	h.Gateway.Cut()
	lab.Eventually(t, "the watch to fail", func() bool { return strings.Contains(s.Log(), "watch of manifestworks") })
	work.Release()
	h.Gateway.Intercept(nil)
	owner.WaitGone()
}

func TestLosingTheWholeBusLosesNoOpenCleanup(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	first, second := h.Create(lab.AddOn, owner.Name+"/addon", lab.Held), h.Create(lab.Work, owner.Name+"/work")
	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, "")
	s.Kill()
	lab.Check(t, os.RemoveAll(s.DataDir))
	first.Release()
	s.Start()
	owner.WaitGone()
	lab.Gone(second)
}

func TestANewRuleTakesTerminatingOwnersAndNotGoneOnes(t *testing.T) {
	const rule = "\n  - {name: %s, watch: {resources: [tenants.example.com]}, gc: {targets: [{resource: %s, namespace: '${owner.name}'}]}}"
	old := "rules:" + fmt.Sprintf(rule, "old", "configmaps")
	h := cluster.Use(t)
	s := h.Run(old)
	gone, terminating := h.Create(lab.Tenant, "gone"), h.Create(lab.Tenant, "terminating", lab.Held)
	spared, collected := h.Create(lab.Secret, "gone/s"), h.Create(lab.Secret, "terminating/s")
	for _, owner := range []lab.Object{gone, terminating} {
		owner.Delete()
		s.WaitTask(owner, apiv1.Done, "")
	}
	s.Stop()
	s.Configure(old + fmt.Sprintf(rule, "new", "secrets"))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()

	collected.WaitGone()
	lab.Untouched(spared)
	if tasks := s.Tasks("rule=new&name=gone"); len(tasks) > 0 {
		t.Errorf("the new rule has a task for the gone owner: %+v", tasks[0])
	}
	if logged := s.Events("type=object.deleting"); len(logged) != 1 {
		t.Errorf("one deletion began, and %d are logged", len(logged))
	}
}

func TestAReplacementDuringDowntimeIsADeletionAndANewOwner(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	first := h.Managed()
	s.WaitInventory(h, lab.ManagedCluster)
	s.Stop()
	first.Remove()
	second, work := h.Create(lab.ManagedCluster, first.Name), h.Create(lab.Work, first.Name+"/work")
	h.Gateway.LoseHistory()
	s.Start()

	if !s.WaitEvent(first, events.ObjectDeleted).Data.Inferred {
		t.Error("the deletion is not marked as inferred")
	}
	s.WaitTask(first, apiv1.Skipped, "Superseded")
	second.WaitFinalizer(lab.OCMFinalizer)
	lab.Untouched(second, work)
}

func TestSkippingAMaintenanceDoesNotSkipALaterDeletion(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: retire
    watch: {resources: [tenants.example.com], maintenance: {label: state}}
    trigger: {maintenance: [retired]}
    finalizer: sexton.dev/retire
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}, {resource: secrets, namespace: "${owner.name}"}]}
`)
	first, second := h.Create(lab.ConfigMap, "resting/first", lab.Held), h.Create(lab.Secret, "resting/second")
	owner := h.Create(lab.Tenant, "resting", lab.Label("state", "retired"))
	owner.WaitFinalizer("sexton.dev/retire")
	s.CLI("skip", s.WaitTask(owner, apiv1.Waiting, "").ID, "--yes")
	s.WaitTask(owner, apiv1.Skipped, "")
	first.Release()
	owner.Patch(lab.Label("state", "active"))
	s.WaitTaskThat(owner, "has seen the state end", func(t *apiv1.Task) bool { return t.SkippedBy == "" })
	lab.Untouched(second)

	owner.Delete()
	owner.WaitGone()
	lab.Gone(second)
}
