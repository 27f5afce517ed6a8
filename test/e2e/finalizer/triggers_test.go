package finalizer

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestAClusterThatIsNotDeletedStartsNothing(t *testing.T) {
	h := cluster.Use(t)
	resting, never := workload(h, paused), h.Object(lab.CAPICluster, lab.Name("org")+"/never")
	stuck(h, resting, "app")
	stuck(h, never, "app")
	s := h.Run(fluxRule(atOnce + ", live: delete, unpause: true"))
	s.WaitInventory(h, lab.CAPICluster)

	for _, opened := range s.Tasks("") {
		if !strings.HasPrefix(opened.Owner.Name, "marker") {
			t.Errorf("%s has a task", opened.Owner.Ref)
		}
	}
	expectNoWrites(t, h)
	expectFinalizers(t, resting)
}

func TestAMovedClusterIsLeftAlone(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce + ", live: delete, unpause: true"))
	for _, move := range []func(lab.Object){
		// Up to v1.9.4 clusterctl strips the finalizers first. Later ones delete first.
		func(owner lab.Object) { owner.Release(); owner.Delete() },
		func(owner lab.Object) { owner.Delete() },
	} {
		owner := workload(h, capiHeld, paused)
		stuck(h, owner, "stuck")
		h.CreateFluxRelease(owner, "live", owner.Namespace)
		owner.Patch(moved)
		move(owner)
		s.WaitTask(owner, apiv1.Skipped, "Moved")
	}
	expectNoWrites(t, h)
}

func TestAClusterIsHandledWhenDeletingOrGone(t *testing.T) {
	h := cluster.Use(t)
	before, during, gone := workload(h, capiHeld), workload(h, capiHeld), workload(h)
	var doomed []lab.Object
	for _, owner := range []lab.Object{before, during, gone} {
		release, chart := stuck(h, owner, "app")
		doomed = append(doomed, release, chart)
	}
	before.Delete()
	s := h.Run(fluxRule(atOnce))
	during.Delete()
	gone.Delete()

	for _, owner := range []lab.Object{before, during, gone} {
		s.WaitTask(owner, apiv1.Done, "Released")
	}
	lab.Gone(doomed...)
	expectFinalizers(t, during, lab.CAPIFinalizer)

	// What arrives between the end of the work and the Cluster's own is found too.
	release, chart := stuck(h, during, "late")
	during.Release()
	release.WaitGone()
	chart.WaitGone()
}

func TestAPausedClusterIsReportedAsTheBlocker(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce))
	owner := workload(h, capiHeld, paused)
	release, chart := stuck(h, owner, "app")
	owner.Delete()

	expectMentions(t, waitBlockedBy(s, owner, "ClusterPaused", owner).Message, "spec.paused", "unpause: true")
	release.WaitGone()
	chart.WaitGone()
	if !isSet(owner, "paused") {
		t.Error("the Cluster was unpaused")
	}
	owner.Patch("spec: {paused: false}")
	s.WaitTask(owner, apiv1.Done, "")
}

func TestUnpauseClearsBothSwitchesAfterTheReleases(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule("grace: 1h, forceAfter: 2h, unpause: true"))
	owner := workload(h, capiHeld, paused, lab.Annotation("cluster.x-k8s.io/paused", ""), lab.Annotation("team", "a"))
	release, _ := stuck(h, owner, "app")
	live, _ := h.CreateFluxRelease(owner, "live", owner.Namespace)
	owner.Delete()
	waitBlockedBy(s, owner, "Releasing", release)
	expectNoWrites(t, h)

	h.RunFlux(lab.Flux{Reachable: true})
	waitBlockedBy(s, owner, "LiveObjects", live)
	if annotations := owner.Get().GetAnnotations(); isSet(owner, "paused") || len(annotations) != 1 || annotations["team"] != "a" {
		t.Errorf("paused is %t, and the annotations are %v", isSet(owner, "paused"), annotations)
	}
	expectSteps(t, s.Receipts(owner), "unpause Cluster")
	expectFinalizers(t, owner, lab.CAPIFinalizer)
}

func TestAMoveThatOvertakesTheUnpauseWins(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce + ", unpause: true"))
	owner := workload(h, capiHeld, paused)
	arrived, proceed := h.Gateway.Hold(lab.Match(http.MethodPatch, "/clusters/"+owner.Name))
	owner.Delete()
	arrived()
	owner.Patch(moved)
	proceed()

	s.WaitTask(owner, apiv1.Skipped, "Moved")
	if !isSet(owner, "paused") {
		t.Error("a moved Cluster was unpaused")
	}
}

func TestAnInferredDeletionHoldsUntilApproved(t *testing.T) {
	h := cluster.Use(t)
	owner := workload(h)
	release, chart := stuck(h, owner, "stuck")
	live, _ := h.CreateFluxRelease(owner, "live", owner.Namespace)
	s := h.Run(fluxRule(atOnce + ", live: delete"))
	s.WaitInventory(h, lab.CAPICluster)
	s.Stop()
	owner.Delete()
	h.Gateway.LoseHistory()
	s.Start()

	held := s.WaitTask(owner, apiv1.Held, "Inferred")
	if !names(held.Blockers, live) {
		t.Errorf("blockers: %v", held.Blockers)
	}
	expectNoWrites(t, h)
	if !slices.Contains(steps(held.Plan), "remove-finalizer HelmRelease!") {
		t.Errorf("the plan does not show what an approval would force: %q", steps(held.Plan))
	}

	s.CLI("approve", held.ID, "--yes")
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(release, chart, live)
}

func TestASuccessorsReleasesAreNotTouched(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce))
	owner := workload(h)
	release, _ := h.CreateFluxRelease(owner, "app", owner.Namespace)
	owner.Delete()
	waitBlockedBy(s, owner, "LiveObjects", release)

	h.Create(lab.CAPICluster, owner.Namespace+"/"+owner.Name)
	release.Delete()
	s.WaitTask(owner, apiv1.Skipped, "Superseded")
	expectNoWrites(t, h)
}

func TestAReleaseNewerThanTheDeletionHoldsTheTask(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce))
	owner := workload(h)
	older, _ := h.CreateFluxRelease(owner, "older", owner.Namespace)
	owner.Delete()
	fence := s.WaitEvent(owner, events.ObjectDeleted).Data.Fence
	waitBlockedBy(s, owner, "LiveObjects", older)
	lab.Eventually(t, "the fence to pass", func() bool {
		return h.Create(lab.ConfigMap, "default/"+lab.Name("clock")).Get().GetCreationTimestamp().After(fence)
	})

	newer, _ := stuck(h, owner, "newer")
	waitBlockedBy(s, owner, "Fenced", newer)
	older.Delete()
	older.WaitGone()
	expectFinalizers(t, newer, lab.FluxFinalizer)
}

func TestAFailedReadIsNeverAbsence(t *testing.T) {
	h := cluster.Use(t)
	for _, fault := range []struct {
		status int
		path   string
	}{
		{http.StatusServiceUnavailable, "/apis/helm.toolkit.fluxcd.io"},
		{http.StatusForbidden, "/helmreleases"},
		{http.StatusGatewayTimeout, "/helmcharts"},
	} {
		s := h.Run(fluxRule(atOnce))
		owner := workload(h)
		release, chart := stuck(h, owner, "app")
		kustomization := h.Create(lab.Kustomization, owner.Namespace+"/apps", lab.FluxHeld, lab.FluxTarget(owner.Name))
		kustomization.Delete()
		h.Gateway.Fail(fault.status, lab.Match(http.MethodGet, fault.path))
		owner.Delete()

		s.WaitTask(owner, apiv1.Retrying, "")
		lab.Gone(kustomization)
		lab.Untouched(chart)
		h.Gateway.Intercept(nil)
		s.WaitTask(owner, apiv1.Done, "")
		lab.Gone(release, chart)
		s.Stop()
	}
}
