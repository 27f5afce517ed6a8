package hub

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Provider says what serves a type. It is empty while that is unknown.
type Provider string

// The providers.
const (
	// ByCRD is a type whose objects are deleted when it is removed.
	ByCRD Provider = "crd"
	// ByServer is a type that is built in, or that an APIService adds. Its objects outlive its removal.
	ByServer Provider = "server"
)

// Provider returns what served a type when it was last seen.
func (h *Hub) Provider(resource Resource) Provider {
	stored, _ := h.providers.Load(resource.String())
	provider, _ := stored.(Provider)
	return provider
}

// RecallProvider takes in what an earlier process knew, unless this one knows better.
func (h *Hub) RecallProvider(resource Resource, provider Provider) {
	if provider != "" {
		h.providers.LoadOrStore(resource.String(), provider)
	}
}

// noteProvider is called when a type has been discovered. A CRD is remembered for good,
// because discovery still shows its type for a moment after it is gone. It reports whether
// the answer is as good as it will get.
func (h *Hub) noteProvider(ctx context.Context, resource Resource) (settled bool) {
	if resource.Group == "" || h.Provider(resource) == ByCRD {
		return true
	}
	crd, err := h.Definition(ctx, resource)
	if crd != nil {
		h.providers.Store(resource.String(), ByCRD)
	} else if err == nil {
		h.providers.Store(resource.String(), ByServer)
	}
	return err == nil || apierrors.IsForbidden(err)
}
