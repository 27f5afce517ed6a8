package cloudlab

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Providers returns the UUIDs of the providers that pass a query such as "name=a".
func (c *Cloud) Providers(query string) (ids []string) {
	c.t.Helper()
	var listed struct {
		Providers []struct{ UUID string } `json:"resource_providers"`
	}
	c.Do(Placement, http.MethodGet, "/resource_providers?"+query, "", &listed)
	for _, provider := range listed.Providers {
		ids = append(ids, provider.UUID)
	}
	return ids
}

// AddProvider creates a provider with some disk, below parent unless that is empty.
func (c *Cloud) AddProvider(name, parent string) (id string) {
	c.t.Helper()
	id = NewID()
	if parent != "" {
		parent = fmt.Sprintf(`, "parent_provider_uuid": %q`, parent)
	}
	c.Do(Placement, http.MethodPost, "/resource_providers", fmt.Sprintf(`{"uuid": %q, "name": %q%s}`, id, name, parent), nil)
	c.Do(Placement, http.MethodPut, "/resource_providers/"+id+"/inventories",
		`{"resource_provider_generation": 0, "inventories": {"DISK_GB": {"total": 100}}}`, nil)
	return id
}

// Allocate gives disk on each provider to a consumer that Nova does not know.
func (c *Cloud) Allocate(providers ...string) (consumer string) {
	c.t.Helper()
	shares := make([]string, len(providers))
	for i, provider := range providers {
		shares[i] = fmt.Sprintf(`%q: {"resources": {"DISK_GB": 1}}`, provider)
	}
	consumer = NewID()
	c.Do(Placement, http.MethodPut, "/allocations/"+consumer, fmt.Sprintf(
		`{"allocations": {%s}, "consumer_generation": null, "project_id": "lab", "user_id": "lab"}`, strings.Join(shares, ", ")), nil)
	return consumer
}

// Held returns the providers on which a consumer has allocations, sorted.
func (c *Cloud) Held(consumer string) []string {
	c.t.Helper()
	var held struct{ Allocations map[string]struct{} }
	c.Do(Placement, http.MethodGet, "/allocations/"+consumer, "", &held)
	return slices.Sorted(maps.Keys(held.Allocations))
}
