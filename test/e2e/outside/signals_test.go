package outside

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const (
	allSignals = "rules: [{preset: gardener}, {preset: maintenance-controller}, {preset: medik8s}, {preset: nvidia}]"
	stateLabel = "cloud.sap/maintenance-state"
)

func TestAStateIsUndoneWhenItsLastSignalClears(t *testing.T) {
	h := cluster.Use(t)
	s, host := run(t, h, allSignals), newHost(h)
	node, onNode := h.Create(lab.Node, host.Name, lab.Label(stateLabel, "in-maintenance")), "spec: {nodeName: "+host.Name+"}"
	medik8s, nvidia := h.Create(lab.Medik8sMaintenance, "firmware", onNode), h.Create(lab.NvidiaMaintenance, "gpu/driver", onNode)
	nvidia.Patch(nvidiaIs("Draining"), "status")
	for _, signal := range []lab.Object{node, medik8s, nvidia} {
		s.WaitTask(signal, apiv1.Waiting, "Signalling")
	}
	medik8s.WaitFinalizer("sexton.dev/maintenance")
	node.Patch(lab.Label(stateLabel, "operational"))
	medik8s.Delete()
	s.WaitTask(node, apiv1.Done, "Cleared")
	if medik8s.WaitGone(); host.MaintenanceState() != "auto" {
		t.Fatalf("the state went before its last signal")
	}
	s.Kill()
	nvidia.Delete()
	s.Start()
	host.WaitMaintenanceState("")
	if nvidia.WaitGone(); len(host.Get().GetAnnotations()) > 0 {
		t.Errorf("marks are left: %v", host.Get().GetAnnotations())
	}
}

func nvidiaIs(reason string) string {
	return `status: {conditions: [{type: Ready, status: "False", reason: ` + reason + `, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`
}

func TestANodeMaintenanceThatIsOnlyQueuedIsNoSignal(t *testing.T) {
	h := cluster.Use(t)
	s := run(t, h, "rules: [{preset: nvidia}]")
	request := func() (host, signal lab.Object) {
		host = newHost(h)
		return host, h.Create(lab.NvidiaMaintenance, "gpu/"+host.Name, "spec: {nodeName: "+host.Name+"}")
	}
	untouched, _ := request()
	queued, pending := request()
	pending.Patch(nvidiaIs("Pending"), "status")
	started, scheduled := request()
	scheduled.Patch(nvidiaIs("Scheduled"), "status")

	started.WaitMaintenanceState("auto")
	s.WaitInventory(h, lab.NvidiaMaintenance)
	if tasks := s.Tasks("rule=nvidia"); len(tasks) != 1 || untouched.MaintenanceState() != "" || queued.MaintenanceState() != "" {
		t.Fatalf("there are %d tasks, and the queued host is in the state %q", len(tasks), queued.MaintenanceState())
	}
	pending.Patch(nvidiaIs("Cordon"), "status")
	queued.WaitMaintenanceState("auto")
}

func TestASignalLeavesAnotherWritersStateAlone(t *testing.T) {
	h := cluster.Use(t)
	s, before, after := run(t, h, allSignals), newHost(h, "spec: {maintenance: auto}"), newHost(h)
	first, second := h.Create(lab.Node, before.Name, lab.Label(stateLabel, "in-maintenance")), h.Create(lab.Node, after.Name, lab.Label(stateLabel, "in-maintenance"))
	s.WaitTask(first, apiv1.Waiting, "OtherState")
	after.WaitMaintenanceState("auto")
	after.Patch("spec: {maintenance: ha}")
	for _, node := range []lab.Object{first, second} {
		node.Patch(lab.Label(stateLabel, "operational"))
		s.WaitTask(node, apiv1.Done, "Cleared")
	}
	if before.MaintenanceState() != "auto" || after.MaintenanceState() != "ha" {
		t.Errorf("the states are %q and %q", before.MaintenanceState(), after.MaintenanceState())
	}
	s.Call(dcim, "POST", "/v1/maintenance", body(first, "operational")).Expect(422, "can be written")
}

func TestGardenerTerminatesOnlyTheNodesOwnHost(t *testing.T) {
	h := cluster.Use(t)
	s, host := run(t, h, allSignals), newHost(h, "spec: {maintenance: auto}")
	earlier := h.Create(lab.Hypervisor, "reused", "metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: reused, uid: earlier}]}")
	node, successor := h.Create(lab.Node, host.Name), h.Create(lab.Node, earlier.Name)
	const condition = `status: {conditions: [{type: Terminating, status: "True"}]}`
	node.Patch(condition, "status")
	successor.Patch(condition, "status")
	s.WaitTask(node, apiv1.Done, "StateSet")
	s.WaitTask(successor, apiv1.Skipped, "NoTarget")
	node.Patch(strings.Replace(condition, "True", "False", 1), "status")
	if s.WaitTask(node, apiv1.Done, "Cleared"); host.MaintenanceState() != "termination" || earlier.MaintenanceState() != "" {
		t.Errorf("the states are %q and %q", host.MaintenanceState(), earlier.MaintenanceState())
	}
}

func TestMistakesInTheConfigurationAreRefused(t *testing.T) {
	const rules = "rules: [{preset: medik8s}]\n"
	for config, want := range map[string]string{
		"rules: [{preset: medik8s, maintenance: {state: termination}}]":                       "cannot be undone",
		"rules: [{preset: gardener, maintenance: {name: node-1}}]":                            "must depend on the owner",
		rules + "notifications: [{name: a, url: 'https://example.com/T0P'}]":                  "secretFile: is missing",
		rules + "notifications: [{name: a, format: slack, url: 'example.com/T0P'}]":           "url: is not a URL",
		rules + "alertmanager: [{resource: nodes, nameLabel: node, state: auto}]":             "match: needs a label",
		rules + "alertmanager: [{match: {a: b}, resource: nodes, nameLabel: a, state: auto}]": "no rule watches",
	} {
		_, err := lab.Run(nil, "config", "check", "--config", lab.WriteFile(t, "sexton.yaml", "version: 1\n"+config))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "T0P") {
			t.Errorf("%s: want %q, got %v", config, want, err)
		}
	}
}
