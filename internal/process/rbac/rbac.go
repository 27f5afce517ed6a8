// Package rbac works out the least that each part needs on a hub.
package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/brake"
)

// Role returns the ClusterRole named "sexton-PART".
func Role(part string, needed []hub.Access, readOnly bool) rbacv1.ClusterRole {
	return rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: "sexton-" + part, Labels: map[string]string{partLabel: part}},
		Rules:      merge(needed, readOnly),
	}
}

// Hub lists what it takes to tell one hub from another, to tell a removed type from
// one that is out of reach, and to read the hub's copy of its brakes.
func Hub() []hub.Access {
	identity := hub.Namespaces.Can("get")
	identity.ResourceNames = []string{"kube-system"}
	return []hub.Access{identity, hub.CRDs.Can("get"), brake.Access("get")}
}

// Owners lists what it takes to follow a rule's owners and hold its finalizer.
func Owners(r *rule.Rule) (access []hub.Access) {
	for _, resource := range r.Watch.Resources {
		access = append(access, resource.Can("get", "list", "watch"))
		if r.Finalizer != "" && !r.DryRun {
			access = append(access, resource.Can("patch"))
		}
	}
	return access
}

// Actions lists what it takes to run these rules' actions, as far as they reach a hub.
func Actions(rules rule.Set, hubName string) (needed []hub.Access) {
	for _, r := range rules {
		all := slices.Clone(r.Action.Access)
		if r.Action.Run != nil {
			all = append(all, Owners(r)...)
		}
		for _, use := range r.Action.Uses {
			access := use.Resource.Can(append([]string{"list", "watch"}, use.Verbs...)...)
			access.Hub = use.Hub
			all = append(all, access)
		}
		for _, access := range all {
			if r.DryRun {
				access.Verbs = reading(access.Verbs)
			}
			if access.Hub == hubName || access.Hub == "" && r.AppliesTo(hubName) {
				needed = append(needed, access)
			}
		}
	}
	if len(needed) == 0 {
		return nil
	}
	return append(needed, Hub()...)
}

func reading(verbs []string) []string {
	return slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool {
		return verb != "get" && verb != "list" && verb != "watch"
	})
}

// isReview reports whether a rule is for a question to the hub, which is created but changes nothing.
func isReview(rule rbacv1.PolicyRule) bool {
	resource := hub.Resource{Group: rule.APIGroups[0], Plural: rule.Resources[0]}
	return resource == hub.TokenReviews || resource == hub.AccessReviews
}

// merge returns one sorted rule for each resource.
func merge(needed []hub.Access, readOnly bool) []rbacv1.PolicyRule {
	merged := map[string]rbacv1.PolicyRule{}
	for _, access := range needed {
		rule := access.PolicyRule
		if readOnly && !isReview(rule) {
			rule.Verbs = reading(rule.Verbs)
		}
		key := strings.Join(slices.Concat(rule.APIGroups, rule.Resources, rule.ResourceNames), " ")
		rule.Verbs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rule.Verbs, merged[key].Verbs))))
		if len(rule.Verbs) > 0 {
			merged[key] = rule
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b rbacv1.PolicyRule) int {
		return cmp.Or(slices.Compare(a.APIGroups, b.APIGroups), slices.Compare(a.Resources, b.Resources),
			slices.Compare(a.ResourceNames, b.ResourceNames))
	})
}
