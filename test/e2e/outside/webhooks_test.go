package outside

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func ipam(receiver *lab.Receiver) string {
	return fmt.Sprintf(`
rules:
  - {name: ipam, watch: {resources: [tenants.example.com]}, finalizer: sexton.dev/ipam, stuckAfter: 1s, webhook: {%s}}
`, receiver.Keys)
}

func deleteTenant(h *lab.Hub) lab.Object {
	tenant := h.Create(lab.Tenant, lab.Name("tenant"), lab.Finalizers("sexton.dev/ipam"))
	tenant.Delete()
	return tenant
}

func expectNoSecret(t *testing.T, s *lab.Sexton) {
	t.Helper()
	shown := s.Log() + s.CLI("events", "-o", "jsonl") + s.CLI("tasks", "-o", "json") + s.CLI("config", "show", "--config", s.ConfigFile)
	if strings.Contains(shown, lab.SecretPath) {
		t.Errorf("the URL is shown:\n%s", shown)
	}
}

func TestAnOwnerGoesOnlyWhenTheReceiverConfirms(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, 0)
	s := run(t, h, ipam(receiver)+`  - {name: rest, after: [ipam], watch: {resources: [tenants.example.com]}, gc: {targets: [{resource: configmaps, namespace: default, name: "${owner.name}"}]}}`)
	tenant := h.Create(lab.Tenant, lab.Name("tenant"))
	dependent := h.Create(lab.ConfigMap, "default/"+tenant.Name)
	tenant.WaitFinalizer("sexton.dev/ipam")
	tenant.Delete()
	statuses := []int{0, 500, 429, 408, 202}
	for _, status := range statuses {
		receiver.Answer(status)
		lab.Eventually(t, fmt.Sprint("another call after ", status), func() bool { return len(receiver.Calls(status)) > 1 })
	}
	s.WaitTask(tenant, apiv1.Waiting, "Accepted")
	if lab.Untouched(dependent); tenant.Get() == nil {
		t.Fatalf("the owner went unconfirmed")
	}
	s.Kill()
	receiver.Answer(http.StatusOK)
	s.Start()
	tenant.WaitGone()
	dependent.WaitGone()

	confirmed := receiver.WaitEvent(t, events.ObjectDeleting, "ipam")
	for _, status := range statuses {
		for _, call := range receiver.Calls(status) {
			if call.ID != confirmed.ID || call.Event.ID != confirmed.ID || call.Event.Data.Object.UID != tenant.UID {
				t.Errorf("a call differs from %s: %+v", confirmed.ID, call)
			}
		}
	}
	expectNoSecret(t, s)
}

func TestARefusalOrARedirectIsPermanent(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, 0)
	s := run(t, h, ipam(receiver))
	for _, status := range []int{http.StatusTemporaryRedirect, http.StatusNotFound} {
		receiver.Answer(status)
		tenant := deleteTenant(h)
		if dead := s.WaitTask(tenant, apiv1.Dead, "PermanentError"); !strings.Contains(dead.Message, fmt.Sprint(status)) || len(receiver.Calls(status)) != 1 || tenant.Get() == nil {
			t.Errorf("%s, after %+v", dead.Message, receiver.Calls(status))
		}
	}
}

func TestEachMaintenanceIsACallOfItsOwn(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	s, host := run(t, h, cmdb(receiver, "")), newHost(h)
	s.WaitRequest(ask(s, host, "termination"), apiv1.Done, "Completed")
	ask(s, host, "ha")
	s.WaitTask(host, apiv1.Skipped, "NotTriggered")
	s.WaitRequest(ask(s, host, "termination"), apiv1.Done, "Completed")
	if calls := receiver.Calls(http.StatusOK); len(calls) != 2 || calls[0].ID == calls[1].ID {
		t.Errorf("want two calls with two IDs: %+v", calls)
	}
}

func TestNotificationsOutlastAnOutageAndSendNoHistory(t *testing.T) {
	h, outside := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	signed, chat := lab.NewReceiver(t, http.StatusServiceUnavailable), lab.NewReceiver(t, http.StatusOK)
	s, history := run(t, h, cmdb(outside, "stuckAfter: 1s")), newHost(h, lab.Termination)
	s.WaitTask(history, apiv1.Done, "")
	s.Stop()
	s.Configure(cmdb(outside, "stuckAfter: 1s") + fmt.Sprintf(`
retry: {initial: 50ms, max: 200ms}
notifications:
  - {name: dcim, reasons: [Accepted], rules: [cmdb], %s}
  - {name: ops.chat, format: slack, states: [dead], %s}`, signed.Keys, chat.Keys))
	s.Start()

	outside.Answer(http.StatusAccepted)
	host := newHost(h)
	s.Call(dcim, "POST", "/v1/maintenance", strings.Replace(body(host, "termination"), "CHG-1", "<!channel> @all", 1)).Expect(202)
	s.WaitTaskThat(host, "is stuck", func(t *apiv1.Task) bool { return t.Stuck })
	outside.Answer(http.StatusGone)
	s.WaitTask(host, apiv1.Dead, "")
	lab.Eventually(t, "the first tries", func() bool { return len(signed.Calls(503)) > 1 && len(chat.Calls(200)) > 0 })
	s.Stop()
	signed.Answer(http.StatusOK)
	s.Start()

	lab.Eventually(t, "three notifications", func() bool { return len(signed.Calls(200)) >= 3 })
	seen := map[string]bool{}
	for _, call := range signed.Calls(200) {
		data := call.Event.Data
		seen[fmt.Sprint(data.Object.Name == host.Name, " ", data.Task.State, " ", data.Task.Stuck)] = true
	}
	if len(seen) != 3 || !seen["true waiting false"] || !seen["true waiting true"] || !seen["true dead false"] {
		t.Errorf("want the wait, that it is stuck, and the death: %v", seen)
	}
	if text := chat.Calls(200)[0].Body; !strings.Contains(text, "cmdb is dead") || !strings.Contains(text, `\u0026lt;!channel`) || strings.Contains(text, "@all") {
		t.Errorf("Slack got %s", text)
	}
	expectNoSecret(t, s)
}

func TestAnEndpointsURLTokenAndAuthorityComeFromFiles(t *testing.T) {
	receiver := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != lab.SecretPath || r.Header.Get("Authorization") != "Bearer let-me-in" {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	receiver.Config.ErrorLog = log.New(io.Discard, "", 0)
	receiver.StartTLS()
	defer receiver.Close()
	stranger, _, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	lab.Check(t, err)
	h, caFile := cluster.Use(t), lab.WriteFile(t, "ca.pem", string(stranger))
	s := run(t, h, ipam(&lab.Receiver{Keys: fmt.Sprintf("secretFile: %q, urlFile: %q, tokenFile: %q, caFile: %q", lab.WriteFile(t, "secret", "c2VjcmV0"),
		lab.WriteFile(t, "url", receiver.URL+lab.SecretPath+"\n"), lab.WriteFile(t, "token", "let-me-in\n"), caFile)}))
	tenant := deleteTenant(h)
	if failing := s.WaitTask(tenant, apiv1.Retrying, ""); !strings.Contains(failing.Message, "certificate") {
		t.Errorf("with another authority: %s", failing.Message)
	}
	lab.Check(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw}), 0o600))
	s.WaitTask(tenant, apiv1.Done, "Confirmed")
	expectNoSecret(t, s)
}
