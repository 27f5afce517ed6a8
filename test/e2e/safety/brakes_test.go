package safety

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

const (
	euToken = "eu-0123456789abcdef"
	usToken = "us-0123456789abcdef"
)

// runOnTwo starts a sexton with the hubs eu and us, and a token for each.
func runOnTwo(t *testing.T, eu, us *lab.Hub, rules string) *lab.Sexton {
	tokens := lab.WriteFile(t, "tokens.yaml", fmt.Sprintf(
		"tokens: [{name: eu, role: admin, token: %s, hubs: [eu]}, {name: us, role: admin, token: %s, hubs: [us]}]", euToken, usToken))
	s := lab.NewSexton(t, twoHubs(eu, us)+rules, "run", "--tokens-file", tokens)
	eu.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "eu")...)
	us.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "us")...)
	s.Start()
	return s
}

// twoHubs gives each a namespace of its own, so that no pause passes through a shared ConfigMap.
func twoHubs(eu, us *lab.Hub) string {
	return fmt.Sprintf("hubs: [{name: eu, kubeconfig: %s}, {name: us, kubeconfig: %s, maxInFlight: 2, namespace: %s}]\n",
		eu.Gateway.Kubeconfig, us.Gateway.Kubeconfig, us.Create(lab.Namespace, lab.Name("sexton")).Name)
}

var acrossHubs = tenantRule(`hubs: [eu], gc: {targets: [{resource: configmaps, hub: us, namespace: "${owner.name}"}]}`)

func TestRule16APauseStopsTheChangesThatAnotherHubsRuleMakesThere(t *testing.T) {
	eu, us := cluster.Use(t), cluster.Use(t)
	us.Gateway.PoseAsAnotherCluster()
	s := runOnTwo(t, eu, us, acrossHubs)
	owner := eu.Create(lab.Tenant, lab.Name("tenant"))
	us.CreateMany(lab.ConfigMap, 20, func(i int) (string, []string) { return fmt.Sprint(owner.Name, "/c", i), nil })
	arrived, release := us.Gateway.Hold(func(r lab.Request) bool { return r.Method == http.MethodDelete })
	owner.Delete()
	arrived()
	s.CLI("pause", "--hub", "us")
	release()

	expectTask(t, waitResting(s, owner), apiv1.Held, policy.Paused, "on hub us")
	if left := len(us.List(lab.ConfigMap, owner.Name)); left < 18 {
		t.Errorf("two deletes were under way, and %d of 20 objects are left", left)
	}
	expectSays(t, s.CLI("why", waitResting(s, owner).ID), "sexton resume --hub us")
	s.CLI("resume", "--hub", "us")
	s.WaitTask(owner, apiv1.Done, "")
}

func TestRule16ATokenSeesAndCausesOnlyWhatHappensOnItsHubs(t *testing.T) {
	eu, us := cluster.Use(t), cluster.Use(t)
	s := runOnTwo(t, eu, us, acrossHubs)
	owner := eu.Create(lab.Tenant, lab.Name("tenant"))
	held := us.Create(lab.ConfigMap, owner.Name+"/confidential", lab.Held)
	owner.Delete()
	path := "/v1/tasks/" + s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining").ID

	clusterUID := eu.Object(lab.Namespace, "kube-system").Get().GetUID()
	for route, body := range map[string]string{
		path + "/release": fmt.Sprintf(`{"finalizer": %q, "shown": [%q]}`, lab.AgentFinalizer, held.UID),
		path + "/retry":   "{}",
		path + "/approve": `{"reason": "", "message": ""}`,
		"/v1/scan": fmt.Sprintf(`{"cluster": %q, "rule": "tenants", "scannedAt": "2100-01-01T00:00:00Z",
			"owner": {"resource": "tenants.example.com", "name": "anything"}}`, clusterUID),
	} {
		s.Call(euToken, "POST", route, body).Expect(403, "also changes a hub that")
	}
	s.Call(euToken, "POST", "/v1/replay?since=1h", "").Expect(200, "also changes a hub that")
	for _, route := range []string{"/v1/tasks", path, "/v1/events", "/v1/why?task=" + strings.TrimPrefix(path, "/v1/tasks/")} {
		if said := s.Call(euToken, "GET", route, "").Expect(200, owner.Name).Body; strings.Contains(said, held.Name) {
			t.Errorf("%s shows the other hub's object: %s", route, said)
		}
	}
	for _, route := range []string{"/v1/events", "/v1/events?hub=us"} {
		if said := s.Call(usToken, "GET", route, "").Expect(200, held.Name).Body; strings.Contains(said, owner.UID) {
			t.Errorf("%s shows the other hub's owner: %s", route, said)
		}
	}
	held.WaitFinalizer(lab.AgentFinalizer)

	s.CLI("release", "tenant/"+owner.Name, "--finalizer", lab.AgentFinalizer, "--yes")
	held.WaitGone()
}

func TestRule16APauseHoldsUnderEveryNameOfItsCluster(t *testing.T) {
	eu, twin := cluster.Use(t), cluster.Use(t)
	rules := tenantRule(ownConfigMaps)
	s := runOnTwo(t, eu, twin, rules)
	expectHeld := func() (data lab.Object) {
		owner, data := newTenant(eu)
		owner.Delete()
		lab.Eventually(t, "both names' tasks", func() bool { return len(s.Tasks("state=held,done&name="+owner.Name)) == 2 })
		lab.Untouched(data)
		return data
	}
	expectSays(t, s.CLI("status"), "Hub eu is the same cluster as us")
	for range 2 { // Just after the start, the second name may still get the pause as a new hub does.
		s.CLI("pause", "--hub", "eu")
		data := expectHeld()
		s.CLI("resume", "--hub", "eu")
		if said := s.CLI("status"); strings.Contains(said, "is paused") {
			t.Fatalf("one name is still paused:\n%s", said)
		}
		data.WaitGone()
	}

	// A name that is added later starts paused.
	s.CLI("pause", "--hub", "eu")
	s.Reload(strings.Replace(twoHubs(eu, twin), "name: us", "name: europe", 1) + rules)
	lab.Eventually(t, "the new name to be watched", func() bool { return s.Status().Hubs[1].Problem == "" })
	expectHeld()
}

func TestRule16ARenamedRuleStaysPaused(t *testing.T) {
	const older = `  - {name: older, watch: {resources: [tenants.example.com]}, gc: {targets: [{resource: configmaps, namespace: "${owner.name}", name: other}]}}`
	named := func(name string) string {
		return "rules:\n" + older + "\n  - {name: " + name + ", watch: {resources: [tenants.example.com], selector: doomed}, " + ownConfigMaps + "}"
	}
	h := cluster.Use(t)
	s := h.Run(named("before"))
	s.CLI("pause", "--rule", "before", "--reason", "wrong targets")
	owner, data := newTenant(h, lab.Held, lab.Label("doomed", "yes"))
	owner.Delete()
	s.WaitTask(owner, apiv1.Held, policy.Paused)

	s.Reload(named("after"))
	task := waitSettled(s, owner, "after")
	lab.Untouched(data)
	expectTask(t, task, apiv1.Held, policy.Paused, "the removed rule before", "wrong targets")
	if said := s.CLI("status"); !strings.Contains(said, "rule after is paused") || strings.Contains(said, "rule older is paused") {
		t.Errorf("status:\n%s", said)
	}
	s.CLI("resume", "--rule", "after")
	data.WaitGone()
}

func TestRule16ASkipOutlastsItsRulesName(t *testing.T) {
	h, before := cluster.Use(t), tenantRule(ownConfigMaps)
	s := h.Run(before)
	s.CLI("pause")
	owner, data := newTenant(h, lab.Held)
	owner.Delete()
	s.CLI("skip", s.WaitTask(owner, apiv1.Held, policy.Paused).ID, "--yes")
	s.WaitTask(owner, apiv1.Skipped, policy.SkippedByOperator)
	s.CLI("resume")

	s.Reload(strings.Replace(before, "name: tenants", "name: renamed", 1))
	held := waitSettled(s, owner, "renamed")
	lab.Untouched(data)
	expectTask(t, held, apiv1.Held, policy.SkippedBefore)
	s.CLI("approve", held.ID, "--yes")
	data.WaitGone()
}

func TestRule16ARenamedHubKeepsWhatWasOrphanedOrSkipped(t *testing.T) {
	h := cluster.Use(t)
	named := func(name string) string {
		return fmt.Sprintf("hubs: [{name: %s, kubeconfig: %s}]\n", name, h.Gateway.Kubeconfig) + tenantRule(ownConfigMaps)
	}
	s := h.Run(named("eu.old"))
	s.CLI("pause")
	orphaning, orphans := newTenant(h, lab.Held)
	skipped, spared := newTenant(h, lab.Held)
	deleteOrphaning(t, orphaning, lab.AgentFinalizer)
	skipped.Delete()
	s.CLI("skip", s.WaitTask(skipped, apiv1.Held, policy.Paused).ID, "--yes")
	s.WaitTask(skipped, apiv1.Skipped, policy.SkippedByOperator)
	s.WaitTask(orphaning, apiv1.Skipped, policy.CascadeOrphan)
	s.CLI("resume")
	h.Object(lab.ConfigMap, "kube-system/sexton-brakes").WaitFor("to have no pause", func(copied *unstructured.Unstructured) bool {
		return !strings.Contains(fmt.Sprint(copied.Object["data"]), "pauses")
	})

	s.Stop()
	s.Configure(named("europe"))
	s.Start()
	expectTask(t, waitResting(s, orphaning), apiv1.Skipped, policy.CascadeOrphan)
	expectTask(t, waitResting(s, skipped), apiv1.Held, policy.SkippedBefore)
	lab.Untouched(orphans, spared)
}

func TestRule16AnOpenBreakerOutlastsItsRulesName(t *testing.T) {
	h, before := cluster.Use(t), tenantRule("budget: {tasks: 1}, "+ownConfigMaps)
	s := h.Run(before)
	first, _ := newTenant(h)
	first.Delete()
	s.WaitTask(first, apiv1.Done, "")
	second, data := newTenant(h, lab.Held)
	second.Delete()
	s.WaitTask(second, apiv1.Held, policy.BreakerOpen)

	s.Reload(strings.Replace(before, "name: tenants", "name: renamed", 1))
	task := waitSettled(s, second, "renamed")
	lab.Untouched(data)
	expectTask(t, task, apiv1.Held, policy.BreakerOpen, "the removed rule tenants")
}
