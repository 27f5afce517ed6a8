package hub

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // The values of auth-provider that kubectl knows.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sexton-hq/sexton/internal/text"
)

// kubeconfig is what a hub's client was made from.
type kubeconfig struct {
	// used is the hub's own part of it, and certificates a hash of those that this part names.
	used         clientcmdapi.Config
	certificates [sha256.Size]byte
	// files are all that were read. There are none in a pod without a kubeconfig, or for a pipe.
	files []string
	// firstContext is the context that the hub was first opened with.
	firstContext string
	// server and namespace are those in force, after any overrides.
	server, namespace string
}

// loadKubeconfig reads a hub's kubeconfig, and the files that this names. In kubectl's own, which
// people switch for other work, firstContext is kept for as long as it exists.
func loadKubeconfig(settings Settings, firstContext string) (_ *rest.Config, source kubeconfig, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = string(settings.Kubeconfig)
	var overrides clientcmd.ConfigOverrides
	if settings.Overrides != nil {
		overrides = *settings.Overrides
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
	discovered := settings.Discovered != ""
	source.used, err = read(loader, settings.Discovered)
	if err != nil {
		return nil, source, err
	}
	if settings.Kubeconfig == "" && source.used.Contexts[firstContext] != nil {
		source.used.CurrentContext = firstContext
	}
	overrides.CurrentContext = cmp.Or(overrides.CurrentContext, settings.Context, source.used.CurrentContext)
	source.used.CurrentContext = overrides.CurrentContext
	source.firstContext = cmp.Or(firstContext, overrides.CurrentContext)
	mustHaveFile := settings.Kubeconfig != "" || firstContext != "" || discovered
	if mustHaveFile {
		// In a pod, the other loader takes an empty file to mean the pod's own cluster.
		loader = clientcmd.NewNonInteractiveClientConfig(*source.used.DeepCopy(), "", &overrides, rules)
	}
	client, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) && mustHaveFile {
		err = fmt.Errorf("%s has no current context with a server", strings.Join(rules.GetLoadingPrecedence(), ", "))
	} else if clientcmd.IsEmptyConfig(err) {
		err = errors.New("no kubeconfig was found and this is not a pod; set KUBECONFIG, or kubeconfig under hubs")
	}
	if err != nil {
		return nil, source, err
	}
	source.server = text.Redact(client.Host)
	source.namespace, _, err = loader.Namespace()
	if err != nil || discovered || source.used.CurrentContext == "" { // client-go renews a pod's own token.
		return client, source, err
	}
	_ = clientcmdapi.MinifyConfig(&source.used) // A user that is missing is an anonymous one.
	return client, source, source.readFiles(client, rules.GetLoadingPrecedence())
}

// read returns a discovered kubeconfig, or without one the loader's.
func read(loader clientcmd.ClientConfig, discovered string) (clientcmdapi.Config, error) {
	if discovered == "" {
		return loader.RawConfig()
	}
	loaded, err := clientcmd.Load([]byte(discovered))
	if err != nil {
		return clientcmdapi.Config{}, err
	}
	return *loaded, nil
}

// readFiles notes the files to follow, and puts the certificates among them into the client, so that
// they change together. A token file may change every few minutes, and client-go follows that by itself.
func (k *kubeconfig) readFiles(client *rest.Config, kubeconfigs []string) error {
	named := []string{client.CAFile, client.CertFile, client.KeyFile}
	k.files = slices.DeleteFunc(slices.Concat(kubeconfigs, named), func(path string) bool { return path == "" })
	if slices.ContainsFunc(k.files, isPipe) {
		k.files = nil
		return nil
	}
	if err := rest.LoadTLSFiles(client); err != nil {
		return err
	}
	client.CAFile, client.CertFile, client.KeyFile = "", "", ""
	k.certificates = sha256.Sum256(slices.Concat(client.CAData, client.CertData, client.KeyData))
	return nil
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

func (k kubeconfig) sameAs(other kubeconfig) bool {
	return k.certificates == other.certificates && reflect.DeepEqual(k.used, other.used)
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
