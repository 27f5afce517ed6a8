package reload

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestARuleComesGoesAndComesBackWithoutARestart(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	without, with := bus.Config()+"rules:\n"+apps, bus.Config()+"rules:\n"+apps+tenants
	grant(t, h, with)
	s := h.Run(without)
	early := h.Create(lab.Tenant, lab.Name("tenant"))
	s.Reload(with)
	early.WaitFinalizer(ours)
	cleansUp(h)

	owner, blocker := tenant(h, lab.Held)
	owner.Delete()
	waiting := s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")
	s.Reload(without)
	waitStatus(t, s, true, "the removed rule tenants has left "+ours)
	blocker.Release()
	s.CLI("retry", waiting.ID)
	queue, err := bus.JS.Stream(t.Context(), "SEXTON_QUEUE")
	lab.Check(t, err)
	lab.Eventually(t, "the task to rest, with no message to bring it back", func() bool {
		info, err := queue.Info(t.Context(), jetstream.WithSubjectFilter("sexton.queue.*.*."+waiting.ID))
		return err == nil && len(info.State.Subjects) == 0
	})
	if s.WaitTask(owner, apiv1.Waiting, "").Attempts != 0 || owner.Get() == nil {
		t.Error("the task of a removed rule ran")
	}

	s.Reload(with)
	owner.WaitGone()
	if watches := h.Gateway.Requests(lab.Match("WATCH", "/apps")); len(watches) != 1 {
		t.Errorf("the type of the rule that did not change was watched %d times", len(watches))
	}
}

func TestARuleThatIsMadeADryRunStopsInTheMiddleOfAnAttempt(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules:\n" + tenants)
	owner, dependent := tenant(h)
	listing, proceed := h.Gateway.Hold(lab.Match(http.MethodGet, owner.Name+"/configmaps"))
	owner.Delete()
	listing()
	s.Reload("rules:\n" + tenants + "    dryRun: true\n")
	// The watcher opens this task only after it has listed under the new rule.
	lab.Eventually(t, "the dry run's task", func() bool { return len(s.Tasks("name="+owner.Name)) == 2 })
	proceed()
	s.WaitTask(owner, apiv1.Done, "Planned")
	lab.Untouched(dependent)

	s.Reload("rules:\n" + tenants)
	owner.WaitGone()
	lab.Gone(dependent)
}

func TestAReloadMissesNothingThatHappensToAnOwner(t *testing.T) {
	h := cluster.Use(t)
	rule := strings.Replace(tenants, "finalizer: "+ours, "stuckAfter: 1h", 1)
	s := h.Run("rules:\n" + rule)
	owner := h.Create(lab.Tenant, lab.Name("tenant"))
	dependent := h.Create(lab.ConfigMap, owner.Name+"/c")
	s.WaitInventory(h, lab.Tenant)

	// While the type is listed under the changed rule, no watch is open.
	listing, proceed := h.Gateway.Hold(lab.Match(http.MethodGet, "/tenants"))
	s.Reload("rules:\n" + strings.Replace(rule, "1h", "2h", 1))
	listing()
	owner.Patch(lab.Label(policy.ProtectLabel, "true"))
	owner.Delete()
	proceed()
	if s.WaitEvent(owner, events.ObjectDeleted).Data.Inferred {
		t.Error("the deletion was inferred, and not seen")
	}
	s.WaitTask(owner, apiv1.Held, policy.Protected)
	lab.Untouched(dependent)
}

func TestARuleThatDoesNotFitStopsOnlyItselfAndLosesNothing(t *testing.T) {
	h := cluster.Use(t)
	unfit := strings.Replace(apps, `name: "${owner.name}"`, `namespace: "*", name: "${owner.name}"`, 1)
	s := h.Run("rules:\n" + tenants + unfit)
	if status := waitStatus(t, s, true, "rule apps is refused"); !strings.Contains(status, "line 10") {
		t.Errorf("the status does not say where the mistake is:\n%s", status)
	}
	cleansUp(h)

	name := lab.Name("shop")
	own, namesakes := h.Create(lab.ConfigMap, "a/"+name), h.Create(lab.ConfigMap, "b/"+name)
	owner := h.Create(lab.App, "a/"+name)
	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, policy.RuleRefused)
	lab.Untouched(own, namesakes)
	if patches := h.Gateway.Requests(lab.Match(http.MethodPatch, name)); len(patches) > 0 {
		t.Error("the refused rule added its finalizer")
	}

	s.Reload("rules:\n" + tenants + apps)
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(own)
	lab.Untouched(namesakes)
	waitStatus(t, s, false, "refused")
}

func TestProxiesAndNotificationsFollowTheFile(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "tenant_up{name=\"deleted\"} 1\nother 1\n")
	}))
	defer upstream.Close()
	s := h.Run("rules:\n" + tenants)
	s.Reload("rules:\n" + tenants + fmt.Sprintf(`  - name: series
    watch: {resources: [tenants.example.com]}
    metrics: {labels: {name: name}, families: [tenant_up], proxy: {up: %q}}
notifications: [{name: chat, %s}]
`, upstream.URL, receiver.Keys))
	lab.Eventually(t, "the proxy to filter", func() bool {
		_, body := s.Fetch("/proxy/up/metrics")
		return body == "other 1\n"
	})
	s.WaitReady()
	cleansUp(h)
	receiver.WaitEvent(t, events.TaskDone, "tenants")

	s.Reload("rules:\n" + tenants)
	lab.Eventually(t, "the proxy to go", func() bool {
		status, _ := s.Fetch("/proxy/up/metrics")
		return status == http.StatusNotFound
	})
}

func TestARuleThatComesBackFinishesADeletionThatEndedWithoutIt(t *testing.T) {
	h := cluster.Use(t)
	other := "rules:\n" + `  - name: other
    watch: {resources: [tenants.example.com]}
    gc: {targets: [{resource: configmaps, namespace: other, name: "${owner.name}"}]}
`
	both := other + strings.Replace(tenants, "}]}", `}, {resource: secrets, namespace: "${owner.name}"}]}`, 1)
	s := h.Run(both)
	owner, blocker := tenant(h, lab.Held)
	last := h.Create(lab.Secret, owner.Name+"/s")
	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")
	s.Reload(other)
	s.WaitInventory(h, lab.Tenant)
	owner.Patch(lab.Finalizers())
	s.WaitEvent(owner, events.ObjectDeleted)
	blocker.Release()
	lab.Untouched(last)

	s.Reload(both)
	last.WaitGone()
}

func TestTheFinalizerOfARulesEarlierVersionComesOffAlone(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules:\n" + tenants)
	live, kept := tenant(h)
	cleaned, _ := tenant(h)
	waiting, blocker := tenant(h, lab.Held)
	waiting.Delete()
	s.WaitTask(waiting, apiv1.Waiting, "ResourceRemaining")
	const renamed = "sexton.dev/renamed"
	s.Reload("rules:\n" + strings.Replace(tenants, ours, renamed, 1))
	live.WaitFinalizer(renamed)
	cleaned.Delete()
	s.WaitTask(cleaned, apiv1.Done, "")

	waitStatus(t, s, true, `see "sexton uninstall --leftovers --rule tenants"`)
	uninstall := []string{"uninstall", "--leftovers", "--rule", "tenants", "--config", s.ConfigFile, "--yes"}
	s.CLI(uninstall...)
	cleaned.WaitGone()
	if got := live.Get().GetFinalizers(); !slices.Equal(got, []string{renamed}) {
		t.Errorf("the live owner has the finalizers %q", got)
	}
	if waiting.Get() == nil {
		t.Error("an owner was let go before its cleanup")
	}
	h.Create(lab.Tenant, lab.Name("tenant")).WaitFinalizer(renamed)
	lab.Untouched(kept)

	blocker.Release()
	s.WaitTask(waiting, apiv1.Done, "")
	s.CLI(uninstall...)
	waiting.WaitGone()
}
