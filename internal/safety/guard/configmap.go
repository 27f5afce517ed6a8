package guard

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// ApplyConfigMap reports values in a ConfigMap of Sexton's own, in place of all that were applied before. It
// uses an apply, since the right to create can then be limited to that one name.
func (g *Guard) ApplyConfigMap(ctx context.Context, h *hub.Hub, name string, data map[string]string) error {
	return g.applyConfigMap(ctx, h, ownConfigMap(name, data), hub.FieldManager)
}

// ReplaceConfigMap is ApplyConfigMap for one that has several writers. It fails with a conflict unless
// the ConfigMap is at this resourceVersion, or with "" is missing.
func (g *Guard) ReplaceConfigMap(
	ctx context.Context, h *hub.Hub, name, version string, data map[string]string,
) error {
	configMap := ownConfigMap(name, data)
	// An apply that creates ignores the resourceVersion, and no ConfigMap has the very first.
	configMap.SetResourceVersion(cmp.Or(version, "1"))
	// Under a manager of their own, the keys outlast an ApplyConfigMap by an earlier release.
	return g.applyConfigMap(ctx, h, configMap, hub.FieldManager+"-shared")
}

func ownConfigMap(name string, data map[string]string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "data": data,
		"metadata": map[string]any{"name": name, "labels": map[string]any{policy.ProtectLabel: "true"}},
	}}
}

func (g *Guard) applyConfigMap(
	ctx context.Context, h *hub.Hub, configMap *unstructured.Unstructured, manager string,
) error {
	return g.Report(ctx, func(ctx context.Context) error {
		kind, err := h.Resolve(ctx, hub.ConfigMaps)
		if err == nil {
			options := metav1.ApplyOptions{FieldManager: manager, Force: true}
			_, err = kind.Writer(h.Namespace, false).Apply(ctx, configMap.GetName(), configMap, options)
		}
		if err != nil {
			return fmt.Errorf("writing the ConfigMap %s/%s: %w", h.Namespace, configMap.GetName(), err)
		}
		return nil
	})
}
