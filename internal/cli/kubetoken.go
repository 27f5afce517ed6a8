package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/text"
)

// wantsKubeToken reports whether the user has asked for the kubeconfig's token to be sent.
// A flag wins over the environment, and there SEXTON_TOKEN wins.
func (f *clientFlags) wantsKubeToken() (bool, error) {
	wanted, variable := f.kubeToken, os.Getenv("SEXTON_KUBE_TOKEN")
	if variable != "" && !f.cmd.Flags().Changed("kube-token") && f.tokenFile == "" && os.Getenv("SEXTON_TOKEN") == "" {
		var err error
		wanted, err = strconv.ParseBool(variable)
		if err != nil { // It may be a token, so it is not quoted.
			return false, errors.New("SEXTON_KUBE_TOKEN must be true or false; a token itself goes into SEXTON_TOKEN")
		}
	}
	switch {
	case wanted && f.tokenFile != "":
		return false, errors.New("pass only one of --kube-token and --token-file")
	case !wanted && f.kubeContext != "":
		return false, errors.New("--kube-context says whose token --kube-token sends; pass that flag too")
	}
	return wanted, nil
}

// kubeTokenFor returns the kubeconfig's token, if it can reach this server unseen. On a command
// that has kubectl's flags, those choose the kubeconfig and the user.
func (f *clientFlags) kubeTokenFor(server string) (string, error) {
	if address, err := url.Parse(server); err != nil || !remote.Private(address) {
		return "", fmt.Errorf("--kube-token: the token also opens the cluster, so it is sent only over https:// "+
			"or to this machine, and not to %s", text.Redact(server))
	}
	passed := func(name string) string {
		value, _ := f.cmd.Flags().GetString(name) // The command may lack the flag.
		return value
	}
	overrides := clientcmd.ConfigOverrides{CurrentContext: cmp.Or(f.kubeContext, passed(clientcmd.FlagContext))}
	if f.kubeContext == "" {
		overrides.Context.AuthInfo = passed(clientcmd.FlagAuthInfoName)
		overrides.AuthInfo.Token, overrides.AuthInfo.Impersonate = passed(clientcmd.FlagBearerToken), passed(clientcmd.FlagImpersonate)
	}
	token, err := hub.Token(f.cmd.Context(), hub.Settings{Kubeconfig: yamlfile.Path(passed("kubeconfig")), Overrides: &overrides})
	if err != nil {
		return "", fmt.Errorf("--kube-token: %w", err)
	}
	return token, nil
}
