package finalizer

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestASlowFluxUninstallsWithinItsGrace(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule("grace: 1h, forceAfter: 2h"))
	owner := workload(h)
	release, chart := stuck(h, owner, "app")
	owner.Delete()
	waitBlockedBy(s, owner, "Releasing", release)

	h.RunFlux(lab.Flux{Reachable: true, Delay: 300 * time.Millisecond})
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(release, chart)
	expectNoWrites(t, h)
}

func TestARunningFluxLetsGoOnceSuspended(t *testing.T) {
	for name, flux := range map[string]lab.Flux{"prompt": {}, "slow": {Delay: 500 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			h := cluster.Use(t)
			h.RunFlux(flux)
			s := h.Run(fluxRule("grace: 200ms, forceAfter: 1h"))
			owner := workload(h)
			release, chart := h.CreateFluxRelease(owner, "app", "flux-system")
			kustomization := h.Create(lab.Kustomization, owner.Namespace+"/apps", lab.FluxHeld, lab.FluxTarget(owner.Name))
			release.Delete()
			kustomization.Delete()
			owner.Delete()

			s.WaitTask(owner, apiv1.Done, "")
			lab.Gone(release, chart, kustomization)
			got := steps(s.Receipts(owner))
			if slices.Sort(got); !slices.Equal(got, []string{"delete HelmChart", "suspend HelmRelease", "suspend Kustomization"}) {
				t.Errorf("changes: %q", got)
			}
			if reasons := release.EventReasons(); !slices.Equal(reasons, []string{"UninstallSkipped"}) {
				t.Errorf("Events: %v", reasons)
			}
		})
	}
}

func TestWithFluxDownEachStepWaitsItsTimeAndOnlyFluxsFinalizerGoes(t *testing.T) {
	h := cluster.Use(t)
	owner := workload(h, capiHeld)
	release, chart := stuck(h, owner, "app", lab.Finalizers(foreign, lab.FluxFinalizer))
	owner.Delete()
	// The release was terminating before this, and still gets all of its time.
	started := time.Now().Truncate(time.Millisecond)
	s := h.Run(fluxRule("grace: 500ms, forceAfter: 1s"))

	expectMentions(t, waitBlockedBy(s, owner, "OtherFinalizers", release).Message, foreign)
	lab.Gone(chart)
	expectFinalizers(t, release, foreign)
	receipts := s.Receipts(owner)
	expectSteps(t, receipts, "suspend HelmRelease", "remove-finalizer HelmRelease!", "delete HelmChart", "remove-finalizer HelmChart!")
	for i, earliest := range []time.Duration{500 * time.Millisecond, time.Second, time.Second, 2 * time.Second} {
		if after := receipts[i].Time.Sub(started); after < earliest {
			t.Errorf("%s came after %s, before %s", steps(receipts)[i], after, earliest)
		}
	}
	for _, forced := range []lab.Object{release, chart} {
		if !slices.Contains(forced.EventReasons(), "FinalizerForced") {
			t.Errorf("%s has no Event", forced)
		}
	}
	if found := warnings(h, owner.Namespace); len(found) != 3 {
		t.Errorf("Warnings: %q", found)
	}
	release.Release()
	s.WaitTask(owner, apiv1.Done, "")
}

func TestTheClockAndTheChartSurviveACrash(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule("grace: 1h, forceAfter: 2h"))
	owner := workload(h, capiHeld)
	waiting, _ := stuck(h, owner, "waiting")
	leaving, chart := stuck(h, owner, "leaving")
	owner.Delete()
	deadline := func(of *apiv1.Task) string {
		for _, blocker := range of.Blockers {
			if blocker.UID == waiting.UID {
				return blocker.Detail
			}
		}
		return ""
	}
	first := waitBlockedBy(s, owner, "Releasing", leaving)
	s.Kill()
	leaving.Release()
	lab.Eventually(t, "a later second", func() bool { return time.Since(first.UpdatedAt) > time.Second })
	s.Start()

	if second := waitBlockedBy(s, owner, "Releasing", chart); deadline(first) == "" || deadline(second) != deadline(first) {
		t.Errorf("the deadline moved from %q to %q", deadline(first), deadline(second))
	}
	chart.WaitTerminating()
}

func TestOnlyTheSecretTiesAReleaseToItsCluster(t *testing.T) {
	for _, includeLabelled := range []string{"false", "true"} {
		t.Run("includeLabelled="+includeLabelled, func(t *testing.T) {
			h := cluster.Use(t)
			s := h.Run(fluxRule(atOnce + ", includeLabelled: " + includeLabelled))
			owner := workload(h)
			terminating := func(kind lab.Kind, name string, parts ...string) lab.Object {
				object := h.Create(kind, name, append(parts, lab.FluxHeld)...)
				object.Delete()
				return object
			}
			in, label := owner.Namespace+"/", lab.Label("giantswarm.io/cluster", owner.Name)
			ours := terminating(lab.HelmRelease, in+"ours", lab.FluxTarget(owner.Name))
			labelled := []lab.Object{
				terminating(lab.HelmRelease, in+"local", label),
				terminating(lab.Kustomization, in+"local", lab.Label("cluster.x-k8s.io/cluster-name", owner.Name)),
			}
			kept := []lab.Object{
				terminating(lab.HelmRelease, in+"mislabelled", label, lab.FluxTarget("other")),
				terminating(lab.HelmRelease, in+"protected", protected, lab.FluxTarget(owner.Name)),
			}
			strangers := []lab.Object{
				terminating(lab.HelmRelease, in+"longer-name", lab.FluxTarget(owner.Name+"-eu")),
				terminating(lab.HelmRelease, "elsewhere/namesake", label, lab.FluxTarget(owner.Name)),
				terminating(lab.Kustomization, in+"unrelated"),
			}
			owner.Delete()

			done := s.WaitTask(owner, apiv1.Done, "")
			lab.Gone(ours)
			if includeLabelled == "true" {
				lab.Gone(labelled...)
			} else {
				kept = append(kept, labelled...)
			}
			if expectKept(t, done, kept...); done.KeptCount != len(kept) {
				t.Errorf("kept: %v", done.Kept)
			}
			for _, spared := range append(kept, strangers...) {
				if expectFinalizers(t, spared, lab.FluxFinalizer); isSet(spared, "suspend") {
					t.Errorf("%s was suspended", spared)
				}
			}
		})
	}
}

func TestALiveReleaseIsLeftAndHandledOnceItTerminates(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: capi-flux, stuckAfter: 1ms, flux: {" + atOnce + "}}]")
	owner := workload(h)
	release, chart := h.CreateFluxRelease(owner, "app", owner.Namespace)
	owner.Delete()

	if waiting := waitBlockedBy(s, owner, "LiveObjects", release); waiting.Stuck || !waiting.WaitingSince.IsZero() {
		t.Errorf("the wait counts towards being stuck: %+v", waiting.TaskStatus)
	}
	expectNoWrites(t, h)
	release.Delete()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(release, chart)
}

func TestLiveSuspendStillCollectsTheChartLater(t *testing.T) {
	h := cluster.Use(t)
	h.RunFlux(lab.Flux{})
	s := h.Run(fluxRule("grace: 1h, forceAfter: 2h, live: suspend"))
	owner := workload(h)
	release, chart := h.CreateFluxRelease(owner, "app", owner.Namespace)
	owner.Delete()

	waitBlockedBy(s, owner, "LiveObjects", release)
	lab.Untouched(release, chart)
	if expectFinalizers(t, release, lab.FluxFinalizer); !isSet(release, "suspend") {
		t.Error("the release is not suspended")
	}
	// The release is gone before Sexton could see it terminating.
	s.Stop()
	release.Delete()
	release.WaitGone()
	s.Start()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(chart)
	expectSteps(t, s.Receipts(owner), "suspend HelmRelease", "delete HelmChart")
}

func TestAPlanAndADryRunShowWhatLiveDeleteThenDoes(t *testing.T) {
	h := cluster.Use(t)
	owner := workload(h, capiHeld, paused)
	release, chart := h.CreateFluxRelease(owner, "app", owner.Namespace)
	want := []string{
		"delete HelmRelease", "suspend HelmRelease", "remove-finalizer HelmRelease!",
		"delete HelmChart", "remove-finalizer HelmChart!", "unpause Cluster",
	}

	dry := h.Run(fluxRule("live: delete, unpause: true"), "--dry-run")
	var plan inspect.Plan
	lab.Check(t, json.Unmarshal([]byte(dry.CLI("plan", "--config", dry.ConfigFile, "-n", owner.Namespace, "cluster/"+owner.Name, "-o", "json")), &plan))
	expectSteps(t, plan.Rules[0].Changes(), want...)
	owner.Delete()
	expectSteps(t, dry.WaitTask(owner, apiv1.Done, "Planned").Plan, want...)
	expectNoWrites(t, h)
	dry.Stop()

	s := h.Run(fluxRule(atOnce + ", live: delete, unpause: true"))
	s.WaitTask(owner, apiv1.Done, "Released")
	expectSteps(t, s.Receipts(owner), want...)
	lab.Gone(release, chart)
}

func TestAChartGoesOnlyIfItIsTheReleasesAlone(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce))
	owner := workload(h)
	unlabelled := "metadata: {labels: null}"
	pair := func(name string) (release, chart lab.Object) { return h.CreateFluxRelease(owner, name, "sources") }
	chartRef := func(chart lab.Object) string {
		return "spec: {chart: null, chartRef: {kind: HelmChart, namespace: " + chart.Namespace + ", name: " + chart.Name + "}}"
	}

	_, current := pair("current")
	_, old := pair("old")
	old.Patch(unlabelled)
	release, unrecorded := pair("unrecorded")
	release.Patch("status: {helmChart: null}", "status")

	release, unproven := pair("unproven")
	release.Patch("status: {helmChart: null}", "status")
	unproven.Patch(unlabelled)
	_, collided := pair("collided")
	collided.Patch(lab.FluxChartLabels(h.Object(lab.HelmRelease, "another/release")))
	_, oldCollided := pair("x-y")
	oldCollided.Patch(unlabelled)
	h.Create(lab.HelmRelease, owner.Namespace+"-x/y").Patch("status: {helmChart: sources/"+oldCollided.Name+"}", "status")
	_, borrowed := pair("borrowed")
	h.Create(lab.HelmRelease, "another/borrower", chartRef(borrowed))
	_, precious := pair("precious")
	precious.Patch(protected)

	release, referenced := pair("referring")
	release.Patch(chartRef(referenced))
	release, ofProtected := pair("protected")
	release.Patch(protected)
	prefixed := h.Create(lab.HelmChart, "sources/"+current.Name+"-eu", lab.FluxHeld)

	for _, each := range h.List(lab.HelmRelease, owner.Namespace) {
		h.Object(lab.HelmRelease, owner.Namespace+"/"+each.GetName()).Delete()
	}
	owner.Delete()

	done := s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(current, old, unrecorded)
	lab.Untouched(unproven, collided, oldCollided, borrowed, precious, referenced, ofProtected, prefixed)
	expectKept(t, done, unproven, collided, oldCollided, borrowed, precious)
}

func TestSuspendingIsChargedToTheBudget(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: capi-flux, budget: {tasks: 1, per: 1h}, flux: {grace: 0s, forceAfter: 1h}}]")
	first, second := workload(h), workload(h)
	admitted, _ := stuck(h, first, "app")
	caught, _ := stuck(h, second, "app")
	first.Delete()
	waitBlockedBy(s, first, "Releasing", admitted)
	second.Delete()
	s.WaitTask(second, apiv1.Held, "")
	if !isSet(admitted, "suspend") || isSet(caught, "suspend") {
		t.Error("a budget of one task did not let exactly the first suspend its release")
	}
}

func TestAConflictIsRetriedAndKeepsTheOtherWritersChange(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce))
	owner := workload(h)
	release, _ := stuck(h, owner, "app", "spec: {suspend: true}", lab.Finalizers(lab.FluxFinalizer, foreign, "example.com/finished"))
	arrived, proceed := h.Gateway.Hold(lab.Match(http.MethodPatch, "/helmreleases/app"))
	owner.Delete()
	arrived()
	release.Patch(lab.Finalizers(lab.FluxFinalizer, foreign))
	proceed()

	if waiting := waitBlockedBy(s, owner, "OtherFinalizers", release); waiting.LastError != "" {
		t.Errorf("the conflict counted as a failure: %s", waiting.LastError)
	}
	expectFinalizers(t, release, foreign)
}

func TestOneFailingReleaseHoldsUpNeitherTheRestNorTheUnpause(t *testing.T) {
	h := cluster.Use(t)
	// After an error the next attempt would be an hour away.
	s := h.Run("retry: {initial: 1h, max: 1h}\nrules: [{preset: capi-flux, flux: {grace: 0s, forceAfter: 500ms, unpause: true}}]")
	owner := workload(h, capiHeld, paused)
	broken, itsChart := stuck(h, owner, "broken")
	release, chart := stuck(h, owner, "fine")
	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodPatch, "/helmreleases/broken"))
	owner.Delete()

	failing := s.WaitTask(owner, apiv1.Retrying, "")
	expectMentions(t, failing.Message, broken.Name)
	lab.Gone(release, chart)
	lab.Untouched(itsChart)
	if isSet(owner, "paused") {
		t.Error("the Cluster is still paused")
	}
	h.Gateway.Intercept(nil)
	s.CLI("retry", failing.ID)
	broken.WaitGone()
	itsChart.WaitGone()
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	h := cluster.Use(t)
	s := h.Prepare(fluxRule(atOnce))
	rules := lab.Roles(t, "--config", s.ConfigFile)
	for i, rule := range rules {
		if slices.Contains(rule.Resources, "secrets") || slices.Contains(rule.Verbs, "delete") && !slices.Contains(rule.Resources, "helmcharts") {
			t.Errorf("the roles give too much: %v", rule)
		}
		rules[i].Verbs = slices.DeleteFunc(rule.Verbs, func(verb string) bool { return verb == "delete" })
	}
	h.Grant(rules...)
	s.Start()
	owner := workload(h)
	_, chart := stuck(h, owner, "app")
	owner.Delete()

	message := s.WaitTask(owner, apiv1.Retrying, "").Message
	expectMentions(t, strings.ReplaceAll(message, `"`, ""), "cannot delete resource helmcharts", "sexton rbac")
	h.Grant(rbacv1.PolicyRule{APIGroups: []string{lab.HelmChart.Group}, Resources: []string{"helmcharts"}, Verbs: []string{"delete"}})
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(chart)
}
