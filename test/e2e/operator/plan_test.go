package operator

import (
	"cmp"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func sameChanges(t *testing.T, plan, receipts []events.Receipt) {
	t.Helper()
	for i := range receipts {
		receipts[i].Time = time.Time{}
	}
	if len(plan) == 0 || !slices.Equal(plan, receipts) {
		t.Errorf("planned:\n%+v\nmade:\n%+v", plan, receipts)
	}
}

func TestAPlanEqualsTheReceiptsOfTheRunThatFollows(t *testing.T) {
	h := cluster.Use(t)
	h.RunAgent(0, lab.AddOn, lab.Work)
	owner := h.Create(lab.ManagedCluster, lab.Name("cluster"))
	dependents := h.Fill(owner.Name, 4, lab.Held)
	kept := h.Create(lab.Work, owner.Name+"/audit", lab.Label(policy.ProtectLabel, "true"))
	h.Grant(lab.Roles(t, "--preset", "ocm", "--read-only")...)

	name := "managedcluster/" + owner.Name
	lab.Says(t, run(t, alone(t, h), "plan", name), "Rule ocm: 26 changes", "1.  delete ManagedClusterAddOn", "2.  delete ManifestWork",
		"6.  remove-finalizer", "Left alone", "audit")
	plan := decode[inspect.Plan](t, run(t, alone(t, h), "plan", "--preset", "ocm", name, "-o", "json")).Rules[0]
	var sizes []int
	for _, wave := range plan.Waves {
		sizes = append(sizes, len(wave))
	}
	if !slices.Equal(sizes, []int{5, 5, 5, 5, 5, 1}) || plan.State != apiv1.Done {
		t.Errorf("waves of %v, then %s", sizes, plan.State)
	}
	noWrites(t, h)
	lab.Untouched(dependents...)

	s := h.Run("", "--preset", "ocm")
	owner.WaitFinalizer(lab.OCMFinalizer)
	owner.Delete()
	waitFinished(s, owner)
	sameChanges(t, plan.Changes(), s.Receipts(owner))
	lab.Untouched(kept)
}

func TestPlanFollowsTriggersOrderAndProtection(t *testing.T) {
	h := cluster.Use(t)
	s := h.Prepare(`rules:
  - name: second
    after: [first]
    watch: {resources: [tenants.example.com]}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
  - name: first
    watch: {resources: [tenants.example.com], maintenance: {field: spec.maintenance}}
    trigger: {delete: true, maintenance: [drain]}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}", name: cache}]}
  - name: others
    watch: {resources: [tenants.example.com], selector: tier=dev}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`)
	h.Grant(lab.Roles(t, "--config", s.ConfigFile, "--read-only")...)
	owner := h.Create(lab.Tenant, lab.Name("tenant"))
	h.Create(lab.ConfigMap, owner.Name+"/cache")
	h.Create(lab.ConfigMap, owner.Name+"/settings")
	plan := []string{"plan", "-c", s.ConfigFile, "tenant", owner.Name}

	lab.Says(t, s.CLI(plan...), "Rule first: 1 change", "cache", "Rule second (after first): 1 change", "settings", "Rule others: 0", "leaves this object out")
	for state, want := range map[string]int{"drain": 1, "other": 0} {
		rules := decode[inspect.Plan](t, s.CLI(append(plan, "--maintenance", state, "-o", "json")...)).Rules
		if len(rules[0].Changes()) != want || cmp.Or(len(rules[1].Changes()), len(rules[2].Changes())) != 0 {
			t.Errorf("the state %s: %+v", state, rules)
		}
	}
	refuses(t, s.Env, "does not exist", "plan", "-c", s.ConfigFile, "tenant/never")
	h.Gateway.Fail(http.StatusForbidden, lab.Match(http.MethodGet, "/configmaps"))
	refuses(t, s.Env, "the plan of rule first is incomplete", plan...)
	owner.Patch(lab.Label(policy.ProtectLabel, "true"))
	lab.Says(t, s.CLI(plan...), "Rule first: 0 changes", "Then held", policy.ProtectLabel)
	noWrites(t, h)
}
