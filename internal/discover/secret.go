package discover

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/text"
)

// HubLabel marks a Secret as a hub, and holds its name.
const HubLabel = "sexton.dev/hub"

// kubeconfigKeys are where a Secret may have its kubeconfig. Cluster API writes the second, and Flux reads the last two.
var kubeconfigKeys = []string{"kubeconfig", "value", "value.yaml"}

// Secret is a Secret with the HubLabel.
type Secret struct {
	// Name is "namespace/name".
	Name       string
	Labels     map[string]string
	CreatedAt  time.Time
	Kubeconfig string
}

func secretOf(object *hub.Object) Secret {
	s := Secret{Name: object.Namespace + "/" + object.Name, Labels: object.Labels, CreatedAt: object.CreationTimestamp.UTC()}
	for _, key := range kubeconfigKeys {
		encoded, _, _ := unstructured.NestedString(object.Content, "data", key)
		decoded, _ := base64.StdEncoding.DecodeString(encoded) // The server has encoded it.
		s.Kubeconfig = cmp.Or(s.Kubeconfig, string(decoded))
	}
	return s
}

// hubsOf returns the file's hubs, and then those of the Secrets by name. Of two with one name, the older stays.
func hubsOf(file *config.Config, secrets []Secret) (hubs []hub.Settings, unused []manager.UnusedSecret) {
	hubs = slices.Clone(file.Hubs)
	older := func(a, b Secret) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Name, b.Name)) }
	for _, secret := range slices.SortedFunc(slices.Values(secrets), older) {
		name, problem := secret.Labels[HubLabel], ""
		switch taken := hub.Named(hubs, name); {
		case len(validation.IsDNS1123Subdomain(name)) > 0:
			problem = fmt.Sprintf("its label %s must be the hub's name, in lower-case letters, digits, dashes and dots", HubLabel)
		case taken != nil && taken.Secret == "":
			problem = "the configuration file has a hub named " + name
		case taken != nil:
			problem = fmt.Sprintf("the older Secret %s is the hub %s", taken.Secret, name)
		case len(hubs)-len(file.Hubs) >= maxHubs:
			problem = fmt.Sprintf("there are %d discovered hubs already", maxHubs)
		}
		if problem != "" {
			unused = append(unused, manager.UnusedSecret{Secret: secret.Name, Problem: problem})
			continue
		}
		settings := config.NewHub(name)
		settings.Secret, settings.Labels = secret.Name, secret.Labels
		var err error
		if settings.Discovered, err = confine(secret.Kubeconfig, file.Plugins); err != nil {
			settings.Refused = text.Clip("the Secret "+secret.Name+" "+err.Error(), maxProblem)
		}
		hubs = append(hubs, settings)
	}
	slices.SortFunc(hubs[len(file.Hubs):], func(a, b hub.Settings) int { return cmp.Compare(a.Name, b.Name) })
	return hubs, unused
}

// confine returns a kubeconfig that is built afresh from the fields which reach nothing on this
// machine. Its errors quote no credential.
func confine(kubeconfig string, plugins []config.Plugin) (string, error) {
	if kubeconfig == "" {
		return "", errors.New("has no kubeconfig under any of the keys " + strings.Join(kubeconfigKeys, ", "))
	}
	written, err := clientcmd.Load([]byte(kubeconfig))
	if err != nil {
		return "", errors.New("holds no kubeconfig that can be read; check that it is YAML, and is not encoded twice")
	}
	if names := slices.Collect(maps.Keys(written.Contexts)); written.CurrentContext == "" && len(names) == 1 {
		written.CurrentContext = names[0]
	}
	current := cmp.Or(written.Contexts[written.CurrentContext], &clientcmdapi.Context{})
	cluster, user := written.Clusters[current.Cluster], written.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil || cluster.Server == "" {
		return "", errors.New("has no current context with a server and a user")
	}
	if cmp.Or(cluster.CertificateAuthority, user.ClientCertificate, user.ClientKey, user.TokenFile) != "" {
		return "", errors.New("names a file, which a discovered kubeconfig may not; " +
			"\"kubectl config view --flatten --minify\" puts certificates inside it")
	}
	if user.AuthProvider != nil {
		return "", errors.New("has an auth-provider; use a token, a certificate or a credential plugin")
	}
	safe := clientcmdapi.NewConfig()
	safe.CurrentContext, safe.Contexts["hub"] = "hub", &clientcmdapi.Context{Cluster: "hub", AuthInfo: "hub"}
	safe.Clusters["hub"] = &clientcmdapi.Cluster{
		Server: cluster.Server, CertificateAuthorityData: cluster.CertificateAuthorityData, ProxyURL: cluster.ProxyURL,
		TLSServerName: cluster.TLSServerName, InsecureSkipTLSVerify: cluster.InsecureSkipTLSVerify,
	}
	safe.AuthInfos["hub"] = &clientcmdapi.AuthInfo{
		ClientCertificateData: user.ClientCertificateData, ClientKeyData: user.ClientKeyData, Token: user.Token,
		Username: user.Username, Password: user.Password,
	}
	if user.Exec != nil {
		safe.AuthInfos["hub"].Exec, err = permitted(user.Exec, cluster, plugins)
	} else {
		safe.AuthInfos["hub"].Impersonate, safe.AuthInfos["hub"].ImpersonateGroups = user.Impersonate, user.ImpersonateGroups
	}
	if err != nil {
		return "", err
	}
	encoded, err := clientcmd.Write(*safe)
	return string(encoded), err
}

// permitted returns how a plugin is run, if the file defines it so.
func permitted(
	asked *clientcmdapi.ExecConfig, cluster *clientcmdapi.Cluster, plugins []config.Plugin,
) (*clientcmdapi.ExecConfig, error) {
	if cluster.ProxyURL != "" || cluster.InsecureSkipTLSVerify || cluster.TLSServerName != "" {
		return nil, errors.New("has a credential plugin, and so may not set proxy-url, tls-server-name " +
			"or insecure-skip-tls-verify")
	}
	refusal := "which discover.hubs.plugins does not define"
	for _, plugin := range plugins {
		env, envFits := environment(plugin, asked.Env)
		switch {
		case plugin.Command != asked.Command:
		case !slices.EqualFunc(plugin.Args, asked.Args, fits):
			refusal = "with other arguments than discover.hubs.plugins has for it"
		case !envFits:
			refusal = "with another environment than discover.hubs.plugins has for it"
		case !remote.Covered(cluster.Server, plugin.Servers):
			server, _ := url.Parse(cluster.Server)
			refusal = "for a server that discover.hubs.plugins does not list for it: " + cmp.Or(server, &url.URL{}).Host
		default:
			return &clientcmdapi.ExecConfig{
				Command: plugin.Command, Args: asked.Args, Env: env, APIVersion: asked.APIVersion,
				ProvideClusterInfo: asked.ProvideClusterInfo, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			}, nil
		}
	}
	return nil, fmt.Errorf("runs the credential plugin %q, %s", text.Clip(asked.Command, 100), refusal)
}

// environment returns a plugin's variables, and whether it has all that a kubeconfig asks for.
func environment(plugin config.Plugin, asked []clientcmdapi.ExecEnvVar) (env []clientcmdapi.ExecEnvVar, _ bool) {
	for _, name := range slices.Sorted(maps.Keys(plugin.Env)) {
		if !strings.Contains(plugin.Env[name], "*") {
			env = append(env, clientcmdapi.ExecEnvVar{Name: name, Value: plugin.Env[name]})
		}
	}
	differs := func(variable clientcmdapi.ExecEnvVar) bool {
		pattern, defined := plugin.Env[variable.Name]
		return !defined || !fits(pattern, variable.Value)
	}
	return append(env, asked...), !slices.ContainsFunc(asked, differs)
}

// fits reports whether a value is the pattern with a name for each *. A name is no flag, path or URL.
func fits(pattern, value string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[A-Za-z0-9][A-Za-z0-9_.-]*`)
	return regexp.MustCompile(`\A` + expression + `\z`).MatchString(value)
}
