package hub

import (
	"context"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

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
func CanRecordEvents() Access { return Events.Can("create") }

// Refusals counts the requests that the hub has forbidden this client.
func (h *Hub) Refusals() int64 { return h.transport.refusals.Load() }

// Allows asks the hub whether this client has a permission on one type, for its first verb.
// Every user may ask that, and nothing is stored.
func (h *Hub) Allows(ctx context.Context, access Access) (bool, error) {
	reviews := schema.GroupVersionResource{
		Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews",
	}
	resource, subresource, _ := strings.Cut(access.Resources[0], "/")
	asked := map[string]any{
		"group": access.APIGroups[0], "resource": resource, "subresource": subresource, "verb": access.Verbs[0],
	}
	if len(access.ResourceNames) > 0 {
		asked["name"] = access.ResourceNames[0]
		if resource == ConfigMaps.Plural { // Those that Sexton names are its own.
			asked["namespace"] = h.Namespace
		}
	}
	question := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": reviews.GroupVersion().String(), "kind": "SelfSubjectAccessReview",
		"spec": map[string]any{"resourceAttributes": asked},
	}}
	answer, err := h.dynamic.Resource(reviews).Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("asking hub %s for a permission: %w", h.Name, err)
	}
	allowed, _, err := unstructured.NestedBool(answer.Object, "status", "allowed")
	return allowed, err
}
