package rule

import "github.com/sexton-hq/sexton/internal/safety/policy"

// Scope describes the rule's owners to other installations.
func (r *Rule) Scope() policy.Scope {
	scope := policy.Scope{Rule: r.Name, Finalizer: r.Finalizer}
	for _, resource := range r.Watch.Resources {
		scope.Resources = append(scope.Resources, resource.String())
	}
	if r.Watch.Selector.IsSet() {
		scope.Selector = r.Watch.Selector.parsed.String()
	}
	return scope
}
