package hub

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"os"
	"reflect"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // The values of auth-provider that kubectl knows.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sexton-hq/sexton/internal/text"
)

// kubeconfig is what a hub's client was made from.
type kubeconfig struct {
	// file is the hash of the file that the settings name, and used the hub's own part of it.
	file [sha256.Size]byte
	used clientcmdapi.Config
	// server and namespace are those in force, after any overrides.
	server, namespace string
}

func loadKubeconfig(settings Settings) (*rest.Config, kubeconfig, error) {
	source := kubeconfig{file: hashOfKubeconfig(settings)}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = string(settings.Kubeconfig)
	var overrides clientcmd.ConfigOverrides
	if settings.Overrides != nil {
		overrides = *settings.Overrides
	}
	overrides.CurrentContext = cmp.Or(overrides.CurrentContext, settings.Context)
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
	client, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("no kubeconfig was found and this is not a pod; set KUBECONFIG, or kubeconfig under hubs")
	}
	if err != nil {
		return nil, source, err
	}
	source.server = text.Redact(client.Host)
	source.namespace, _, err = loader.Namespace()
	if err != nil {
		return nil, source, err
	}
	source.used, err = loader.RawConfig()
	source.used.CurrentContext = cmp.Or(overrides.CurrentContext, source.used.CurrentContext)
	_ = clientcmdapi.MinifyConfig(&source.used) // A pod has no context to narrow it to.
	return client, source, err
}

// ContextNamespace returns the namespace in which kubectl looks when it is given none.
func (h *Hub) ContextNamespace() string { return h.kubeconfig.namespace }

// Where names the cluster for a person who is about to change it: by its context, if it has one.
func (h *Hub) Where() string {
	if h.kubeconfig.used.CurrentContext == "" {
		return h.kubeconfig.server
	}
	return "context " + h.kubeconfig.used.CurrentContext + " (" + h.kubeconfig.server + ")"
}

// hashOfKubeconfig takes a file that is not named, or cannot be read, for an empty one.
// So kubectl's own file is not followed: people switch its context for other work.
func hashOfKubeconfig(settings Settings) [sha256.Size]byte {
	content, _ := os.ReadFile(string(settings.Kubeconfig))
	return sha256.Sum256(content)
}

// outdated reports whether the file now says something else about the hub. A file that
// cannot be used says nothing, and so takes no working client away.
func (k *kubeconfig) outdated(settings Settings) bool {
	if hashOfKubeconfig(settings) == k.file {
		return false
	}
	_, now, err := loadKubeconfig(settings)
	k.file = now.file
	return err == nil && !reflect.DeepEqual(now.used, k.used)
}
