// Package safety has the tests of the safety rules. Each test's name starts with
// its rule's number, and test/mutants shows that it fails without that rule.
package safety

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Main(m, &cluster, append(lab.OCM, lab.Tenant, lab.App, lab.Hypervisor)...)
}

const ocm = "retry: {initial: 50ms, max: 200ms}\nrules: [{preset: ocm}]\n"

// deletedEvent is an event as a watcher would have written it.
func deletedEvent(owner lab.Object) events.Event {
	return events.New(events.ObjectDeleted, events.Data{
		Hub: "default", Fence: time.Now().Add(time.Hour), Rules: []events.Rule{{Name: "ocm", Worker: "gc"}},
		Object: &events.Object{Ref: events.Ref{Resource: owner.Kind.String(), Kind: owner.Kind.Kind, Name: owner.Name, UID: owner.UID}},
	}, owner.UID)
}

func TestRule1AnEventAboutALiveOwnerDeletesNothing(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	s := h.Run(bus.Config() + ocm)
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work")

	bus.Publish(deletedEvent(owner))
	s.WaitTaskThat(owner, "has ended", func(t *apiv1.Task) bool { return t.State.Ended() })
	lab.Untouched(owner, work)

	// The false event has not used up the real cleanup.
	owner.Delete()
	owner.WaitGone()
	lab.Gone(work)
}

func TestRule2AnOldEventSparesTheSuccessor(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	first := h.Create(lab.ManagedCluster, lab.Name("cluster"))
	first.Delete()
	s := h.Run(bus.Config() + ocm)
	second, work := h.Create(lab.ManagedCluster, first.Name), h.Create(lab.Work, first.Name+"/work")

	bus.Publish(deletedEvent(first))
	expectTask(t, waitResting(s, first), apiv1.Skipped, policy.Superseded)
	lab.Untouched(second, work)
}

func TestRule2OnlyTheLatestKnownUIDActs(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	first := h.Create(lab.ManagedCluster, lab.Name("cluster"))
	first.Delete()
	s := h.Run(bus.Config() + ocm)
	// The successor is gone too, and was protected. Its objects must stay.
	second, work := h.Create(lab.ManagedCluster, first.Name, lab.Label("sexton.dev/protect", "true")), h.Create(lab.Work, first.Name+"/work")
	second.WaitFinalizer(lab.OCMFinalizer)
	second.Remove()
	s.WaitEvent(second, events.ObjectDeleted)

	bus.Publish(deletedEvent(first))
	ended := s.WaitTaskThat(first, "has ended", func(t *apiv1.Task) bool { return t.State.Ended() })
	if lab.Untouched(work); ended.Reason != "Superseded" {
		t.Errorf("the task ended as %s", ended.Reason)
	}
}

func TestRule2TheOwnerIsConfirmedAfterTheList(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	first := h.Managed()
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodGet, first.Name+"/manifestworks"))
	first.Delete()
	arrived()
	first.Release()
	h.Create(lab.ManagedCluster, first.Name)
	work := h.Create(lab.Work, first.Name+"/work")
	release()

	s.WaitTaskThat(first, "has ended", func(t *apiv1.Task) bool { return t.State.Ended() })
	lab.Untouched(work)
}

func TestRule2ADeleteNamesTheUIDThatWasListed(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	first := h.Managed()
	old := h.Create(lab.Work, first.Name+"/work")
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodDelete, "/work"))
	first.Delete()
	arrived()
	first.Release()
	old.Delete()
	h.Create(lab.ManagedCluster, first.Name)
	namesake := h.Create(lab.Work, first.Name+"/work")
	release()

	s.WaitTask(first, apiv1.Skipped, "Superseded")
	lab.Untouched(namesake)
}

func TestRule2AHubThatPointsElsewhereStops(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	s.WaitInventory(h, lab.ManagedCluster)
	s.Stop()

	// On the other cluster the owner would look deleted, and this work orphaned.
	other := lab.NewCluster(t, lab.OCM...).Use(t)
	other.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	work := other.Create(lab.Work, owner.Name+"/work")
	rightHub := s.Env
	s.Env = append(s.Env, "KUBECONFIG="+other.Gateway.Kubeconfig)
	s.Launch()
	lab.Eventually(t, "the hub to stop", func() bool {
		lab.Untouched(work)
		status, problems := s.Fetch("/readyz")
		if status == http.StatusOK {
			t.Fatalf("it is ready on the other cluster")
		}
		return strings.Contains(problems, "now points at another cluster")
	})
	if writes := other.Gateway.Requests(lab.Writes); len(writes) > 0 {
		t.Errorf("the other cluster was written to: %v", writes)
	}

	s.Stop()
	s.Env = rightHub
	s.Start()
	if tasks := s.Tasks("name=" + owner.Name); len(tasks) > 0 {
		t.Errorf("the live owner has a task: %+v", tasks[0])
	}
}

func TestRule3ObjectsNewerThanTheFenceAreLeftAndHoldTheTask(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	blocker, old := h.Create(lab.AddOn, owner.Name+"/addon", lab.Held), h.Create(lab.Work, owner.Name+"/old")
	owner.Remove()
	fence := s.WaitEvent(owner, events.ObjectDeleted).Data.Fence
	lab.Eventually(t, "the fence's second to pass", func() bool { return time.Now().After(fence.Add(time.Second)) })
	young := h.Create(lab.Work, owner.Name+"/young")
	blocker.WaitTerminating()
	blocker.Release()

	ended := s.WaitTaskThat(owner, "is held or done", func(t *apiv1.Task) bool { return t.State == apiv1.Held || t.State.Ended() })
	lab.Untouched(young)
	lab.Gone(old)
	if ended.Reason != "Fenced" || len(ended.Blockers) != 1 || ended.Blockers[0].UID != young.UID {
		t.Fatalf("the task: %+v", ended)
	}
	young.Delete()
	s.WaitTask(owner, apiv1.Done, "")
}

func TestRule3AnInferredFenceLiesAMinuteAfterTheLastCheckpoint(t *testing.T) {
	h := cluster.Use(t)
	// The hub's clock jumps from an hour slow to an hour fast between the runs. To
	// Sexton that is a long downtime, before which it knew only of the creation.
	h.Gateway.SkewClock(-time.Hour)
	s := h.Run(ocm)
	owner := h.Managed()
	s.WaitInventory(h, lab.ManagedCluster)
	created := owner.Get().GetCreationTimestamp().Time
	s.Kill()
	owner.Remove()
	h.Gateway.SkewClock(time.Hour)
	h.Gateway.LoseHistory()
	s.Start()

	deleted := s.WaitEvent(owner, events.ObjectDeleted).Data
	if !deleted.Inferred || !deleted.Fence.Equal(created.Add(time.Minute)) {
		t.Errorf("the owner was last known to exist at %s, and the fence is %s (inferred: %t)", created, deleted.Fence, deleted.Inferred)
	}
}

func TestRule4AnErrorIsNotAnEmptyList(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	for _, status := range []int{http.StatusNotFound, http.StatusForbidden, http.StatusInternalServerError} {
		owner := h.Managed()
		work := h.Create(lab.Work, owner.Name+"/work")
		h.Gateway.Fail(status, lab.Match(http.MethodGet, owner.Name+"/manifestworks"))
		owner.Delete()
		s.WaitTaskThat(owner, "has been tried", func(t *apiv1.Task) bool { return t.State != apiv1.Pending })
		if owner.Get() == nil {
			t.Fatalf("a %d for the list let the owner go", status)
		}
		h.Gateway.Intercept(nil)
		owner.WaitGone()
		lab.Gone(work)
	}
}

func TestRule4A404ForThePathIsNotAGoneOwner(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	s := h.Run(bus.Config() + ocm)
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work")
	h.Gateway.Intercept(func(w http.ResponseWriter, r lab.Request, forward func()) {
		if r.Is(http.MethodGet, "/managedclusters/"+owner.Name) {
			http.Error(w, "404 page not found", http.StatusNotFound)
		} else {
			forward()
		}
	})
	bus.Publish(deletedEvent(owner))
	tried := s.WaitTaskThat(owner, "has been tried", func(t *apiv1.Task) bool { return t.State != apiv1.Pending })
	if lab.Untouched(work); tried.State != apiv1.Retrying {
		t.Errorf("the task is %s", tried.State)
	}
}

func TestRule4AnOptionalTypeIsAbsentOnlyWithoutItsCRD(t *testing.T) {
	h := cluster.Use(t)
	h.Gateway.Fail(http.StatusNotFound, func(r lab.Request) bool { return strings.HasPrefix(r.Path, "/apis/"+lab.Work.Group) })
	s := h.Run(`
rules:
  - preset: ocm
    gc: {targets: [{resource: manifestworks.work.open-cluster-management.io, namespace: "${owner.name}", optional: true}]}
`)
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work")
	owner.Delete()
	if tried := s.WaitTaskThat(owner, "has been tried", func(t *apiv1.Task) bool { return t.State != apiv1.Pending }); tried.Reason != "TypeNotServed" {
		t.Fatalf("the task is %s/%s", tried.State, tried.Reason)
	}
	h.Gateway.Intercept(nil)
	owner.WaitGone()
	lab.Gone(work)
}

func TestRule5AnUntiedTargetIsRefused(t *testing.T) {
	s := lab.NewSexton(t, `
rules:
  - name: all
    watch: {resources: [tenants.example.com]}
    gc:
      targets:
        - {resource: configmaps, namespace: "*", where: 'object.metadata.name != owner.name'}
`, "run")
	if _, err := lab.Run(nil, "config", "check", s.ConfigFile); err == nil || !strings.Contains(err.Error(), "line 8") || !strings.Contains(err.Error(), "looseTie") {
		t.Errorf("got %v", err)
	}
	content, err := os.ReadFile(s.ConfigFile)
	lab.Check(t, err)
	loose := lab.WriteFile(t, "loose.yaml", strings.Replace(string(content), "{resource:", "{looseTie: true, resource:", 1))
	_, err = lab.Run(nil, "config", "check", loose)
	lab.Check(t, err)
}

func TestRule5LeavingTheNamespaceByNameAloneIsRefused(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: apps
    watch: {resources: [apps.example.com]}
    gc: {targets: [{resource: configmaps, namespace: "*", matchLabels: {app: "${owner.name}"}}]}
`)
	name := lab.Name("shop")
	namesakes := h.Create(lab.ConfigMap, "other-team/"+name, lab.Label("app", name))
	owner := h.Create(lab.App, "team/"+name)
	s.WaitInventory(h, lab.App)
	owner.Delete()
	tried := s.WaitTaskThat(owner, "has been tried", func(t *apiv1.Task) bool { return t.State != apiv1.Pending })
	lab.Untouched(namesakes)
	for _, said := range []string{tried.Message, s.Log()} {
		if tried.Reason != policy.RuleRefused || !strings.Contains(said, "line 6") || !strings.Contains(said, "${owner.namespace}") {
			t.Errorf("the rule was not refused with its line and the cure: %s", said)
		}
	}
}

func TestRule5WhatWouldSelectEverythingFailsTheTask(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: empty-template
    watch: {resources: [tenants.example.com], selector: case=empty-template}
    gc: {targets: [{resource: configmaps, namespace: default, name: "${owner.labels.target}", looseTie: true}]}
  - name: no-namespace
    watch: {resources: [tenants.example.com], selector: case=no-namespace}
    gc: {targets: [{resource: configmaps, name: "${owner.name}"}]}
  - name: not-namespaced
    watch: {resources: [tenants.example.com], selector: case=not-namespaced}
    gc: {targets: [{resource: managedclusters.cluster.open-cluster-management.io, namespace: "${owner.name}"}]}
`)
	bystanders := []lab.Object{h.Create(lab.ConfigMap, "default/no-namespace"), h.Create(lab.ManagedCluster, lab.Name("cluster"))}
	for name, cause := range map[string]string{"empty-template": "yields nothing", "no-namespace": "has no namespace", "not-namespaced": "is not namespaced"} {
		owner := h.Create(lab.Tenant, name, lab.Label("case", name), lab.Label("target", ""))
		owner.Delete()
		tried := s.WaitTaskThat(owner, "has been tried", func(t *apiv1.Task) bool { return t.State != apiv1.Pending })
		if lab.Untouched(bystanders...); tried.State != apiv1.Dead || !strings.Contains(tried.Message, cause) {
			t.Errorf("%s: the task is %s: %s", name, tried.State, tried.Message)
		}
	}
}

func TestRule4ADroppedVersionOfABuiltInTypeIsNotAbsence(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`rules: [{preset: ocm, gc: {targets: [{resource: batch/v1beta1/cronjobs, namespace: "${owner.name}", optional: true}]}}]`)
	owner := h.Managed()
	owner.Delete()
	if tried := s.WaitTaskThat(owner, "has been tried", func(t *apiv1.Task) bool { return t.State != apiv1.Pending }); tried.Reason != "TypeNotServed" {
		t.Errorf("the task is %s/%s", tried.State, tried.Reason)
	}
}
