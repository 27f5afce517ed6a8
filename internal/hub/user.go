package hub

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// User returns the name by which the API server knows this client. The review that it
// posts is only a question, and nothing is stored.
func (h *Hub) User(ctx context.Context) (string, error) {
	api := schema.GroupVersion{Group: "authentication.k8s.io", Version: "v1"}
	question := &unstructured.Unstructured{}
	question.SetGroupVersionKind(api.WithKind("SelfSubjectReview"))
	reviews := h.dynamic.Resource(api.WithResource("selfsubjectreviews"))
	answer, err := reviews.Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking hub %s who the user is: %w", h.Name, err)
	}
	name, _, err := unstructured.NestedString(answer.Object, "status", "userInfo", "username")
	return name, err
}
