package uninstall

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/text"
)

// ConfigMap is the name of the hub's list of the rules that must add no
// finalizer. It is on the hub so that uninstalling needs no server.
const ConfigMap = "sexton-uninstalled"

const (
	dataKey = "rules"
	// historyKey holds a line for each of the latest uninstalls, with who asked and why.
	historyKey = "history"
	maxHistory = 20
	maxLine    = 1024
)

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

func mark(ctx context.Context, g *guard.Guard, h *hub.Hub, rules []string, reason string) error {
	data, _, err := h.OwnData(ctx, ConfigMap)
	if err != nil {
		return err
	}
	marked := slices.Compact(slices.Sorted(slices.Values(append(strings.Fields(data[dataKey]), rules...))))
	user, err := h.User(ctx)
	if err != nil {
		user = "a user whom the API server did not name"
	}
	line := h.Now().UTC().Format(time.RFC3339) + " " + user + " uninstalled " + text.List(rules, 10)
	if reason != "" {
		line += ": " + reason
	}
	history := append(slices.Collect(strings.Lines(data[historyKey])), text.Clip(text.Printable(line), maxLine)+"\n")
	return g.ApplyConfigMap(ctx, h, ConfigMap, map[string]string{
		dataKey: strings.Join(marked, "\n"), historyKey: strings.Join(history[max(len(history)-maxHistory, 0):], ""),
	})
}
