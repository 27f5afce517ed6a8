package hub

import (
	"slices"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

// Settings say how to reach a hub. Without a kubeconfig, kubectl's usual rules
// apply, and then the pod's service account.
type Settings struct {
	Name        string            `yaml:"name" doc:"The name by which rules and commands refer to the hub. It may have lower-case letters, digits, dashes and dots."`
	Kubeconfig  yamlfile.Path     `yaml:"kubeconfig" doc:"The hub's kubeconfig file. Default: the one that kubectl would use, or else the pod's service account."`
	Context     string            `yaml:"context" doc:"The context to use in that kubeconfig. Default: its current context."`
	MaxInFlight int               `yaml:"maxInFlight" doc:"How many requests one process sends to the hub at a time. Watches and requests that hang do not count. Default: 32."`
	Namespace   string            `yaml:"namespace" doc:"The namespace in which Sexton keeps its own ConfigMaps. Default: kube-system."`
	Labels      map[string]string `yaml:"labels" doc:"Labels for the hub, which a rule's hubSelector can match."`
	// Overrides holds kubectl's connection flags, if a command was given any.
	Overrides *clientcmd.ConfigOverrides

	// Secret is the namespace and the name of the Secret that the hub was discovered in, if it was.
	Secret string
	// Discovered is the kubeconfig from there, with all taken out that it may not have.
	Discovered string
	// Refused is why the hub must not be opened.
	Refused string
}

// sameClient reports whether a client that was opened with these settings serves for others.
func (s Settings) sameClient(other Settings) bool {
	return s.Kubeconfig == other.Kubeconfig && s.Context == other.Context && s.MaxInFlight == other.MaxInFlight &&
		s.Namespace == other.Namespace && s.Overrides == other.Overrides &&
		s.Discovered == other.Discovered && s.Refused == other.Refused
}

// Names returns the hubs' names.
func Names(hubs []Settings) []string {
	names := make([]string, len(hubs))
	for i, settings := range hubs {
		names[i] = settings.Name
	}
	return names
}

// Named returns the settings of the hub with this name, or nil.
func Named(hubs []Settings, name string) *Settings {
	if i := slices.IndexFunc(hubs, func(settings Settings) bool { return settings.Name == name }); i >= 0 {
		return &hubs[i]
	}
	return nil
}

// Known is the hubs that the configuration may name.
type Known struct {
	Hubs []Settings
	// Open says that hubs are discovered, so that any name may come.
	Open bool
}

// Check reports a name that no hub can have.
func (k Known) Check(at yamlfile.Place, name string) {
	if k.Open {
		at.Name(name)
	} else {
		at.OneOf(name, Names(k.Hubs)...)
	}
}

// Limit is Place.Limit for a list of hubs.
func (k Known) Limit(at yamlfile.Place, names []string) {
	at.Limit(names, "hub", names)
	for i, name := range names {
		k.Check(at.Index(i), name)
	}
}
