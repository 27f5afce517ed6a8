package operator

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// bystander has tenants' deletions logged, and cleans up nothing that tests create.
const bystander = `
  - name: bystander
    watch: {resources: [tenants.example.com]}
    gc: {targets: [{resource: secrets, namespace: default, name: "${owner.name}"}]}
`

// deletedTenant creates a tenant with a ConfigMap, and has its deletion logged.
func deletedTenant(h *lab.Hub, s *lab.Sexton, parts ...string) (owner, settings lab.Object) {
	owner = h.Create(lab.Tenant, lab.Name("tenant"), parts...)
	settings = h.Create(lab.ConfigMap, "default/"+owner.Name, lab.Label("tenant", owner.Name))
	owner.Delete()
	s.WaitEvent(owner, events.ObjectDeleted)
	return owner, settings
}

func reconfigure(t *testing.T, h *lab.Hub, s *lab.Sexton, config string) {
	s.Stop()
	s.Configure(config)
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()
}

func TestANewRuleCleansUpAfterPastDeletionsWithinItsBudget(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules:" + bystander)
	first, firstSettings := deletedTenant(h, s)
	second, secondSettings := deletedTenant(h, s)
	newer := createdAfter(t, h, s.WaitEvent(first, events.ObjectDeleted).Data.Fence, first.Name)
	reconfigure(t, h, s, "rules:"+bystander+tenants+"    budget: {tasks: 1, per: 1h}")

	lab.Says(t, s.CLI("replay", "--since", "1h"), "Tenant "+first.Name, "[tenants] opens task", "delete ConfigMap default/"+first.Name,
		"2 tasks would be opened, with 2 changes")
	lab.Says(t, s.CLI("replay", "--since", "2h", "--until", "1h"), "0 tasks")
	lab.Says(t, s.CLI("replay", "--since", "1h", "--rule", "bystander"), "0 tasks")
	refuses(t, s.Env, "nothing was changed", "replay", "--since", "1h", "--apply")
	refuses(t, s.Env, "since", "replay")
	refuses(t, s.Env, "not a duration", "replay", "--since", "yesterday")
	refuses(t, s.Env, "no rule", "replay", "--since", "1h", "--rule", "nobody")
	lab.Untouched(firstSettings, secondSettings)
	logged(t, s, events.OperatorReplay, 0)

	refuses(t, s.Env, "needs --apply", "replay", "--since", "1h", "--reason", "new rule")
	s.Call(s.API().Token, http.MethodPost, "/v1/replay?since=1h&expect=earlier", "").Expect(http.StatusConflict, "rules have changed")
	out, err := lab.RunWithInput("y\n", s.Env, "replay", "--since", "1h", "--name", first.Name, "--apply", "--reason", "new rule")
	lab.Check(t, err)
	lab.Says(t, out, "Opened 1 task", "1 of 1 tried")
	lab.Says(t, s.CLI("tasks", s.WaitTask(first, apiv1.Held, policy.Fenced).ID), "replay by admin: new rule")
	lab.Gone(firstSettings)
	lab.Says(t, s.CLI("replay", "--since", "1h", "--apply", "--yes"), "Opened 1 task", "1 held")
	held := s.WaitTask(second, apiv1.Held, policy.BreakerOpen)
	lab.Untouched(newer, secondSettings)
	s.CLI("approve", held.ID, "--yes")
	secondSettings.WaitGone()
	lab.Eventually(t, "the task to end", func() bool { return len(s.Tasks("rule=tenants&state=done")) == 1 })

	writes, changes := len(h.Gateway.Requests(lab.Match(http.MethodDelete, ""))), len(s.Events("type=task"))
	lab.Says(t, s.CLI("replay", "--since", "1h", "--apply", "--yes"), "Opened 0 tasks")
	if len(h.Gateway.Requests(lab.Match(http.MethodDelete, ""))) != writes || len(s.Events("type=task")) != changes {
		t.Error("applying again changed something")
	}
	logged(t, s, events.OperatorReplay, 3+2) // The requests, and the tasks.
	for line := range strings.Lines(s.CLI("events", "-o", "jsonl")) {
		decode[events.Event](t, line) // It refuses anything but a CloudEvent.
	}
}

func TestReplayingTheWholeLogSparesRecreatedClusters(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: ocm, gc: {targets: [{resource: " + lab.AddOn.String() + `, namespace: "${owner.name}"}]}}]`)
	// Each work is older than its first cluster's fence, so only identity protects it.
	var spared []lab.Object
	for range 3 {
		owner, work := withWork(h)
		owner.Delete()
		waitFinished(s, owner)
		spared = append(spared, work, h.Create(lab.ManagedCluster, owner.Name), h.Create(lab.AddOn, owner.Name+"/new"))
	}
	gone, work := withWork(h)
	gone.Delete()
	lab.Eventually(t, "the task to have had its last look", func() bool {
		return strings.Contains(s.CLI("replay", "--since", "1h", "--name", gone.Name), "nothing is left to clean up")
	})
	reconfigure(t, h, s, "rules: [{preset: ocm}]")

	out := s.CLI("replay", "--since", "2000-01-01", "--apply", "--yes")
	if lab.Says(t, out, "Opened 1 task", "1 done"); strings.Count(out, "it has been re-created") != 3 {
		t.Errorf("three were re-created:\n%s", out)
	}
	lab.Gone(work)
	lab.Untouched(spared...)
}

func TestReplayLeavesWhatItCannotBeSureOf(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules:" + bystander)
	skipped := h.Create(lab.Tenant, lab.Name("tenant"), lab.Label("tier", "dev"))
	blocker := h.Create(lab.Secret, "default/"+skipped.Name, lab.Held)
	skippedSettings := h.Create(lab.ConfigMap, "default/"+skipped.Name, lab.Label("tenant", skipped.Name))
	skipped.Delete()
	s.CLI("skip", waitBlockedBy(s, skipped, blocker).ID, "--yes")
	s.WaitTask(skipped, apiv1.Skipped, "")
	_, prodSettings := deletedTenant(h, s, lab.Label("tier", "prod"))
	_, devSettings := deletedTenant(h, s, lab.Label("tier", "dev"))
	// The name's latest owner decides, and the rule does not match that one.
	earlier, earlierSettings := deletedTenant(h, s, lab.Label("tier", "dev"))
	latest := h.Create(lab.Tenant, earlier.Name, lab.Label("tier", "prod"))
	latest.Delete()
	s.WaitEvent(latest, events.ObjectDeleted)

	where := func(name, condition string) string {
		return strings.NewReplacer("name: tenants", "name: "+name, "com]}", "com], where: '"+condition+"'}").Replace(tenants)
	}
	reconfigure(t, h, s, "rules:"+bystander+where("dev", `object.metadata.labels.tier == "dev"`)+where("small", "!has(object.spec)"))
	lab.Says(t, s.CLI("replay", "--since", "1h", "--apply", "--yes"), "[bystander] nothing", "skipped by admin", "[dev] nothing", "skipped by admin",
		"[dev] nothing: the rule's where leaves it out", "[small] nothing: the rule's where reads more", "[dev] opens",
		"a newer Tenant has had its name", "Opened 1 task", "1 done")
	lab.Gone(devSettings)
	lab.Untouched(skippedSettings, prodSettings, earlierSettings)

	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodGet, "/tenants/"+earlier.Name))
	refuses(t, s.Env, "2 steps failed", "replay", "--since", "1h", "--apply", "--yes")
}

func TestReplayLeavesAnOwnerWhoseEventLacksWhatExcludedIt(t *testing.T) {
	h := cluster.Use(t)
	rule := strings.Replace(tenants, "com]}", `com], selector: "tier!=prod", where: '!("keep" in object.metadata.annotations)'}`, 1)
	s := h.Run("rules:" + strings.Replace(rule, "tier!=prod", "tier=none", 1))
	note := lab.Annotation("note", "short")
	_, keptSettings := deletedTenant(h, s, note, lab.Annotation("keep", strings.Repeat("because ", 200)))
	_, devSettings := deletedTenant(h, s, note)
	stripped := h.Create(lab.Tenant, lab.Name("tenant"), note, lab.Label("tier", "prod"), lab.Held)
	prodSettings := h.Create(lab.ConfigMap, "default/"+stripped.Name, lab.Label("tenant", stripped.Name))
	stripped.Delete()
	s.WaitEvent(stripped, events.ObjectDeleting)
	stripped.Patch("metadata: {labels: null}")
	stripped.Release()
	s.WaitEvent(stripped, events.ObjectDeleted)

	reconfigure(t, h, s, "rules:"+rule)
	lab.Says(t, s.CLI("replay", "--since", "1h", "--apply", "--yes"),
		"nothing: the rule's where reads more", "[tenants] opens", "nothing: the rule's selector leaves it out", "Opened 1 task", "1 done")
	lab.Gone(devSettings)
	lab.Untouched(keptSettings, prodSettings)
}
