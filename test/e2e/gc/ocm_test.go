package gc

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, append(lab.OCM, lab.Tenant, lab.App)...) }

func waitBlockedBy(s *lab.Sexton, owner, blocker lab.Object) *apiv1.Task {
	return s.WaitTaskThat(owner, "waits for "+blocker.Name, func(t *apiv1.Task) bool {
		return t.State == apiv1.Waiting && slices.ContainsFunc(t.Blockers, func(b events.Blocker) bool { return b.UID == blocker.UID })
	})
}

func TestWavesGoInOrderEachAfterTheOneBeforeIsGone(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	owner, neighbour := h.Managed(), h.Managed()
	others := h.Fill(neighbour.Name, 1)
	waves := []lab.Object{
		h.Create(lab.AddOn, owner.Name+"/addon", lab.Held, lab.Priority("100")),
		h.Create(lab.Work, owner.Name+"/absent", lab.Held),
		h.Create(lab.Work, owner.Name+"/twenty", lab.Held, lab.Priority("20")),
		h.Create(lab.Work, owner.Name+"/hundred", lab.Held, lab.Priority("100")),
	}

	owner.Delete()
	for i, wave := range waves {
		waitBlockedBy(s, owner, wave)
		lab.Untouched(waves[i+1:]...)
		condition := owner.WaitCondition("Deleting", "ResourceRemaining")
		if condition.Status != metav1.ConditionFalse || !strings.Contains(condition.Message, wave.Name) || !strings.Contains(condition.Message, lab.AgentFinalizer) {
			t.Errorf("the condition does not name %s and its finalizer: %+v", wave, condition)
		}
		wave.Release()
	}
	owner.WaitGone()

	done := s.WaitTask(owner, apiv1.Done, "NoResource")
	lab.Untouched(append(others, neighbour)...)
	if deletes := h.Gateway.Requests(lab.Match(http.MethodDelete, "")); len(deletes) != len(waves) {
		t.Errorf("%d deletes for %d objects: a terminating one was deleted again", len(deletes), len(waves))
	}
	if done.Attempts != 1 || done.Changes != len(waves)+1 {
		t.Errorf("%d attempts and %d changes, want 1 and %d", done.Attempts, done.Changes, len(waves)+1)
	}
	if reasons := owner.EventReasons(); !slices.Equal(reasons, []string{"ResourceCleanupCompleted"}) {
		t.Errorf("Events: %v", reasons)
	}
	if h.Object(lab.Namespace, owner.Name).Get().GetDeletionTimestamp() != nil {
		t.Error("the namespace was deleted")
	}
}

func TestFirstWaveByPriority(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	const absent = "absent"
	for _, c := range []struct{ first, later []string }{
		{first: []string{absent, absent, absent, absent}},
		{first: []string{"abc", "300", "-1", absent}},
		{first: []string{"300", "abc", "0", "-1", absent}, later: []string{"100", "10"}},
		{first: []string{"10", "10"}, later: []string{"100", "40", "65", "90"}},
		{first: []string{"+5", "005"}, later: []string{"007", "6"}},
		{first: []string{" 50", "", "1.5"}, later: []string{"1"}},
	} {
		owner := h.Managed()
		var works []lab.Object
		for i, priority := range slices.Concat(c.first, c.later) {
			parts := []string{lab.Held}
			if priority != absent {
				parts = append(parts, lab.Priority(priority))
			}
			works = append(works, h.Create(lab.Work, fmt.Sprint(owner.Name, "/work-", i), parts...))
		}
		owner.Delete()
		if waiting := waitBlockedBy(s, owner, works[0]); waiting.BlockerCount != len(c.first) {
			t.Errorf("%q before %q: the first wave has %d objects", c.first, c.later, waiting.BlockerCount)
		}
		lab.Untouched(works[len(c.first):]...)
	}
}

func TestOtherWritersConditionsAndFinalizersSurvive(t *testing.T) {
	h := cluster.Use(t)
	const theirs = "cluster.open-cluster-management.io/api-resource-cleanup"
	s := h.Run("", "--preset", "ocm")
	owner := h.Managed(lab.Finalizers(theirs))
	// Their condition arrives between our read and our write.
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodPatch, "/status"))
	owner.Delete()
	arrived()
	owner.Patch(`status: {conditions: [{type: Joined, status: "True", reason: Theirs, message: m, lastTransitionTime: "2020-01-01T00:00:00Z"}]}`, "status")
	release()

	s.WaitTask(owner, apiv1.Done, "NoResource")
	after := owner.Get()
	if !slices.Equal(after.GetFinalizers(), []string{theirs}) {
		t.Errorf("finalizers: %v", after.GetFinalizers())
	}
	if ours := lab.Condition(after, "Deleting"); ours.Status != metav1.ConditionTrue || ours.Reason != "NoResource" {
		t.Errorf("our condition: %+v", ours)
	}
	if lab.Condition(after, "Joined").Reason != "Theirs" {
		t.Error("their condition is lost")
	}
}

func TestAdoptsWhatOCMLeft(t *testing.T) {
	h := cluster.Use(t)
	live := h.Create(lab.ManagedCluster, lab.Name("cluster"), lab.Finalizers(lab.OCMFinalizer))
	hanging := h.Create(lab.ManagedCluster, lab.Name("cluster"), lab.Finalizers(lab.OCMFinalizer))
	bare := h.Create(lab.ManagedCluster, lab.Name("cluster"), lab.Held)
	contents := append(h.Fill(hanging.Name, 3), h.Fill(bare.Name, 1)...)
	hanging.Delete()
	bare.Delete()

	s := h.Run("", "--preset", "ocm")
	hanging.WaitGone()
	s.WaitTask(bare, apiv1.Done, "")
	lab.Gone(contents...)
	if patches := h.Gateway.Requests(lab.Match(http.MethodPatch, live.Name)); len(patches) > 0 {
		t.Errorf("a cluster that had the finalizer was patched: %v", patches)
	}
}

func TestAnAddOnThatAppearsMidwayGoesFirst(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	owner := h.Managed()
	first, last := h.Create(lab.Work, owner.Name+"/first", lab.Held), h.Create(lab.Work, owner.Name+"/last", lab.Priority("1"))
	owner.Delete()
	waitBlockedBy(s, owner, first)
	late := h.Create(lab.AddOn, owner.Name+"/late", lab.Held)
	first.Release()
	waitBlockedBy(s, owner, late)
	lab.Untouched(last)
	late.Release()
	owner.WaitGone()
	lab.Gone(last)
}

func TestCleansUpAfterAClusterWhoseFinalizersWereForcedOff(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	owner := h.Managed()
	addOn, work := h.Create(lab.AddOn, owner.Name+"/addon", lab.Held), h.Create(lab.Work, owner.Name+"/work", lab.Held)
	owner.Remove()

	s.WaitTaskThat(owner, "waits, with its owner gone", func(t *apiv1.Task) bool { return t.Gone != nil && t.Reason == "ResourceRemaining" })
	lab.Untouched(work)
	addOn.Release()
	work.WaitTerminating()
	work.Release()
	s.WaitTask(owner, apiv1.Done, "")
}

func TestCleansUpAfterAClusterThatWentWhileSextonWasDown(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	owner := h.Managed()
	contents := h.Fill(owner.Name, 2)
	s.WaitInventory(h, lab.ManagedCluster)
	s.Kill()
	owner.Remove()
	h.Gateway.LoseHistory()
	s.Start()

	if done := s.WaitTask(owner, apiv1.Done, ""); !done.Gone.Inferred {
		t.Error("the deletion is not marked as inferred")
	}
	lab.Gone(contents...)
}

func TestALateArrivalIsCollectedWhenTheClusterGoes(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	owner := h.Managed(lab.Held)
	owner.Delete()
	s.WaitTask(owner, apiv1.Done, "")
	late := h.Create(lab.Work, owner.Name+"/late")
	owner.Release()
	late.WaitGone()
}

func TestListsArePagedAndDeletesParallel(t *testing.T) {
	t.Run("whole, for the copies", func(t *testing.T) { testPagedLists(t, "", "application/json") })
	t.Run("as metadata, without snapshots", func(t *testing.T) { testPagedLists(t, "snapshots: none", "PartialObjectMetadataList") })
}

func testPagedLists(t *testing.T, config, accepted string) {
	h := cluster.Use(t)
	s := h.Run(config, "--preset", "ocm")
	owner := h.Managed()
	const works = 520
	h.CreateMany(lab.Work, works, func(i int) (string, []string) { return fmt.Sprint(owner.Name, "/work-", i), nil })
	_, release := h.Gateway.Hold(lab.Match(http.MethodDelete, ""))
	owner.Delete()
	lab.Eventually(t, "deletes to be in flight together", func() bool { return len(h.Gateway.Requests(lab.Match(http.MethodDelete, ""))) >= 16 })
	release()
	s.WaitTask(owner, apiv1.Done, "")

	lists := h.Gateway.Requests(lab.Match(http.MethodGet, owner.Name+"/manifestworks"))
	for _, list := range lists {
		if list.Query.Get("limit") == "" || !strings.Contains(list.Accept, accepted) {
			t.Errorf("not a paged list of %s: %+v", accepted, list)
		}
	}
	if !slices.ContainsFunc(lists, func(r lab.Request) bool { return r.Query.Has("continue") }) {
		t.Error("no second page was read")
	}
	if receipts := s.Receipts(owner); len(receipts) != works+1 || len(h.List(lab.Work, owner.Name)) > 0 {
		t.Errorf("%d receipts, and %d works left", len(receipts), len(h.List(lab.Work, owner.Name)))
	}
	for _, event := range s.Events("type=task.receipts") {
		if len(event.Data.Receipts) > events.MaxReceipts {
			t.Errorf("%d receipts in one event", len(event.Data.Receipts))
		}
	}
}

func TestAFailingDeleteIsReportedAndStopsNoOther(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("retry: {initial: 50ms, max: 200ms}", "--preset", "ocm")
	owner := h.Managed()
	bad, good := h.Create(lab.Work, owner.Name+"/bad"), h.Create(lab.Work, owner.Name+"/good")
	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodDelete, "/bad"))
	owner.Delete()

	s.WaitTask(owner, apiv1.Retrying, "")
	lab.Gone(good)
	if condition := owner.WaitCondition("Deleting", "DeletingError"); condition.Status != metav1.ConditionFalse || !strings.Contains(condition.Message, bad.Name) {
		t.Errorf("the condition: %+v", condition)
	}
	if !slices.Contains(owner.EventReasons(), "ResourceCleanupFail") {
		t.Errorf("Events: %v", owner.EventReasons())
	}
	h.Gateway.Intercept(nil)
	owner.WaitGone()
	lab.Gone(bad)
}

func TestGCResourceList(t *testing.T) {
	h := cluster.Use(t)
	h.Run("", "--preset", "ocm", "--gc-resource-list", "/v1/secrets,work.open-cluster-management.io/v1/manifestworks")
	owner := h.Managed()
	secret, work, addOn := h.Create(lab.Secret, owner.Name+"/s", lab.Held), h.Create(lab.Work, owner.Name+"/w"), h.Create(lab.AddOn, owner.Name+"/a")
	owner.Delete()
	owner.WaitCondition("Deleting", "ResourceRemaining")
	lab.Untouched(work)
	secret.Release()
	owner.WaitGone()
	lab.Gone(work)
	lab.Untouched(addOn)

	for list, want := range map[string]string{"": "empty", "/v1/secrets,,": "entry 2", "manifestworks": `"manifestworks"`, "a/v1/b/c": "entry 1"} {
		if _, err := lab.Run(nil, "run", "--preset", "ocm", "--gc-resource-list", list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the list %q: got %v, want an error with %s", list, err, want)
		}
	}
}

func TestAnUnservedVersionKeepsTheCluster(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm", "--gc-resource-list", "work.open-cluster-management.io/v9/manifestworks")
	owner := h.Managed()
	owner.Delete()
	if waiting := s.WaitTask(owner, apiv1.Waiting, "TypeNotServed"); !strings.Contains(waiting.Message, "v9") {
		t.Errorf("the message does not name the version: %s", waiting.Message)
	}
	owner.WaitFor("to be kept", func(u *unstructured.Unstructured) bool { return slices.Contains(u.GetFinalizers(), lab.OCMFinalizer) })
}
