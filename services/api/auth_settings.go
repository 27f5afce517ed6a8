package api

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/remote"
)

// authSection is the top-level key of the authSettings.
const authSection = "auth"

type authSettings struct {
	Kubernetes *kubernetesSettings `yaml:"kubernetes" doc:"With this key, the API takes the tokens that a hub accepts, and that hub's RBAC gives the role and the hubs."`
	OIDC       *oidcSettings       `yaml:"oidc" doc:"With this key, people sign in to the console through an OpenID Connect provider."`
}

type kubernetesSettings struct {
	Hub       string   `yaml:"hub" doc:"The hub that checks tokens and rights. It must be one of the file's own, and may be left out if the file has only one."`
	Audiences []string `yaml:"audiences" doc:"A token must be meant for one of these audiences. Default: any token that the hub itself takes."`
}

type oidcSettings struct {
	Issuer           string        `yaml:"issuer" doc:"The provider's issuer URL, exactly as the provider writes it."`
	ClientID         string        `yaml:"clientID" doc:"The ID under which Sexton is registered with the provider."`
	ClientSecretFile yamlfile.Path `yaml:"clientSecretFile" doc:"The file with that client's secret. Only the api reads it."`
	RedirectURL      string        `yaml:"redirectURL" doc:"The address at which browsers reach Sexton, followed by /auth/callback."`
	Roles            []groupRole   `yaml:"roles" doc:"The roles that the provider's groups give. On each hub, a person has the highest role that one of their groups gives there."`
}

type groupRole struct {
	Group string   `yaml:"group" doc:"A value of the claim groups."`
	Role  *role    `yaml:"role" doc:"The role of the group's members: viewer, maintenance or admin."`
	Hubs  []string `yaml:"hubs" doc:"The hubs on which they have that role. Default: every hub."`
}

// authOf returns the settings, with their defaults.
func authOf(spec manager.Spec) authSettings {
	settings := manager.Section[authSettings](spec, authSection)
	if k := settings.Kubernetes; k != nil {
		k.Hub = cmp.Or(k.Hub, spec.File.Key("hubs").Index(0).Key("name").Text())
	}
	return settings
}

// authInForce holds the settings of one state, so that not every request decodes them.
type authInForce struct {
	state *manager.State
	authSettings
}

func (a *api) auth() *authInForce {
	state, known := a.state(), a.decodedAuth.Load()
	if known == nil || known.state != state {
		known = &authInForce{state: state, authSettings: authOf(state.Spec)}
		a.decodedAuth.Store(known)
	}
	return known
}

func checkAuth(at yamlfile.Place, spec manager.Spec) {
	var settings authSettings
	yamlfile.Decode(at, &settings)
	if at.Err() != nil {
		return
	}
	if settings.Kubernetes != nil {
		settings.Kubernetes.check(at.Key("kubernetes"), spec)
	}
	if settings.OIDC != nil {
		settings.OIDC.check(at.Key("oidc"), spec)
	}
}

// check takes no discovered hub: whoever may write its Secret would decide who is an admin.
func (s *kubernetesSettings) check(at yamlfile.Place, spec manager.Spec) {
	if s.Hub != "" {
		at.Key("hub").OneOf(s.Hub, spec.HubNames()...)
	} else if len(spec.Hubs) > 1 {
		at.Key("hub").Errorf("is missing; say which of the hubs checks tokens")
	}
	at.Key("audiences").Limit(s.Audiences, "token audience", s.Audiences)
	if i := slices.Index(s.Audiences, ""); i >= 0 {
		at.Key("audiences").Index(i).Errorf("is empty")
	}
}

// check does not read the secret, which the other parts do not have.
func (s *oidcSettings) check(at yamlfile.Place, spec manager.Spec) {
	checkAddress(at.Key("issuer"), s.Issuer, "https://id.example.com")
	redirect := checkAddress(at.Key("redirectURL"), s.RedirectURL, "https://sexton.example.com"+callbackPath)
	if redirect != nil && redirect.EscapedPath() != callbackPath {
		at.Key("redirectURL").Errorf("must have the path %s", callbackPath)
	}
	if s.ClientID == "" {
		at.Key("clientID").Errorf("is missing")
	}
	if s.ClientSecretFile == "" {
		at.Key("clientSecretFile").Errorf("is missing")
	}
	if len(s.Roles) == 0 {
		at.Key("roles").Errorf("is missing, so nobody could sign in; add an entry such as {group: sre, role: admin}")
	}
	for i, entry := range s.Roles {
		at := at.Key("roles").Index(i)
		if entry.Group == "" {
			at.Key("group").Errorf("is missing")
		}
		if entry.Role == nil {
			at.Key("role").Errorf("is missing; choose from %s", strings.Join(roleNames, ", "))
		}
		spec.KnownHubs().Limit(at.Key("hubs"), entry.Hubs)
	}
}

func checkAddress(at yamlfile.Place, written, example string) *url.URL {
	address, err := url.Parse(written)
	switch {
	case err != nil || address.Host == "" || address.User != nil || strings.ContainsAny(written, "?#"):
		at.Errorf("must be a URL like %s", example)
	case !remote.Private(address):
		at.Errorf("must start with https://, unless it is on this machine")
	default:
		return address
	}
	return nil
}

// origin is where browsers reach the console.
func (s *oidcSettings) origin() string { return strings.TrimSuffix(s.RedirectURL, callbackPath) }

func (s *oidcSettings) grantsOf(groups []string) (found grants) {
	for _, entry := range s.Roles {
		if slices.Contains(groups, entry.Group) {
			found = append(found, grant{role: *entry.Role, hubs: entry.Hubs})
		}
	}
	return found
}
