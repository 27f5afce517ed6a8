package hub

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// TypeOfKind returns the type that has this kind, or nil if the hub serves none.
func (h *Hub) TypeOfKind(ctx context.Context, kind schema.GroupKind) (*Type, error) {
	found, err := h.search(ctx,
		func(group string) bool { return group == kind.Group },
		func(api metav1.APIResource) bool { return api.Kind == kind.Kind })
	if len(found) == 0 {
		return nil, err
	}
	return h.Resolve(ctx, found[0])
}
