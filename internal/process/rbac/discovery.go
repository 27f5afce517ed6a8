package rbac

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
)

// The labels of roles.
const (
	partLabel = "sexton.dev/part"
	// discoveryLabel marks the roles that the chart makes by itself.
	discoveryLabel = "sexton.dev/discovery"
	// A rule's role has ruleLabel, and forPart with the name of each part that needs it.
	ruleLabel = "sexton.dev/rule"
	forPart   = "sexton.dev/aggregate-to-"
)

// ForRule merges the parts' roles for one rule into one, which Kubernetes adds to the roles that select its labels.
func ForRule(name, ruleName string, parts ...rbacv1.ClusterRole) rbacv1.ClusterRole {
	var needed []hub.Access
	labels := map[string]string{ruleLabel: ruleName}
	for _, part := range parts {
		labels[forPart+PartOf(part)] = "true"
		for _, rule := range part.Rules {
			needed = append(needed, hub.Access{PolicyRule: rule})
		}
	}
	role := Role("rule-"+name, needed, false)
	role.Labels = labels
	return role
}

// PartOf returns the part that a role from Role is for.
func PartOf(role rbacv1.ClusterRole) string { return role.Labels[partLabel] }

// Discovery returns what every part needs on a hub to discover rules and hubs, with the role that gathers the
// rules' own. The watcher alone needs "sexton-cleanuprule-status". A Role among them has a namespace.
func Discovery(where manager.Discovery, hubName string, readOnly bool) (roles []rbacv1.ClusterRole) {
	add := func(name string, needed ...hub.Access) *rbacv1.ClusterRole {
		role := Role(name, needed, readOnly)
		role.Labels = map[string]string{discoveryLabel: "true"}
		roles = append(roles, role)
		return &roles[len(roles)-1]
	}
	following := []string{"get", "list", "watch"}
	if where.On() && hubName == where.Hub {
		needed := Hub()
		if where.Rules {
			needed = append(needed, discover.CleanupRules.Can(following...))
		}
		add("discovery", needed...)
	}
	if where.Rules && hubName == where.Hub && !readOnly {
		add("cleanuprule-status", discover.CleanupRules.Can("patch"), discover.CleanupRules.CanWriteStatus())
	}
	if where.Namespace != "" && hubName == where.Hub {
		secrets := add("hubs", hub.Secrets.Can("list", "watch"))
		secrets.Kind, secrets.Namespace = "Role", where.Namespace
	}
	if where.Rules && !readOnly {
		every := metav1.LabelSelectorRequirement{Key: ruleLabel, Operator: metav1.LabelSelectorOpExists}
		add("rules").AggregationRule = &rbacv1.AggregationRule{
			ClusterRoleSelectors: []metav1.LabelSelector{{MatchExpressions: []metav1.LabelSelectorRequirement{every}}},
		}
	}
	return roles
}
