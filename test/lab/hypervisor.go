package lab

// HypervisorFinalizer is the finalizer of the hypervisor preset.
const HypervisorFinalizer = "cobaltcore.cloud.sap/decommission-hypervisor"

// Hypervisor is the OpenStack hypervisor operator's kind.
var Hypervisor = Kind{
	Group: "kvm.cloud.sap", Version: "v1", Plural: "hypervisors", Kind: "Hypervisor",
	ShortNames: []string{"hv"}, Base: "spec: {lifecycleEnabled: true}",
}

// Termination is the part that asks for a Hypervisor's decommission.
const Termination = "spec: {maintenance: termination}"

// EvictAgents says on a Hypervisor, as its operator would, that no agent runs on the host. It
// replaces the other conditions.
func (o Object) EvictAgents() Object {
	o.hub.t.Helper()
	o.Patch(`status: {conditions: [{type: AgentPodsEvicted, status: "True", reason: NoAgentPods, message: none,
    lastTransitionTime: "2026-01-01T00:00:00Z"}]}`, "status")
	return o
}
