package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
)

// Token returns the bearer token with which a kubeconfig's user signs in, and runs its
// credential plugin if need be. It does not contact the cluster.
func Token(ctx context.Context, settings Settings) (string, error) {
	client, source, err := loadKubeconfig(settings, "")
	if err != nil {
		return "", err
	}
	user := fmt.Sprintf("the user of the context %q", source.used.CurrentContext)
	if client.Impersonate.UserName != "" {
		return "", fmt.Errorf("%s impersonates %q, but its token would act as the user itself", user, client.Impersonate.UserName)
	}
	token, err := writtenToken(ctx, client)
	hasCertificate := len(client.CertData) > 0 || client.CertFile != ""
	if err == nil && token == "" && client.ExecProvider != nil {
		var got credentials
		got, err = runPlugin(ctx, client)
		token, hasCertificate = got.token, got.certificate != nil
	}
	switch {
	case err != nil || token != "":
		return token, err
	case hasCertificate:
		return "", errors.New(user + " has only a client certificate, which cannot be passed on; " +
			"use a context with a token, or put one from \"kubectl create token\" into SEXTON_TOKEN")
	}
	return "", errors.New(user + " has no token")
}

func runPlugin(ctx context.Context, client *rest.Config) (credentials, error) {
	plugin, err := newProgram(client)
	if err != nil {
		return credentials{}, err
	}
	return plugin.run(ctx, func(error) {})
}

// writtenToken returns the token that client-go would send without a plugin: that of the
// kubeconfig itself, of its token file, or of its auth-provider.
func writtenToken(ctx context.Context, client *rest.Config) (string, error) {
	plain := rest.CopyConfig(client)
	plain.ExecProvider = nil
	var catcher tokenCatcher
	wrapped, err := rest.HTTPWrappersForConfig(plain, &catcher)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	if err != nil {
		return "", err
	}
	response, err := wrapped.RoundTrip(request)
	if err != nil {
		return "", err
	}
	return catcher.token, response.Body.Close()
}

// tokenCatcher notes a request's token, and sends nothing.
type tokenCatcher struct{ token string }

func (c *tokenCatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	if token, isBearer := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer "); isBearer {
		c.token = token
	}
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}
