package action

import (
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/brake"
)

// HubAccess lists what it takes to tell one hub from another, to tell a removed
// type from one that is out of reach, and to read the hub's copy of its brakes.
func HubAccess() []hub.Access {
	identity := hub.Resource{Plural: "namespaces"}.Can("get")
	identity.ResourceNames = []string{"kube-system"}
	return []hub.Access{identity, hub.CRDs.Can("get"), brake.Access("get")}
}

// OwnerAccess lists what it takes to follow a rule's owners and hold its finalizer.
func OwnerAccess(rule *config.Rule) []hub.Access {
	access := HubAccess()
	for _, resource := range rule.Watch.Resources {
		access = append(access, resource.Can("get", "list", "watch"))
		if rule.Finalizer != "" && !rule.DryRun {
			access = append(access, resource.Can("patch"))
		}
	}
	return access
}
