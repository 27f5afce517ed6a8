//go:build prometheus

// Package alerts has a real Prometheus evaluate the shipped alerts on a running Sexton.
package alerts

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, lab.OCM...) }

// watch scrapes a process. It returns a function that waits until just these alerts have their
// condition met. How long each then takes to fire is tested in deploy/alerts_test.yaml.
func watch(t *testing.T, s *lab.Sexton) (expect func(alerts ...string)) {
	prometheus := lab.StartPrometheus(t, fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs: [{job_name: sexton, static_configs: [{targets: [%q]}]}]
`, filepath.Join(lab.Root(), "deploy/helm/sexton/monitoring/alerts.yaml"), strings.TrimPrefix(s.URL, "http://")))
	lab.Eventually(t, "a scrape", func() bool { return len(prometheus.Query("sexton_hub_ok")) > 0 })
	return func(alerts ...string) {
		t.Helper()
		var active []string
		defer func() { t.Logf("active: %q", active) }()
		lab.Eventually(t, fmt.Sprintf("the alerts %q", alerts), func() bool {
			active = nil
			for _, sample := range prometheus.Query("count by (alertname) (ALERTS)") {
				active = append(active, sample.Labels["alertname"])
			}
			slices.Sort(active)
			return slices.Equal(active, alerts)
		})
	}
}

func TestAFailingTaskAndAHangingOwnerRaiseAlerts(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("retry: {initial: 50ms, max: 200ms}\nrules: [{preset: ocm, stuckAfter: 1s}]")
	expect := watch(t, s)
	expect()

	h.Gateway.Fail(http.StatusForbidden, lab.Match(http.MethodDelete, "/refused"))
	failing := h.Managed()
	h.Create(lab.Work, failing.Name+"/refused")
	failing.Delete()
	expect("SextonTasksFailing", "SextonTasksStuck")
	s.CLI("pause")
	s.WaitTask(failing, apiv1.Held, policy.Paused)
	expect("SextonPausedForLong", "SextonTasksStuck")
	h.Gateway.Intercept(nil)
	s.CLI("resume")
	expect()

	hanging := h.Create(lab.ManagedCluster, lab.Name("cluster"), lab.Held)
	hanging.WaitFinalizer(lab.OCMFinalizer)
	hanging.Delete()
	s.WaitTask(hanging, apiv1.Done, "")
	expect("SextonTasksStuck")
	hanging.Release()
	expect()

	s.CLI("pause", "--rule", "ocm")
	s.Reload("rules: [{preset: stuck-namespace, dryRun: true, release: {finalizers: [example.com/agent]}}]")
	lab.Eventually(t, "the rule to be gone", func() bool { return s.Status().Hubs[0].Rules[0].Name != "ocm" })
	_, metrics := s.Fetch("/metrics")
	lab.Says(t, metrics, `sexton_paused{hub="default",rule="ocm"} 1`)
}

func TestAMissingWorkerAndASecondInstallationRaiseAlerts(t *testing.T) {
	h := cluster.Use(t)
	hubAndRule := fmt.Sprintf("hubs: [{name: eu, kubeconfig: %s}]\nrules: [{preset: ocm}]\n", h.Gateway.Kubeconfig)
	config := lab.StartNATS(t).Config() + hubAndRule
	api := lab.NewSexton(t, config, "api")
	h.Grant(lab.Roles(t, "--config", api.ConfigFile)...)
	api.Start()
	expect := watch(t, api)
	expect("SextonHubDown", "SextonHubFailing")
	lab.NewSexton(t, config, "watcher").Start()
	expect("SextonHubFailing")
	lab.NewSexton(t, config, "worker", "gc").Start()
	expect()
	h.Run(hubAndRule)
	expect("SextonHubWarning")
}
