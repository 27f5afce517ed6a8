package hub

import (
	"crypto/sha256"
	"errors"
	"os"
	"reflect"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// kubeconfig is what a hub's client was made from.
type kubeconfig struct {
	// file is the hash of the file that the settings name, and used the hub's own part of it.
	file [sha256.Size]byte
	used clientcmdapi.Config
}

func loadKubeconfig(settings Settings) (*rest.Config, kubeconfig, error) {
	source := kubeconfig{file: hashOfKubeconfig(settings)}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = string(settings.Kubeconfig)
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{CurrentContext: settings.Context})
	client, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("no kubeconfig was found and this is not a pod; set KUBECONFIG, or kubeconfig under hubs")
	}
	if err != nil {
		return nil, source, err
	}
	source.used, err = loader.RawConfig()
	if settings.Context != "" {
		source.used.CurrentContext = settings.Context
	}
	_ = clientcmdapi.MinifyConfig(&source.used) // A pod has no context to narrow it to.
	return client, source, err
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
