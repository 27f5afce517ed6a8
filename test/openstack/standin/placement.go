package standin

import (
	"net/http"
	"strings"
)

type provider struct {
	UUID   string `json:"uuid"`
	Name   string `json:"name"`
	Parent string `json:"parent_provider_uuid,omitempty"`
	Root   string `json:"root_provider_uuid"`
}

type share struct {
	Resources map[string]int `json:"resources"`
}

type consumer struct {
	Allocations map[string]share `json:"allocations"`
	Generation  *int             `json:"consumer_generation"`
	Project     string           `json:"project_id"`
	User        string           `json:"user_id"`
}

func (c *Cloud) provider(id string) *provider {
	return find(c.providers, func(p *provider) bool { return p.UUID == id })
}

// tree returns the whole tree that a provider is in, parents first.
func (c *Cloud) tree(id string) []*provider {
	member := c.provider(id)
	return filter(c.providers, func(p *provider) bool { return member != nil && p.Root == member.Root })
}

func (c *Cloud) addProvider(id, name, parent string) reply {
	if find(c.providers, func(p *provider) bool { return p.UUID == id || strings.EqualFold(p.Name, name) }) != nil {
		return refuse(http.StatusConflict, "Conflicting resource provider name: %s already exists.", name)
	}
	p := &provider{UUID: id, Name: name, Parent: parent, Root: id}
	if above := c.provider(parent); above != nil {
		p.Root = above.Root
	}
	c.providers = append(c.providers, p)
	return ok("uuid", id)
}

func (c *Cloud) sharesOf(provider string) map[string]share {
	shares := map[string]share{}
	for id, held := range c.consumers {
		if share, found := held.Allocations[provider]; found {
			shares[id] = share
		}
	}
	return shares
}

func (c *Cloud) deleteProvider(id string) reply {
	switch {
	case len(c.sharesOf(id)) > 0:
		return refuse(http.StatusConflict, "Unable to delete resource provider %s: Resource provider has allocations.", id)
	case find(c.providers, func(p *provider) bool { return p.Parent == id }) != nil:
		return refuse(http.StatusConflict, "Unable to delete parent resource provider %s: It has child resource providers.", id)
	}
	c.providers = without(c.providers, c.provider(id))
	return noContent
}

func (c *Cloud) routePlacement() {
	c.route(http.MethodGet, PlacementPath, "/resource_providers", func(r *http.Request) reply {
		if id := r.FormValue("in_tree"); id != "" {
			return ok("resource_providers", c.tree(id))
		}
		name := r.FormValue("name")
		return ok("resource_providers", filter(c.providers, func(p *provider) bool { return name == "" || strings.EqualFold(p.Name, name) }))
	})
	c.route(http.MethodPost, PlacementPath, "/resource_providers", withBody(func(_ *http.Request, p provider) reply {
		return c.addProvider(p.UUID, p.Name, p.Parent)
	}))
	c.onProvider(http.MethodDelete, "", c.deleteProvider)
	c.onProvider(http.MethodGet, "/allocations", func(id string) reply { return ok("allocations", c.sharesOf(id)) })
	c.onProvider(http.MethodPut, "/inventories", func(string) reply { return ok("inventories", object{}) })
	c.route(http.MethodGet, PlacementPath, "/allocations/{id}", func(r *http.Request) reply {
		held := c.consumers[r.PathValue("id")]
		if held == nil {
			return ok("allocations", object{})
		}
		return reply{status: http.StatusOK, body: object{
			"allocations": held.Allocations, "consumer_generation": held.Generation, "project_id": held.Project, "user_id": held.User,
		}}
	})
	c.route(http.MethodPut, PlacementPath, "/allocations/{id}", withBody(c.replaceAllocations))
}

func (c *Cloud) onProvider(method, path string, handle func(id string) reply) {
	c.route(method, PlacementPath, "/resource_providers/{id}"+path, func(r *http.Request) reply {
		if c.provider(r.PathValue("id")) == nil {
			return notFound("Resource provider", r.PathValue("id"))
		}
		return handle(r.PathValue("id"))
	})
}

func (c *Cloud) replaceAllocations(r *http.Request, next consumer) reply {
	id, generation := r.PathValue("id"), 0
	if held := c.consumers[id]; held != nil {
		generation = *held.Generation
	}
	if next.Generation == nil && generation != 0 || next.Generation != nil && *next.Generation != generation {
		return refuse(http.StatusConflict, "consumer generation conflict")
	}
	next.Generation, c.consumers[id] = new(generation+1), &next
	if len(next.Allocations) == 0 {
		delete(c.consumers, id)
	}
	return noContent
}
