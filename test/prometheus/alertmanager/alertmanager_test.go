//go:build prometheus

// Package alertmanager tests the webhook against a real Alertmanager.
package alertmanager

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const token = "alerts-0123456789abcdef"

// startAlertmanager returns the URL that takes alerts.
func startAlertmanager(t *testing.T, sexton string) string {
	program, err := exec.LookPath("prometheus-alertmanager")
	if err != nil {
		t.Fatalf("install Debian's prometheus-alertmanager: %v", err)
	}
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	lab.Check(t, err)
	lab.Check(t, free.Close())
	server := lab.Command(program, "--web.listen-address="+free.Addr().String(), "--cluster.listen-address=", "--storage.path="+t.TempDir(),
		"--config.file="+lab.WriteFile(t, "alertmanager.yml", fmt.Sprintf(`
route: {receiver: sexton, group_wait: 0s, group_interval: 1s, repeat_interval: 1s}
receivers:
  - name: sexton
    webhook_configs: [{url: "%s/v1/alertmanager", http_config: {authorization: {credentials: %s}}}]
`, sexton, token)))
	lab.Check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait() // It was killed.
	})
	return "http://" + free.Addr().String() + "/api/v2/alerts"
}

func TestAnAlertSetsAStateOnce(t *testing.T) {
	h := lab.NewCluster(t, lab.Hypervisor).Use(t)
	s := h.Prepare(`
rules: [{preset: hypervisor, decommission: {cloud: unused}}]
alertmanager: [{match: {alertname: FanFailed}, resource: hypervisors.kvm.cloud.sap, nameLabel: node, state: manual}]
`, "--tokens-file", lab.WriteFile(t, "tokens.yaml", "tokens: [{name: alerts, role: maintenance, states: [manual], token: "+token+"}]"))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()
	host, alerts, started := h.Create(lab.Hypervisor, "node-1"), startAlertmanager(t, s.URL), time.Now().Add(-time.Minute)
	send := func(ends time.Time) {
		lab.Eventually(t, "Alertmanager to take the alert", func() bool {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, alerts, strings.NewReader(fmt.Sprintf(
				`[{"labels": {"alertname": "FanFailed", "node": "node-1"}, "startsAt": %q, "endsAt": %q}]`, started.Format(time.RFC3339), ends.Format(time.RFC3339))))
			lab.Check(t, err)
			request.Header.Set("Content-Type", "application/json")
			response, err := http.DefaultClient.Do(request)
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
	counted := func(result string) string {
		_, page := s.Fetch("/metrics")
		return regexp.MustCompile(`sexton_alerts_total\{result="` + result + `"\} \d+`).FindString(page)
	}

	send(time.Now().Add(time.Hour))
	if s.WaitTask(host, apiv1.Done, "Completed"); host.MaintenanceState() != "manual" {
		t.Fatalf("the state is %q", host.MaintenanceState())
	}
	host.Patch("spec: {maintenance: null}")
	before := counted("repeat")
	lab.Eventually(t, "a repeat", func() bool { return counted("repeat") != before })
	send(time.Now().Add(-time.Second))
	lab.Eventually(t, "the resolution", func() bool { return counted("resolved") != "" })

	if requests := s.Events("type=maintenance.requested"); len(requests) != 1 || requests[0].Data.Actor != "alerts" || host.MaintenanceState() != "" {
		t.Errorf("the state is %q after %+v", host.MaintenanceState(), requests)
	}
}
