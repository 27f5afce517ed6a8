package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// kubeFlags are kubectl's flags, on a command that reads a hub itself.
type kubeFlags struct {
	// connection holds those that say which cluster to reach, and as whom.
	connection    *pflag.FlagSet
	kubeconfig    string
	overrides     clientcmd.ConfigOverrides
	allNamespaces bool
}

// addKubeFlags gives the command kubectl's connection flags. Under the name "sexton",
// --server is Sexton's own API, so kubectl's --server and --token are left out.
func (f *configFlags) addKubeFlags() {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}
	names.AuthOverrideFlags.Username = clientcmd.FlagInfo{}
	names.AuthOverrideFlags.Password = clientcmd.FlagInfo{}
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	if !isPlugin() {
		names.ClusterOverrideFlags.APIServer = clientcmd.FlagInfo{}
		names.AuthOverrideFlags.Token = clientcmd.FlagInfo{}
	}
	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	flags.StringVar(&f.kube.kubeconfig, "kubeconfig", "", "")
	clientcmd.BindOverrideFlags(&f.kube.overrides, flags, names)
	inHelp := map[string]string{
		"kubeconfig": "the kubeconfig `file`; kubectl's other connection flags work too",
		"context":    "the kubeconfig's context to use",
		"as":         "the `user` to impersonate",
		"server":     "the `URL` of the Kubernetes API server",
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Usage = inHelp[flag.Name]
		flag.Hidden = flag.Usage == ""
	})
	f.kube.connection = flags
	f.cmd.Flags().AddFlagSet(flags)
}

// addNamespaceFlags gives the command -n and -A.
func (f *configFlags) addNamespaceFlags(namespace *string) {
	f.cmd.Flags().StringVarP(namespace, "namespace", "n", "", "look only in this namespace")
	f.cmd.Flags().BoolVarP(&f.kube.allNamespaces, "all-namespaces", "A", false,
		"look in all namespaces, whichever the context names")
	f.cmd.PreRun = func(*cobra.Command, []string) {
		if f.kube.allNamespaces {
			*namespace = "" // As in kubectl, -A wins.
		}
	}
}

// given reports whether a connection flag was passed. The user then means that cluster
// and that identity, so a Sexton server must not answer in its place.
func (k *kubeFlags) given() bool { return len(k.args()) > 0 }

// args returns the connection flags that were passed, for a printed command to repeat. They
// suit kubectl too, and are not yet quoted for a shell. Secrets are replaced by REDACTED.
func (k *kubeFlags) args() (args []string) {
	if k.connection == nil {
		return nil
	}
	k.connection.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if flag.Name == clientcmd.FlagBearerToken {
			values = []string{"REDACTED"}
		}
		for _, value := range values {
			args = append(args, "--"+flag.Name+"="+text.Redact(value))
		}
	})
	return args
}

// apply returns the hubs' settings, with the flags laid over those of the chosen hub.
func (k *kubeFlags) apply(hubs []hub.Settings, chosen []string) ([]hub.Settings, error) {
	if !k.given() {
		return hubs, nil
	}
	if len(chosen) > 1 {
		return nil, fmt.Errorf("kubectl's connection flags are for one hub; pass --hub with one of %s",
			text.List(chosen, 10))
	}
	if k.connection.Changed(clientcmd.FlagContext) && k.overrides.CurrentContext == "" {
		return nil, errors.New("--context is empty; name one, or leave the flag out")
	}
	hubs = slices.Clone(hubs)
	settings := &hubs[slices.Index(hub.Names(hubs), chosen[0])]
	settings.Overrides = &k.overrides
	if k.kubeconfig != "" {
		settings.Kubeconfig, settings.Discovered, settings.Refused = yamlfile.Path(k.kubeconfig), "", ""
	}
	return hubs, nil
}
