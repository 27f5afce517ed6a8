package hub

import (
	"context"
	"os"
	"strings"
	"sync"
)

// ReadNamespace returns a Namespace's metadata, or nil if it does not exist.
func (h *Hub) ReadNamespace(ctx context.Context, name string) (*Object, error) {
	return h.builtIn(Namespaces, "Namespace").GetMetadata(ctx, "", name)
}

// podNamespace is empty outside a pod.
var podNamespace = sync.OnceValue(func() string {
	name, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return strings.TrimSpace(string(name))
})

// OwnNamespaces returns where Sexton keeps its ConfigMaps, and where it runs.
func (h *Hub) OwnNamespaces() []string {
	if podNamespace() == "" {
		return []string{h.Namespace}
	}
	return []string{h.Namespace, podNamespace()}
}
