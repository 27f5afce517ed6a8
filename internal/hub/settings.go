package hub

import (
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

// Settings say how to reach a hub. Without a kubeconfig, kubectl's usual rules
// apply, and then the pod's service account.
type Settings struct {
	Name        string        `yaml:"name"`
	Kubeconfig  yamlfile.Path `yaml:"kubeconfig"`
	Context     string        `yaml:"context"`
	MaxInFlight int           `yaml:"maxInFlight"`
	// Namespace holds Sexton's own ConfigMap on the hub.
	Namespace string `yaml:"namespace"`
	// Overrides holds kubectl's connection flags, if a command was given any.
	Overrides *clientcmd.ConfigOverrides
}

// Names returns the hubs' names.
func Names(hubs []Settings) []string {
	names := make([]string, len(hubs))
	for i, settings := range hubs {
		names[i] = settings.Name
	}
	return names
}
