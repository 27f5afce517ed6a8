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
