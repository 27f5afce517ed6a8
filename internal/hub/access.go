package hub

import rbacv1 "k8s.io/api/rbac/v1"

// Access is a permission on a hub.
type Access struct {
	// Hub is empty for the hubs that the rule applies to.
	Hub string
	rbacv1.PolicyRule
}

// Can returns the permission to use these verbs on the resource.
func (r Resource) Can(verbs ...string) Access {
	rule := rbacv1.PolicyRule{APIGroups: []string{r.Group}, Resources: []string{r.Plural}, Verbs: verbs}
	return Access{PolicyRule: rule}
}

// CanWriteStatus returns the permission to write the resource's status.
func (r Resource) CanWriteStatus() Access {
	r.Plural += "/status"
	return r.Can("patch")
}

// CanRecordEvents returns the permission to record Kubernetes Events.
func CanRecordEvents() Access { return Resource{Plural: "events"}.Can("create") }
