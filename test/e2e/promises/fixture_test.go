package promises

import (
	"fmt"

	"github.com/sexton-hq/sexton/test/lab"
)

const finalizer = "sexton.dev/tenants"

// twoWaves deletes the Secrets in the owner's namespace, and then the ConfigMaps.
const twoWaves = `gc: {targets: [{resource: secrets, namespace: "${owner.name}"},
    {resource: configmaps, namespace: "${owner.name}"}]}`

// hostsRule takes maintenance requests, and cleans up after a Hypervisor that enters termination.
const hostsRule = `- {name: hosts, trigger: {delete: false, maintenance: [termination]},
    watch: {resources: [hypervisors.kvm.cloud.sap], maintenance: {field: spec.maintenance}}, ` + twoWaves + "}\n"

// tenantsRule returns a rule for the Tenants that have its name as their label "rule".
func tenantsRule(name, settings string) string {
	return fmt.Sprintf("- {name: %s, watch: {resources: [%s], selector: rule=%[1]s}, finalizer: %[3]s, %s, %s}\n",
		name, lab.Tenant, finalizer+"-"+name, twoWaves, settings)
}

// family is an owner with one dependent in each of the two waves.
type family struct{ owner, first, second lab.Object }

// newTenant makes a family, and waits until the rule has taken it up. The parts are those of the
// first dependent.
func newTenant(h *lab.Hub, rule, name string, parts ...string) family {
	f := newDependents(h, lab.Name(name), parts)
	f.owner = h.Create(lab.Tenant, f.first.Namespace, lab.Label("rule", rule))
	f.owner.WaitFinalizer(finalizer + "-" + rule)
	return f
}

// newHost makes the family of a Hypervisor, whose first dependent is held by a finalizer.
func newHost(h *lab.Hub) family {
	f := newDependents(h, lab.Name("host"), []string{lab.Held})
	f.owner = h.Create(lab.Hypervisor, f.first.Namespace)
	return f
}

func newDependents(h *lab.Hub, namespace string, parts []string) family {
	return family{
		first:  h.Create(lab.Secret, namespace+"/first", parts...),
		second: h.Create(lab.ConfigMap, namespace+"/second"),
	}
}

// waitCleanedUp waits until the owner is gone, and expects its dependents to have gone before it.
func (f family) waitCleanedUp() {
	f.owner.WaitGone()
	lab.Gone(f.first, f.second)
}
