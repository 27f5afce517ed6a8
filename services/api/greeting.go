package api

import (
	"strings"

	"github.com/sexton-hq/sexton/internal/inspect/explain"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
)

// greeting says where the console is and how to sign in. It never has a token, since logs travel.
func greeting(spec manager.Spec, flags process.Flags, url string) []any {
	auth := authOf(spec)
	var ways []string
	if auth.OIDC != nil {
		url, ways = auth.OIDC.origin(), append(ways, "through "+auth.OIDC.Issuer)
	}
	if auth.Kubernetes != nil {
		ways = append(ways, "with a token that hub "+auth.Kubernetes.Hub+" accepts")
	}
	if flags.TokensFile != "" {
		ways = append(ways, "with a token from "+flags.TokensFile)
	}
	ways = append(ways, "with the token that this prints: "+explain.Command("sexton", "token", "--data-dir", flags.DataDir))
	return []any{"console", url + consolePath, "signIn", strings.Join(ways, ", or ")}
}
