package outside

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Main(m, &cluster, lab.Hypervisor, lab.Tenant, lab.Medik8sMaintenance, lab.NvidiaMaintenance)
}

const (
	dcim    = "dcim-0123456789abcdef"
	careful = "careful-0123456789abcdef"
)

// run starts a sexton that knows the two tokens.
func run(t *testing.T, h *lab.Hub, config string) *lab.Sexton {
	s := h.Prepare("retry: {initial: 50ms, max: 200ms}\n"+config, "--tokens-file", lab.WriteFile(t, "tokens.yaml", fmt.Sprintf(
		"tokens: [{name: dcim, role: maintenance, token: %s}, {name: careful, role: maintenance, token: %s, states: [auto]}]", dcim, careful)))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()
	return s
}

// cmdb returns a rule that calls the receiver for a Hypervisor in termination.
func cmdb(receiver *lab.Receiver, more string) string {
	return fmt.Sprintf(`
rules:
  - name: cmdb
    watch: {resources: [hypervisors.kvm.cloud.sap], maintenance: {field: spec.maintenance}}
    trigger: {delete: false, maintenance: [termination]}
    webhook: {%s}
    %s
`, receiver.Keys, more)
}

func body(host lab.Object, state string) string {
	return fmt.Sprintf(`{"resource": %q, "name": %q, "state": %q, "reason": "fan \u001b[31m<!here>", "batch": "CHG-1"}`, host.Kind.Kind, host.Name, state)
}

// ask makes a request that must be accepted, and returns its URL.
func ask(s *lab.Sexton, host lab.Object, state string, headers ...string) string {
	return s.Call(dcim, "POST", "/v1/maintenance", body(host, state), headers...).Expect(202).Header.Get("Location")
}

func newHost(h *lab.Hub, parts ...string) lab.Object {
	return h.Create(lab.Hypervisor, lab.Name("node"), parts...)
}

func TestARequestIsWrittenOnceAndFollowedToTheEndOfItsWork(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, http.StatusAccepted)
	s, host := run(t, h, cmdb(receiver, "")), newHost(h)
	url := ask(s, host, "termination", "Idempotency-Key", "k")
	s.Kill()
	s.Start()
	if again := ask(s, host, "termination", "Idempotency-Key", "k"); again != url {
		t.Errorf("the repeat is %s, not %s", again, url)
	}
	s.Call(dcim, "POST", "/v1/maintenance", body(host, "auto"), "Idempotency-Key", "k").Expect(409, "another request")
	s.WaitTaskThat(host, "shows its work", func(t *apiv1.Task) bool { return strings.Contains(t.Message, "cmdb is waiting") })

	receiver.Answer(http.StatusOK)
	request := s.WaitRequest(url, apiv1.Done, "Completed")
	if call := receiver.WaitEvent(t, events.MaintenanceChanged, "cmdb"); call.Data.Actor != "dcim" || call.Data.Request.Batch != "CHG-1" {
		t.Errorf("the call lacks its origin: %+v", call.Data)
	}
	for _, event := range append(s.Events("type=task"), s.WaitEvent(host, events.MaintenanceRequested)) {
		if event.Data.Actor != "dcim" {
			t.Errorf("%s lacks the token's name: %+v", event.Type, event.Data.Task)
		}
	}
	reason, _, _ := unstructured.NestedString(host.Get().Object, "spec", "maintenanceReason")
	if shown := reason + s.CLI("events") + s.CLI("tasks", request.ID); !strings.HasPrefix(reason, "fan") || strings.Contains(shown, "\x1b") {
		t.Errorf("the reason is missing, or is not text: %q", shown)
	}
	if inBatch, other := s.Tasks("batch=CHG-1"), s.Tasks("batch=CHG-2"); len(inBatch) != 2 || len(other) != 0 {
		t.Errorf("the batch has %d tasks, and another %d", len(inBatch), len(other))
	}

	// Neither a repeat nor a retry sets the state again.
	host.Patch("spec: {maintenance: ha}")
	host.Patch("spec: {maintenance: null}")
	ask(s, host, "termination", "Idempotency-Key", "k")
	s.CLI("retry", request.ID)
	if s.WaitRequest(url, apiv1.Skipped, "Overtaken"); host.MaintenanceState() != "" {
		t.Errorf("the state was written twice")
	}
}

func TestARequestThatWaitsYieldsToWhatHappensMeanwhile(t *testing.T) {
	h := cluster.Use(t)
	s := run(t, h, cmdb(lab.NewReceiver(t, http.StatusOK), ""))
	twice, changed, reborn, protected := newHost(h), newHost(h), newHost(h), newHost(h, lab.Label("sexton.dev/protect", "true"))
	s.Call(s.API().Token, "POST", "/v1/pause", `{"rule": "cmdb"}`).Expect(200)
	var urls []string
	for _, host := range []lab.Object{twice, changed, reborn} {
		urls = append(urls, ask(s, host, "termination"))
		s.WaitRequest(urls[len(urls)-1], apiv1.Held, "Paused")
	}
	newer := ask(s, twice, "manual")
	changed.Patch("spec: {maintenance: ha}")
	reborn.Remove()
	reborn = h.Create(lab.Hypervisor, reborn.Name)
	s.Call(s.API().Token, "POST", "/v1/resume", "").Expect(200)

	for i, reason := range []string{"Replaced", "Overtaken", "Superseded"} {
		s.WaitRequest(urls[i], apiv1.Skipped, reason)
	}
	s.WaitRequest(newer, apiv1.Done, "Completed")
	s.WaitRequest(ask(s, protected, "termination"), apiv1.Held, "Protected")
	for host, want := range map[*lab.Object]string{&twice: "manual", &changed: "ha", &reborn: "", &protected: ""} {
		if got := host.MaintenanceState(); got != want {
			t.Errorf("%s is %q, not %q", host, got, want)
		}
	}
}

func TestABatchIsApprovedTogether(t *testing.T) {
	h := cluster.Use(t)
	s := run(t, h, cmdb(lab.NewReceiver(t, http.StatusOK), "budget: {tasks: 1, per: 1h}"))
	s.WaitRequest(ask(s, newHost(h), "termination"), apiv1.Done, "Completed")
	outsider, url := newHost(h, lab.Termination), ask(s, newHost(h), "termination")
	s.WaitRequest(url, apiv1.Held, "BreakerOpen")
	s.WaitRequest(s.Call(dcim, "POST", "/v1/maintenance", strings.Replace(body(outsider, "termination"), "CHG-1", "CHG-2", 1)).
		Expect(202).Header.Get("Location"), apiv1.Waiting, "WorkHeld")
	s.WaitTask(outsider, apiv1.Held, "")
	if out := s.CLI("approve", "--batch", "CHG-1", "--yes"); !strings.Contains(out, "Approved 1 task.") {
		t.Errorf("approve said: %s", out)
	}
	s.WaitRequest(url, apiv1.Done, "Completed")
}

func TestADryRunOnlyPlansARequest(t *testing.T) {
	h := cluster.Use(t)
	s, host := run(t, h, cmdb(lab.NewReceiver(t, http.StatusOK), "dryRun: true")), newHost(h)
	planned := s.WaitRequest(ask(s, host, "termination"), apiv1.Done, "Planned")
	if writes := h.Gateway.Requests(lab.Writes); len(writes) > 0 || planned.PlanCount != 1 {
		t.Errorf("planned %+v, and wrote %+v", planned.Plan, writes)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	h, rack := cluster.Use(t), lab.Kind{Group: "example.com", Version: "v1", Plural: "racks", Kind: "Rack", Base: "spec: {}"}
	crd, spec := rack.StandIn(), apiextensionsv1.JSONSchemaProps{}
	lab.Check(t, yaml.Unmarshal([]byte(`
type: object
properties: {maintenance: {type: string, enum: [auto, termination]}}
x-kubernetes-validations: [{message: termination is final, rule: "!has(oldSelf.maintenance) || oldSelf.maintenance != 'termination' || self == oldSelf"}]
`), &spec))
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties = map[string]apiextensionsv1.JSONSchemaProps{"spec": spec}
	h.Install(crd)
	s := run(t, h, strings.Replace(cmdb(lab.NewReceiver(t, http.StatusOK), ""), "hypervisors.kvm.cloud.sap]", `racks.example.com], selector: "!spare"`, 1))
	free, final, spare := h.Create(rack, "free"), h.Create(rack, "final", lab.Termination), h.Create(rack, "spare", lab.Label("spare", "x"))
	post := func(token, body string, headers ...string) lab.Answer {
		return s.Call(token, "POST", "/v1/maintenance", body, headers...)
	}
	post(dcim, `{"hub": "mars", "resource": "rack", "name": "free", "state": "auto"}`).Expect(404, `"mars"`)
	post(dcim, `{"resource": "shelf", "name": "free", "state": "auto"}`).Expect(400, `"shelf"`)
	post(dcim, `{"resource": "rack", "name": "free"}`).Expect(400, "a state")
	post(dcim, `{"resource": "rack", "name": "../free", "state": "auto"}`).Expect(400, "../free")
	post(dcim, body(h.Object(rack, "missing"), "auto")).Expect(404, "Rack missing")
	post(dcim, body(free, "asleep")).Expect(422, `"asleep"`, "termination")
	post(dcim, body(spare, "auto")).Expect(422, "matches no rule")
	post(dcim, body(final, "auto")).Expect(409, "termination is final")
	post(careful, body(free, "termination")).Expect(403, `"termination"`)
	post(dcim, body(free, "auto"), "Content-Type", events.ContentType).Expect(400, "CloudEvent")
	h.Gateway.Fail(http.StatusInternalServerError, lab.Match("GET", "/racks/free"))
	post(dcim, body(free, "auto")).Expect(503)
	if accepted := s.Events("type=maintenance.requested"); len(accepted) > 0 || free.MaintenanceState() != "" {
		t.Errorf("a refused request took effect: %+v", accepted)
	}
	// Asking for the state that it has is no change.
	s.WaitRequest(ask(s, final, "termination"), apiv1.Done, "Completed")
}

func TestARequestIsRefusedWhileTheBusIsDown(t *testing.T) {
	h, bus := cluster.Use(t), lab.NewNATSCluster(t, lab.CurrentNATS, 1)
	bus.Start()
	s, host := run(t, h, bus.Config(bus.Credentials)+cmdb(lab.NewReceiver(t, http.StatusOK), "")), newHost(h)
	send := func() lab.Answer {
		return s.Call(dcim, "POST", "/v1/maintenance", body(host, "termination"), "Idempotency-Key", "k")
	}
	bus.Kill()
	send().Expect(503)
	bus.Start()
	lab.Eventually(t, "the request to be accepted", func() bool { return send().Status == http.StatusAccepted })
	s.WaitRequest(send().Header.Get("Location"), apiv1.Done, "Completed")
}

func TestACloudEventIsOneRequestInEitherMode(t *testing.T) {
	h := cluster.Use(t)
	s, host := run(t, h, cmdb(lab.NewReceiver(t, http.StatusOK), "")), newHost(h)
	structured := `{"specversion": "1.0", "id": "7", "source": "/dcim", "type": "com.example.retire", "data": ` + body(host, "auto") + "}"
	url := s.Call(careful, "POST", "/v1/maintenance", structured, "Content-Type", events.ContentType+"; charset=utf-8").Expect(202).Header.Get("Location")
	s.Call(careful, "POST", "/v1/maintenance", body(host, "auto"),
		"ce-specversion", "1.0", "ce-id", "7", "ce-source", "/dcim", "ce-type", "com.example.retire").Expect(202, url, `"repeat":true`)
	host.WaitMaintenanceState("auto")
	ask(s, host, "")
	host.WaitMaintenanceState("")
}

func TestOnlyANewFiringAlertStartsARequest(t *testing.T) {
	h := cluster.Use(t)
	s, host := run(t, h, cmdb(lab.NewReceiver(t, http.StatusOK), "")+
		"alertmanager: [{match: {alertname: Fan}, resource: hypervisors.kvm.cloud.sap, nameLabel: instance, state: auto}]"), newHost(h)
	alert := func(status, name, instance string) string {
		return fmt.Sprintf(`{"status": %q, "startsAt": "2026-01-01T00:00:00Z", "labels": {"alertname": %q, "instance": %q}, "new": 1}`, status, name, instance)
	}
	send := func(alerts ...string) lab.Answer {
		return s.Call(careful, "POST", "/v1/alertmanager", `{"version": "4", "alerts": [`+strings.Join(alerts, ",")+"]}")
	}
	send(alert("resolved", "Fan", host.Name), alert("firing", "Disk", host.Name), alert("firing", "Fan", "")).Expect(202, "resolved", "unmatched", "no label")
	send(alert("firing", "Fan", "unknown"), alert("firing", "Fan", host.Name+":9100")).Expect(202, "refused", "accepted")
	send(alert("firing", "Fan", host.Name+":9100")).Expect(202, "repeat")
	if host.WaitMaintenanceState("auto"); len(s.Events("type=maintenance.requested")) != 1 {
		t.Errorf("want one request")
	}
}

func TestATokenEndsNoStateThatItMayNotSet(t *testing.T) {
	h := cluster.Use(t)
	s := run(t, h, cmdb(lab.NewReceiver(t, http.StatusOK), ""))
	s.Call(careful, "POST", "/v1/maintenance", body(newHost(h, "spec: {maintenance: ha}"), "auto")).Expect(403, `"ha"`, "may not end")

	host := newHost(h)
	s.CLI("pause")
	ask(s, host, "termination")
	s.Call(careful, "POST", "/v1/maintenance", body(host, "auto")).Expect(403, `"termination"`)
	s.Call(careful, "POST", "/v1/maintenance", body(newHost(h), "auto")).Expect(202)
}
