package lab

import (
	"context"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// Roles returns the rules of all the roles that "sexton rbac" prints.
func Roles(t T, args ...string) (rules []rbacv1.PolicyRule) {
	t.Helper()
	printed, err := Run(nil, append([]string{"rbac"}, args...)...)
	Check(t, err)
	for document := range strings.SplitSeq(printed, "---\n") {
		var role rbacv1.ClusterRole
		Check(t, yaml.UnmarshalStrict([]byte(document), &role))
		rules = append(rules, role.Rules...)
	}
	return rules
}

// Grant adds rules to what the gateway's user may do, and waits until they apply.
func (h *Hub) Grant(rules ...rbacv1.PolicyRule) {
	h.t.Helper()
	name := Name(h.Gateway.User)
	// The marker shows when the API server has taken in this very role.
	marker := rbacv1.PolicyRule{APIGroups: []string{"lab"}, Resources: []string{name}, Verbs: []string{"get"}}
	encoded, err := yaml.Marshal(rbacv1.ClusterRole{Rules: append([]rbacv1.PolicyRule{marker}, rules...)})
	Check(h.t, err)
	h.Create(ClusterRole, name, string(encoded))
	h.Create(ClusterRoleBinding, name, fmt.Sprintf("{roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: User, name: %s}]}", name, h.Gateway.User))

	reviews := h.Client.Resource(schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "subjectaccessreviews"})
	Eventually(h.t, "the role to apply", func() bool {
		review, err := reviews.Create(context.Background(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
			"spec": map[string]any{"user": h.Gateway.User, "resourceAttributes": map[string]any{"group": "lab", "resource": name, "verb": "get"}},
		}}, metav1.CreateOptions{})
		Check(h.t, err)
		allowed, _, _ := unstructured.NestedBool(review.Object, "status", "allowed")
		return allowed
	})
}
