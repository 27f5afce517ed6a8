package safety

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

// expectShown expects the command and the metrics to agree with the API on a hub's health, and the process to be live.
func expectShown(t *testing.T, s *lab.Sexton, word string, says ...string) {
	t.Helper()
	said := s.CLI("status")
	if row := strings.Fields(strings.Split(said, "\n")[1]); row[1] != word {
		t.Errorf("status does not say %s:\n%s", word, said)
	}
	expectSays(t, said, says...)
	ok := 0
	if word == "ok" {
		ok = 1
	}
	_, metrics := s.Fetch("/metrics")
	expectSays(t, metrics, fmt.Sprintf(`sexton_hub_ok{hub="default"} %d`, ok))
	if status, body := s.Fetch("/healthz"); status != http.StatusOK {
		t.Errorf("/healthz: %d %s", status, body)
	}
}

func TestRule19OrdinaryWorkIsGreen(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule(ownConfigMaps))
	s.WaitHealth("ok")
	green := func() {
		if hub := s.Status().Hubs[0]; !hub.OK || len(hub.Problems)+len(hub.Warnings) > 0 {
			t.Fatalf("ordinary work is %s: %q %q", hub.Health, hub.Problems, hub.Warnings)
		}
	}
	waiting, _ := newTenant(h)
	blocker := h.Create(lab.ConfigMap, waiting.Name+"/slow", lab.Held)
	waiting.Delete()
	for range 5 {
		owner, data := newTenant(h)
		owner.Delete()
		lab.Eventually(t, "the cleanup", func() bool { green(); return data.Get() == nil })
	}
	s.WaitTask(waiting, apiv1.Waiting, "")
	expectShown(t, s, "ok")
	blocker.Release()
	s.WaitTask(waiting, apiv1.Done, "")
	green()
}

func TestRule19ABrakeIsNotGreen(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule("budget: {tasks: 1}, " + ownConfigMaps))
	s.WaitHealth("ok")
	s.CLI("pause")
	expectShown(t, s, "paused")
	s.WaitReady()
	s.CLI("resume")
	expectShown(t, s, "ok")

	first, _ := newTenant(h)
	first.Delete()
	s.WaitTask(first, apiv1.Done, "")
	second, _ := newTenant(h)
	second.Delete()
	s.WaitHealth("breaker", "the breaker of rule tenants is open", "1 held task")
	expectShown(t, s, "breaker", "sexton tasks --state held")
}

func TestRule19AFailingTaskAndAHangingOwnerAreNotGreen(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule("stuckAfter: 1s, retry: {initial: 50ms, max: 200ms}, " + ownConfigMaps))
	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodDelete, ""))
	failing, _ := newTenant(h)
	failing.Delete()
	s.WaitHealth("stuck", "1 stuck task")
	h.Gateway.Intercept(nil)
	s.WaitHealth("ok")

	hanging, _ := newTenant(h, lab.Held)
	hanging.Delete()
	s.WaitTask(hanging, apiv1.Done, "")
	s.WaitHealth("stuck", "1 stuck task")
	expectShown(t, s, "stuck", "sexton tasks --state stuck")
	hanging.Release()
	s.WaitHealth("ok")
}

func TestRule19AnotherProcesssProblemIsNotGreen(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	config := func(kubeconfig string) string {
		return bus.Config() + fmt.Sprintf("hubs: [{name: default, kubeconfig: %s}]\n", kubeconfig) + tenantRule(ownConfigMaps)
	}
	workersWay := cluster.Use(t)
	api, watcher := lab.NewSexton(t, config(h.Gateway.Kubeconfig), "api"), lab.NewSexton(t, config(h.Gateway.Kubeconfig), "watcher")
	worker := lab.NewSexton(t, config(workersWay.Gateway.Kubeconfig), "worker", "gc")
	h.Grant(lab.Roles(t, "--config", api.ConfigFile)...)
	workersWay.Grant(lab.Roles(t, "--config", api.ConfigFile)...)
	api.Start()
	api.WaitHealth("away", "no watcher is reporting")
	watcher.Start()
	api.WaitHealth("failing", "rule tenants does nothing, as its worker is not running")

	workersWay.Gateway.Fail(http.StatusForbidden, lab.Match(http.MethodGet, "/sexton-brakes"))
	worker.Launch()
	api.WaitHealth("failing", "reading the hub's brakes")
	expectShown(t, api, "failing", "sexton worker gc on ", "reading the hub's brakes")
	api.WaitReady()
	workersWay.Gateway.Intercept(nil)
	api.WaitHealth("ok")
}

func TestRule19StaleFilesAndASilentReceiverAreNotGreen(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, http.StatusInternalServerError)
	const good = "tokens: []\n"
	tokens := lab.WriteFile(t, "tokens.yaml", good)
	config := "retry: {initial: 50ms, max: 200ms}\n" + "notifications: [{name: ops, " + receiver.Keys + "}]\n" + tenantRule(ownConfigMaps)
	s := h.Prepare(config, "--tokens-file", tokens)
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()

	lab.Check(t, os.WriteFile(tokens, []byte("tokens: [{name: a}]\n"), 0o600))
	s.WaitHealth("failing", "tokens file: it cannot be loaded")
	s.WaitReady()
	lab.Check(t, os.WriteFile(tokens, []byte(good), 0o600))
	s.Configure("rules: 3\n")
	s.WaitHealth("stale", "sexton run does not run on its configuration file")
	s.Configure(config)

	owner, _ := newTenant(h)
	owner.Delete()
	hub := s.WaitHealth("failing", "notification ops")
	if strings.Contains(fmt.Sprint(hub), lab.SecretPath) {
		t.Errorf("the receiver's URL shows: %q", hub.Problems)
	}
	s.WaitReady()
	receiver.Answer(http.StatusOK)
	s.WaitHealth("ok")
}

func TestRule19WorkThatNothingRunsIsNotGreen(t *testing.T) {
	h := cluster.Use(t)
	hubs := func(kubeconfig, name string) string {
		return fmt.Sprintf("hubs: [{name: %s, kubeconfig: %s}]\n", name, kubeconfig)
	}
	here, rules := hubs(h.Gateway.Kubeconfig, "default"), tenantRule(ownConfigMaps)
	s := h.Run(here + rules)
	owner, _ := newTenant(h)
	blocker := h.Create(lab.ConfigMap, owner.Name+"/slow", lab.Held)
	owner.Delete()
	s.WaitTaskThat(owner, "waits, with its owner gone", func(t *apiv1.Task) bool { return t.State == apiv1.Waiting && t.Gone != nil })

	s.Reload(here + strings.Replace(rules, "name: tenants", "name: other", 1))
	s.WaitHealth("failing", "1 task cannot go on, as the rule tenants is not configured any more")
	s.Reload(here + tenantRule("dryRun: true, "+ownConfigMaps))
	s.WaitHealth("failing", "the rule tenants has become a dry run")

	s.Reload(hubs(h.Gateway.Kubeconfig, "renamed") + rules)
	lab.Eventually(t, "the removed hub to show", func() bool { return len(s.Status().RemovedHubs) == 1 })
	expectSays(t, s.CLI("status"), "Hub default was removed with 1 unfinished task")
	_, metrics := s.Fetch("/metrics")
	expectSays(t, metrics, `sexton_removed_hub_tasks{hub="default"} 1`)

	s.Reload(here + rules)
	blocker.Release()
	s.WaitHealth("ok")
	lab.Eventually(t, "the hub to count as back", func() bool { return len(s.Status().RemovedHubs) == 0 })
}
