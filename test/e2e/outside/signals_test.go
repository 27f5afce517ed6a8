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
