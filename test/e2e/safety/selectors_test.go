package safety

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

const canaries = "rules: [{preset: ocm, watch: {selector: env=canary}}]"

var canary, prod = lab.Label("env", "canary"), lab.Label("env", "prod")

func TestRule14AnotherControllersFinalizerProvesNoMatchAndStays(t *testing.T) {
	h := cluster.Use(t)
	create := func() (owner, work lab.Object) {
		owner = h.Create(lab.ManagedCluster, lab.Name("cluster"), prod, lab.Finalizers(lab.OCMFinalizer))
		return owner, h.Create(lab.Work, owner.Name+"/work")
	}
	live, liveWork := create()
	listed, listedWork := create()
	listed.Delete()
	s := h.Run(canaries)
	watched, watchedWork := create()
	watched.Delete()

	for _, owner := range []lab.Object{listed, watched} {
		if said := s.WaitTask(owner, apiv1.Skipped, policy.NotMatched).Message; !strings.Contains(said, lab.OCMFinalizer) {
			t.Fatalf("the finalizer is not reported: %s", said)
		}
	}
	if said := s.CLI("why", "managedcluster/"+live.Name); !strings.Contains(said, "which Sexton did not add") {
		t.Errorf("why:\n%s", said)
	}
	lab.Untouched(live, liveWork, listedWork, watchedWork)
	if patches := h.Gateway.Requests(func(r lab.Request) bool {
		return lab.Writes(r) && strings.Contains(r.Path, "/managedclusters/")
	}); len(patches) > 0 {
		t.Errorf("a cluster outside the selector was changed: %s", patches[0].Path)
	}
}

func TestRule14TheLastLiveStateDecides(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(canaries)
	before, after := h.Managed(canary), h.Managed(canary)
	spared, alsoSpared := h.Create(lab.Work, before.Name+"/work"), h.Create(lab.Work, after.Name+"/work")

	// The pause keeps the watcher from taking the finalizer off.
	s.CLI("pause")
	for _, owner := range []lab.Object{before, after} {
		owner.Patch(prod)
		owner.Delete()
		s.WaitTask(owner, apiv1.Held, policy.Paused)
	}
	after.Patch(canary)
	s.Stop()
	s.Start()
	s.CLI("resume")
	for _, owner := range []lab.Object{before, after} {
		s.WaitTask(owner, apiv1.Skipped, policy.NotMatched)
		owner.WaitGone()
	}
	lab.Untouched(spared, alsoSpared)
}

func TestRule14AWhereIsSettledWhenTheDeletionBegins(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`rules: [{preset: ocm, watch: {where: "object.spec.hubAcceptsClient"}}]`)
	owner := h.Managed("spec: {hubAcceptsClient: true}")
	first, second := h.Create(lab.AddOn, owner.Name+"/addon", lab.Held), h.Create(lab.Work, owner.Name+"/work")
	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, "")
	owner.Patch("spec: {hubAcceptsClient: false}")
	first.Release()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(owner, second)
}

func TestRule14ANarrowedSelectorEndsTheWorkThatItNoLongerCovers(t *testing.T) {
	for name, finalizer := range map[string]string{"terminating": "sexton.dev/clusters", "gone": ""} {
		t.Run(name, func(t *testing.T) {
			h := cluster.Use(t)
			wide := `rules:
  - name: clusters
    watch: {resources: [managedclusters.cluster.open-cluster-management.io], selector: env}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`
			var parts []string
			if finalizer != "" {
				wide, parts = wide+"    finalizer: "+finalizer+"\n", []string{lab.Finalizers(finalizer)}
			}
			s := h.Run(wide)
			s.CLI("pause")
			deleted := func(label string) (owner, dependent lab.Object) {
				owner = h.Create(lab.ManagedCluster, lab.Name("cluster"), append(parts, label)...)
				dependent = h.Create(lab.ConfigMap, owner.Name+"/c")
				s.WaitInventory(h, lab.ManagedCluster)
				owner.Delete()
				s.WaitTask(owner, apiv1.Held, policy.Paused)
				return owner, dependent
			}
			meant, collected := deleted(canary)
			mistaken, spared := deleted(prod)

			s.Reload(strings.Replace(wide, "selector: env", "selector: env=canary", 1))
			s.CLI("resume")
			s.WaitTask(meant, apiv1.Done, "")
			s.WaitEvent(mistaken, events.ObjectDeleted)
			ended := s.WaitTaskThat(mistaken, "has ended", func(t *apiv1.Task) bool { return t.State.Ended() })
			lab.Gone(collected)
			lab.Untouched(spared)
			expectTask(t, ended, apiv1.Skipped, policy.NotMatched)
		})
	}
}

func TestRule14LosingALabelBringsNoTerminatingOwnerIntoARule(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(strings.Replace(tenantRule(ownConfigMaps), "'!spared'", "env!=prod", 1))
	stripped, spared := newTenant(h, prod, lab.Held)
	relabelled, collected := newTenant(h, prod, lab.Held)
	for _, owner := range []lab.Object{stripped, relabelled} {
		owner.Delete()
		s.WaitEvent(owner, events.ObjectDeleting)
	}
	stripped.Patch("metadata: {labels: null}")
	stripped.Release()
	relabelled.Patch(canary)

	collected.WaitGone()
	if rules := s.WaitEvent(stripped, events.ObjectDeleted).Data.Rules; len(rules) > 0 {
		t.Errorf("its deletion starts %v", rules)
	}
	lab.Untouched(spared)
}
