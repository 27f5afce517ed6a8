package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/process/datadir"
)

// clientFlags are the flags of every command that calls the API.
type clientFlags struct {
	server, tokenFile, caFile, dataDir string
	hub, namespace                     string
	kubeToken                          bool
	kubeContext                        string
	cmd                                *cobra.Command
}

// serverFlag names the flag for Sexton's API. To a plugin, --server means what it does to kubectl.
func serverFlag() string {
	if isPlugin() {
		return "sexton-server"
	}
	return "server"
}

func addClientFlags(cmd *cobra.Command) *clientFlags {
	f, flags := &clientFlags{cmd: cmd}, cmd.Flags()
	flags.StringVar(&f.server, serverFlag(), "",
		asCalled("the API's `URL` (or SEXTON_SERVER); by default, a local \"sexton run\""))
	flags.StringVar(&f.tokenFile, "token-file", "", "`file` with the API token (or the token in SEXTON_TOKEN)")
	flags.BoolVar(&f.kubeToken, "kube-token", false, "sign in with the kubeconfig's token (or SEXTON_KUBE_TOKEN=true)")
	flags.StringVar(&f.kubeContext, "kube-context", "", "with --kube-token, the `context` whose token to send")
	flags.StringVar(&f.caFile, "ca-file", "",
		"trust the server's certificate if this PEM `file` signs it (or SEXTON_CA_FILE)")
	flags.StringVar(&f.dataDir, "data-dir", "", "find the local server by its data `folder`")
	flags.StringVar(&f.hub, "hub", "", "only this hub")
	return f
}

func (f *clientFlags) addNamespace(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "the owner's namespace")
}

func (f *clientFlags) connect() (client *apiv1.Client, err error) {
	kubeToken, err := f.wantsKubeToken()
	if err != nil {
		return nil, err
	}
	client = &apiv1.Client{
		Server: cmp.Or(f.server, os.Getenv("SEXTON_SERVER")),
		Token:  strings.TrimSpace(os.Getenv("SEXTON_TOKEN")),
	}
	scheme := "http://"
	if caFile := cmp.Or(f.caFile, os.Getenv("SEXTON_CA_FILE")); caFile != "" {
		if err := client.Trust(caFile); err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		scheme = "https://"
	}
	if client.Server != "" && !strings.Contains(client.Server, "://") {
		client.Server = scheme + client.Server
	}
	if f.tokenFile != "" {
		client.Token, err = datadir.ReadLine(f.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	local, token, err := datadir.Find(f.dataDir)
	if client.Server == "" && err != nil {
		return nil, fmt.Errorf("%w: none has run here (%w); start \"sexton run\", or pass --%s",
			apiv1.ErrUnreachable, err, serverFlag())
	}
	client.Server = cmp.Or(client.Server, local)
	if kubeToken {
		client.Token, err = f.kubeTokenFor(client.Server)
		if err != nil {
			return nil, err
		}
	}
	// The local token is for the local server alone.
	if client.Token == "" && strings.TrimSuffix(client.Server, "/") == local {
		client.Token = token
	}
	if client.Token == "" {
		return nil, errors.New("there is no token for this server; pass --token-file, or set SEXTON_TOKEN, or pass --kube-token")
	}
	return client, nil
}

// query returns the parameters for the hub, the namespace, and an owner that is
// given as RESOURCE/NAME, RESOURCE NAME or not at all. more holds further pairs.
func (f *clientFlags) query(owner []string, more ...string) url.Values {
	resource, name, _ := strings.Cut(strings.Join(owner, "/"), "/")
	query := url.Values{}
	pairs := append([]string{"hub", f.hub, "namespace", f.namespace, "resource", resource, "name", name}, more...)
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}
