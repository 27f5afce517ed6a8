package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/sexton-hq/sexton/internal/remote"
)

// session is one token, and the endpoints that came with it.
type session struct {
	provider  *gophercloud.ProviderClient
	endpoints map[api]string
}

// login reads the credentials anew each time, so rotating them needs no restart.
func (c *Client) login(ctx context.Context) (*session, error) {
	credentials, err := c.Source.read()
	if err != nil {
		return nil, err
	}
	s, err := c.authenticate(ctx, credentials)
	if err != nil {
		// Not wrapped: a login that got no answer is no change that may have been made.
		cause := explain("Keystone", err)
		failure := fmt.Errorf("logging in with %s: %s", c.Source.origin(), cause.Error())
		return nil, remote.WithPause(failure, remote.PauseOf(cause))
	}
	return s, nil
}

func (c *Client) authenticate(ctx context.Context, credentials credentials) (*session, error) {
	provider, err := openstack.NewClient(credentials.auth.IdentityEndpoint)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = credentials.tls
	provider.HTTPClient = http.Client{Transport: transport, Timeout: c.Timeout}
	provider.UserAgent.Prepend("sexton")
	if err := openstack.AuthenticateV3(ctx, provider, &credentials.auth, gophercloud.EndpointOpts{}); err != nil {
		return nil, err
	}
	token, ok := provider.GetAuthResult().(interface {
		ExtractServiceCatalog() (*tokens.ServiceCatalog, error)
	})
	if !ok {
		return nil, errors.New("the token has no catalog")
	}
	catalog, err := token.ExtractServiceCatalog()
	if err != nil {
		return nil, err
	}
	s := &session{provider: provider, endpoints: map[api]string{}}
	for _, api := range []api{nova, placement} {
		s.endpoints[api], err = locate(catalog, api.kind, credentials.endpoint)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// locate never guesses among regions: in the wrong one, every host looks gone.
func locate(catalog *tokens.ServiceCatalog, kind string, wanted gophercloud.EndpointOpts) (url string, _ error) {
	var regions []string
	for _, entry := range catalog.Entries {
		for _, endpoint := range entry.Endpoints {
			inRegion := wanted.Region == "" || wanted.Region == endpoint.Region || wanted.Region == endpoint.RegionID
			matches := entry.Type == kind && endpoint.Interface == string(wanted.Availability) && inRegion
			if matches && !slices.Contains(regions, endpoint.Region) {
				url = strings.TrimSuffix(endpoint.URL, "/")
				regions = append(regions, endpoint.Region)
			}
		}
	}
	switch {
	case len(regions) > 1:
		return "", fmt.Errorf("the catalog has %s endpoints in the regions %s; choose one with decommission.region",
			kind, strings.Join(regions, ", "))
	case len(regions) == 1:
		return url, nil
	case wanted.Region != "":
		return "", fmt.Errorf("the catalog has no %s %s endpoint in region %q",
			wanted.Availability, kind, wanted.Region)
	}
	return "", fmt.Errorf("the catalog has no %s %s endpoint", wanted.Availability, kind)
}
