package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/process/datadir"
	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	providerTimeout = 10 * time.Second
	// discoveryLifetime is how long the provider's description of itself counts.
	discoveryLifetime = time.Minute
	maxProviderAnswer = 1 << 20
)

// providerClient follows no redirect, which could carry a code or the secret elsewhere.
var providerClient = &http.Client{
	Transport: providerTransport{}, Timeout: providerTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// providerTransport refuses addresses that others could listen in on, and bounds the answers.
type providerTransport struct{}

func (providerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !remote.Private(request.URL) {
		return nil, errors.New("the address does not start with https://")
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxProviderAnswer)
	}
	return response, err
}

// discovery holds the latest description of the provider. Only a sign-in asks for
// one, so a provider that is away stops nothing else.
type discovery struct {
	mu       sync.Mutex
	issuer   string
	provider *oidc.Provider
	err      error
	until    time.Time
}

func (d *discovery) get(ctx context.Context, issuer string) (*oidc.Provider, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.issuer != issuer || time.Now().After(d.until) {
		d.provider, d.err = oidc.NewProvider(oidc.ClientContext(context.WithoutCancel(ctx), providerClient), issuer)
		d.issuer, d.until = issuer, time.Now().Add(discoveryLifetime)
		if d.err != nil {
			d.err, d.until = fmt.Errorf("reading the description of %s: %w", issuer, d.err), time.Now().Add(failurePause)
		}
	}
	return d.provider, d.err
}

// secret reads the client's secret anew, so that it can be replaced while Sexton runs.
func (s *oidcSettings) secret() (string, error) {
	secret, err := datadir.ReadLine(string(s.ClientSecretFile))
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty", s.ClientSecretFile)
	}
	if err != nil {
		return "", fmt.Errorf("%w: %w", errNoSecret, err)
	}
	return secret, nil
}

var errNoSecret = apiv1.Errorf(http.StatusServiceUnavailable, "the server cannot read auth.oidc.clientSecretFile")

// fingerprint changes with the provider, the client or its secret, and that ends every session.
func (s *oidcSettings) fingerprint(secret string) string {
	return fmt.Sprintf("%x", keyOf(fmt.Sprintf("%q %q %q", s.Issuer, s.ClientID, secret)))
}

// relyingParty is Sexton as a client of the provider.
type relyingParty struct {
	oauth2.Config
	provider *oidc.Provider
}

func (a *api) relyingParty(ctx context.Context, settings *oidcSettings) (relyingParty, error) {
	secret, err := settings.secret()
	if err != nil {
		return relyingParty{}, err
	}
	provider, err := a.discovery.get(ctx, settings.Issuer)
	if err != nil {
		return relyingParty{}, err
	}
	var offers struct {
		Scopes []string `json:"scopes_supported"`
	}
	if err := provider.Claims(&offers); err != nil {
		return relyingParty{}, err
	}
	if page, err := url.Parse(provider.Endpoint().AuthURL); err != nil || !remote.Private(page) {
		return relyingParty{}, errors.New("the provider's authorization_endpoint does not start with https://")
	}
	scopes := []string{oidc.ScopeOpenID, "profile", "email"}
	if slices.Contains(offers.Scopes, "groups") { // It is no standard scope, and some providers refuse it.
		scopes = append(scopes, "groups")
	}
	return relyingParty{provider: provider, Config: oauth2.Config{
		ClientID: settings.ClientID, ClientSecret: secret, RedirectURL: settings.RedirectURL,
		Endpoint: provider.Endpoint(), Scopes: scopes,
	}}, nil
}

// redeem exchanges a code for what the provider says of the person.
func (p relyingParty) redeem(ctx context.Context, code string, attempt loginAttempt) (said claims, _ error) {
	ctx = oidc.ClientContext(ctx, providerClient)
	token, err := p.Exchange(ctx, code, oauth2.VerifierOption(attempt.Verifier))
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused {
		return said, refusedCode(refusal)
	}
	if err != nil {
		return said, err
	}
	raw, _ := token.Extra("id_token").(string) // Without one, the check fails.
	identity, err := p.provider.Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return said, signInRefused("the provider's answer has expired; try again, and if that fails, check the clocks")
	}
	if err == nil && (identity.Nonce != attempt.derive("nonce") || identity.Subject == "") {
		err = errors.New("the ID token has the wrong nonce, or no subject")
	}
	if err == nil {
		err = identity.Claims(&said)
	}
	if err == nil && said.Party != "" && said.Party != p.ClientID {
		err = errors.New("the ID token was issued to another client")
	}
	if err != nil {
		return said, fmt.Errorf("%w: %w", signInRefused("the provider's answer is not valid for this sign-in"), err)
	}
	if said.Groups != nil || p.provider.UserInfoEndpoint() == "" {
		return said, nil
	}
	// Some providers keep the ID token small, and tell the rest only here.
	info, err := p.provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return said, fmt.Errorf("the ID token has no groups, and asking for the user's info failed: %w", err)
	}
	if info.Subject != identity.Subject {
		return said, errors.New("the provider's user info is about someone else")
	}
	err = info.Claims(&said)
	return said, err
}

// refusedCode leaves out the provider's description, which may quote the code or the secret.
func refusedCode(refusal *oauth2.RetrieveError) error {
	switch refusal.ErrorCode {
	case "invalid_grant":
		return signInRefused("the provider refused the code, which is wrong, used or expired; try again")
	case "invalid_client", "unauthorized_client":
		return signInRefused("the provider refused Sexton's client ID or secret; an operator must check auth.oidc")
	}
	return signInRefused("the provider answered %s", text.Clip(cmp.Or(refusal.ErrorCode, refusal.Response.Status), 100))
}

// claims is what the provider says of a person.
type claims struct {
	Subject  string `json:"sub"`
	Party    string `json:"azp"`
	Username string `json:"preferred_username"`
	Email    string `json:"email"`
	// Verified is true, or at some providers "true".
	Verified any        `json:"email_verified"`
	Groups   groupClaim `json:"groups"`
}

// name adds the subject to anything but a verified address, since people can choose the rest themselves.
func (c claims) name() string {
	if c.Email != "" && (c.Verified == true || c.Verified == "true") {
		return "oidc:" + c.Email
	}
	return fmt.Sprintf("oidc:%s (%s)", text.Clip(cmp.Or(c.Username, c.Email, "user"), 100), c.Subject)
}

// groupClaim is a list, which some providers write as a plain string if it has one item.
type groupClaim []string

func (g *groupClaim) UnmarshalJSON(encoded []byte) error {
	var one string
	if json.Unmarshal(encoded, &one) == nil && one != "" {
		*g = groupClaim{one}
		return nil
	}
	return json.Unmarshal(encoded, (*[]string)(g))
}
