// Package rbac works out the least that each part needs on a hub.
package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Roles returns a ClusterRole named "sexton-PART" for each part that needs one.
func Roles(c *config.Config, parts []service.Service, hub string, readOnly bool) (roles []rbacv1.ClusterRole) {
	for _, part := range parts {
		if rules := merge(needs(c, part, hub), readOnly); len(rules) > 0 {
			roles = append(roles, rbacv1.ClusterRole{
				TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
				ObjectMeta: metav1.ObjectMeta{Name: "sexton-" + part.Name, Labels: map[string]string{"sexton.dev/part": part.Name}},
				Rules:      rules,
			})
		}
	}
	return roles
}

func needs(c *config.Config, part service.Service, hub string) (needed []hub.Access) {
	if part.Access != nil {
		needed = part.Access(c, hub)
	}
	for _, rule := range c.Rules {
		if rule.Action.Worker != part.Name {
			continue
		}
		all := rule.Spec.Access(rule)
		if _, hasTasks := rule.Spec.(action.Action); hasTasks {
			all = append(all, action.OwnerAccess(rule)...)
		}
		for _, access := range all {
			if access.Hub == hub || access.Hub == "" && rule.AppliesTo(hub) {
				if rule.DryRun {
					access.Verbs = reading(access.Verbs)
				}
				needed = append(needed, access)
			}
		}
	}
	if len(needed) > 0 && !part.ReadOnly {
		needed = append(needed, action.HubAccess()...)
	}
	return needed
}

// Acts reports whether a part may change something on a hub.
func Acts(c *config.Config, part service.Service, hub string) bool {
	return !part.ReadOnly && len(needs(c, part, hub)) > 0
}

func reading(verbs []string) []string {
	return slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool { return verb != "get" && verb != "list" && verb != "watch" })
}

// merge returns one sorted rule for each resource.
func merge(needed []hub.Access, readOnly bool) []rbacv1.PolicyRule {
	merged := map[string]rbacv1.PolicyRule{}
	for _, access := range needed {
		rule := access.PolicyRule
		if readOnly {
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
