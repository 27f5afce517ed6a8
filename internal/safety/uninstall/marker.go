package uninstall

import (
	"context"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
)

// ConfigMap is the name of the hub's list of the rules that must add no
// finalizer. It is on the hub so that uninstalling needs no server.
const ConfigMap = "sexton-uninstalled"

const dataKey = "rules"

// MarkerAccess is the permission to call Marked.
func MarkerAccess() hub.Access {
	access := hub.ConfigMaps.Can("get")
	access.ResourceNames = []string{ConfigMap}
	return access
}

// Marked returns the names of the rules that have been uninstalled from a hub.
func Marked(ctx context.Context, h *hub.Hub) ([]string, error) {
	data, _, err := h.OwnData(ctx, ConfigMap)
	return strings.Fields(data[dataKey]), err
}

func mark(ctx context.Context, g *guard.Guard, h *hub.Hub, rules []string) error {
	marked, err := Marked(ctx, h)
	if err != nil {
		return err
	}
	marked = slices.Compact(slices.Sorted(slices.Values(append(marked, rules...))))
	return g.ApplyConfigMap(ctx, h, ConfigMap, dataKey, strings.Join(marked, "\n"))
}
