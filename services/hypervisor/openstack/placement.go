package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
)

// Provider is a resource provider.
type Provider struct {
	UUID string `json:"uuid"`
	Name string `json:"name"`
	// Parent is empty for a root.
	Parent string `json:"parent_provider_uuid"`
	Root   string `json:"root_provider_uuid"`
}

func (c *Client) providers(ctx context.Context, query string) ([]Provider, error) {
	listed, err := get[[]Provider](ctx, c, placement, "/resource_providers"+query, "resource_providers")
	return listed.value, err
}

// Providers returns every provider of the cloud.
func (c *Client) Providers(ctx context.Context) ([]Provider, error) { return c.providers(ctx, "") }

// ProviderNamed returns the provider that holds a name, or nil. Its own spelling
// may differ in case, which most of Placement's databases ignore.
func (c *Client) ProviderNamed(ctx context.Context, name string) (*Provider, error) {
	if name == "" {
		return nil, errNoHost
	}
	found, err := c.providers(ctx, "?name="+url.QueryEscape(name))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// Tree returns a root provider and all below it, children before their parents.
// It is empty if there is no such root.
func (c *Client) Tree(ctx context.Context, root string) ([]Provider, error) {
	tree, err := c.providers(ctx, "?in_tree="+url.QueryEscape(root))
	tree = slices.DeleteFunc(tree, func(p Provider) bool { return p.Root != root })
	parents := map[string]string{}
	for _, p := range tree {
		parents[p.UUID] = p.Parent
	}
	depth := func(p Provider) (n int) {
		for id := p.Parent; id != "" && n < len(tree); id = parents[id] {
			n++
		}
		return n
	}
	slices.SortFunc(tree, func(a, b Provider) int { return cmp.Or(depth(b)-depth(a), cmp.Compare(a.Name, b.Name)) })
	return tree, err
}

// CreateProvider creates a root provider with no inventory.
func (c *Client) CreateProvider(ctx context.Context, uuid, name string) error {
	body := map[string]string{"uuid": uuid, "name": name}
	return c.write(ctx, placement, http.MethodPost, "/resource_providers", body)
}

// DeleteProvider deletes a provider. A conflict means allocations or children.
func (c *Client) DeleteProvider(ctx context.Context, uuid string) error {
	return c.write(ctx, placement, http.MethodDelete, "/resource_providers/"+url.PathEscape(uuid), nil)
}

// Consumers returns who holds allocations on a provider itself, not on its children.
func (c *Client) Consumers(ctx context.Context, provider string) ([]string, error) {
	path := "/resource_providers/" + url.PathEscape(provider) + "/allocations"
	held, err := get[map[string]json.RawMessage](ctx, c, placement, path, "allocations")
	if IsNotFound(err) {
		return nil, nil
	}
	return slices.Sorted(maps.Keys(held.value)), err
}

// Allocations is all that one consumer holds, on every provider.
type Allocations struct {
	ByProvider map[string]struct {
		Resources map[string]int64 `json:"resources"`
	} `json:"allocations"`
	Generation *int64 `json:"consumer_generation"`
	Project    string `json:"project_id"`
	User       string `json:"user_id"`
}

// Allocations returns what a consumer holds.
func (c *Client) Allocations(ctx context.Context, consumer string) (held Allocations, err error) {
	_, err = c.call(ctx, placement, http.MethodGet, "/allocations/"+url.PathEscape(consumer), nil, &held)
	return held, err
}

// ReplaceAllocations writes a consumer's allocations back. A conflict means that
// they have changed since they were read. There is no call to delete them: that
// one has no such guard, and also erases the consumer's share of other hosts.
func (c *Client) ReplaceAllocations(ctx context.Context, consumer string, held Allocations) error {
	return c.write(ctx, placement, http.MethodPut, "/allocations/"+url.PathEscape(consumer), held)
}

var uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// IsUUID reports whether id could be a provider's.
func IsUUID(id string) bool { return uuidPattern.MatchString(id) }
