package rbac

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/rule"
)

// Safeguard is a permission that only a safety rule needs. Without it that rule is not checked,
// and the work goes on.
type Safeguard struct {
	hub.Access
	// Purpose completes "it is needed to".
	Purpose string
}

// OptIn reports whether it is the right to list every type, which includes reading every Secret.
func (s Safeguard) OptIn() bool { return s.Resources[0] == hub.Everything.Plural }

func (s Safeguard) String() string {
	what, flag := hub.Resource{Group: s.APIGroups[0], Plural: s.Resources[0]}.String(), ""
	if s.OptIn() {
		what, flag = "every type", " --list-all"
	}
	return fmt.Sprintf("%s %s on hub %s, to %s; \"sexton rbac%s\" prints it", s.Verbs[0], what, s.Hub, s.Purpose, flag)
}

// Safeguards lists what the safety rules need for a rule's owners on a hub, each with the hub that must grant it.
func Safeguards(r *rule.Rule, hubName string) (all []Safeguard) {
	add := func(on string, access hub.Access, purpose string) {
		access.Hub = cmp.Or(on, hubName)
		all = append(all, Safeguard{Access: access, Purpose: purpose})
	}
	const inUse = "see what Kubernetes' own finalizers wait for"
	forced := func(on string) {
		for _, finalizer := range r.Action.Forces {
			for _, listed := range finalizers.ListedFor(finalizer) {
				add(on, listed.Can("list"), inUse)
			}
		}
	}
	if len(r.Action.Uses) == 0 {
		forced("")
	}
	for _, use := range r.Action.Uses {
		deletes, patches := slices.Contains(use.Verbs, "delete"), slices.Contains(use.Verbs, "patch")
		if r.Action.Run == nil || !deletes && !patches {
			continue
		}
		forced(use.Hub)
		if !use.ClusterScoped && !use.Resource.HoldsObjects() {
			add(use.Hub, hub.Namespaces.Can("get"), "see whether a Namespace is protected or terminating")
		}
		if deletes && use.Resource.HoldsObjects() {
			add(use.Hub, hub.Everything.Can("list"), "see whether a Namespace or a CRD holds a protected object")
		}
		if deletes && patches { // A person may ask for a release.
			for _, listed := range finalizers.ListedOn(use.Resource) {
				add(use.Hub, listed.Can("list"), inUse)
			}
		}
	}
	return all
}

// SafeguardsOn lists what these rules' safeguards need on one hub. The right to list every type
// is left out unless listAll asks for it.
func SafeguardsOn(rules rule.Set, hubName string, listAll bool) (needed []hub.Access) {
	for _, r := range rules {
		for _, owners := range r.Hubs {
			for _, safeguard := range Safeguards(r, owners) {
				if safeguard.Hub == hubName && (listAll || !safeguard.OptIn()) {
					needed = append(needed, safeguard.Access)
				}
			}
		}
	}
	return needed
}
