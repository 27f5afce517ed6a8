package standin

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// agent is a running nova-compute.
type agent struct {
	node string
	// registersAt is when an agent that has lost its service creates a provider again.
	registersAt time.Time
}

type service struct {
	ID         string  `json:"id"`
	Host       string  `json:"host"`
	Status     string  `json:"status"`
	Reason     *string `json:"disabled_reason"`
	State      string  `json:"state"`
	ForcedDown bool    `json:"forced_down"`
	UpdatedAt  string  `json:"updated_at"`

	nodeID, node string
}

func (s *service) touch() { s.UpdatedAt = time.Now().UTC().Format("2006-01-02T15:04:05.000000") }

func (s *service) hypervisor() object {
	return object{"id": s.nodeID, "hypervisor_hostname": s.node, "service": object{"id": s.ID, "host": s.Host}}
}

// StartHost starts a nova-compute, which registers if it has no service.
func (c *Cloud) StartHost(host, node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.agents[host] = &agent{node: node}
	if c.serviceOf(host) == nil {
		s := &service{ID: newID(), Host: host, Status: "enabled", nodeID: newID(), node: node}
		c.services = append(c.services, s)
		c.addProvider(s.nodeID, node, "")
	}
}

// StopHost stops a nova-compute. Its service is down at once.
func (c *Cloud) StopHost(host string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.agents, host)
}

func (c *Cloud) runAgents() {
	for _, s := range c.services {
		s.State = "down"
		if c.agents[s.Host] != nil {
			if s.touch(); !s.ForcedDown {
				s.State = "up"
			}
		}
	}
	for _, a := range c.agents {
		if !a.registersAt.IsZero() && time.Now().After(a.registersAt) {
			a.registersAt = time.Time{}
			c.addProvider(newID(), a.node, "")
		}
	}
}

func (c *Cloud) serviceOf(host string) *service {
	return find(c.services, func(s *service) bool { return s.Host == host })
}

// inCell routes a call that needs the cell's database.
func (c *Cloud) inCell(method, path string, handle func(*http.Request) reply) {
	c.route(method, NovaPath, path, func(r *http.Request) reply {
		if c.cellDown {
			return refuse(http.StatusInternalServerError, "Unexpected API Error. <class 'oslo_db.exception.DBConnectionError'>")
		}
		return handle(r)
	})
}

func (c *Cloud) routeServices() {
	c.route(http.MethodGet, NovaPath, "/os-services", c.listServices)
	c.inCell(http.MethodPut, "/os-services/{id}", withBody(c.updateService))
	c.inCell(http.MethodDelete, "/os-services/{id}", c.deleteService)
	c.inCell(http.MethodGet, "/os-hypervisors/detail", c.listHypervisors)
	c.inCell(http.MethodGet, "/os-hypervisors/{id}", func(r *http.Request) reply {
		if s := find(c.services, func(s *service) bool { return s.nodeID == r.PathValue("id") }); s != nil {
			return ok("hypervisor", s.hypervisor())
		}
		return notFound("Hypervisor", r.PathValue("id"))
	})
}

func (c *Cloud) listServices(r *http.Request) reply {
	host := r.FormValue("host")
	found := filter(c.services, func(s *service) bool { return host == "" || s.Host == host })
	if !c.cellDown {
		return ok("services", found)
	}
	unknown := []object{}
	for _, s := range found {
		unknown = append(unknown, object{"binary": "nova-compute", "host": s.Host, "status": "UNKNOWN"})
	}
	return ok("services", unknown)
}

func (c *Cloud) listHypervisors(r *http.Request) reply {
	pattern, found := strings.ToLower(r.FormValue("hypervisor_hostname_pattern")), []object{}
	for _, s := range c.services {
		if strings.Contains(strings.ToLower(s.node), pattern) {
			found = append(found, s.hypervisor())
		}
	}
	if pattern != "" && len(found) == 0 {
		return notFound("A hypervisor matching", pattern)
	}
	return ok("hypervisors", found)
}

type serviceUpdate struct {
	Status     string
	Reason     *string `json:"disabled_reason"`
	ForcedDown *bool   `json:"forced_down"`
}

func (c *Cloud) updateService(r *http.Request, update serviceUpdate) reply {
	s := find(c.services, func(s *service) bool { return s.ID == r.PathValue("id") })
	if s == nil {
		return notFound("Service", r.PathValue("id"))
	}
	if update.Status != "" {
		s.Status, s.Reason = update.Status, update.Reason
	}
	if update.ForcedDown != nil {
		s.ForcedDown = *update.ForcedDown
	}
	s.touch()
	return ok("service", s)
}

// deleteService goes in Nova's order, and like Nova it rolls nothing back.
func (c *Cloud) deleteService(r *http.Request) reply {
	s := find(c.services, func(s *service) bool { return s.ID == r.PathValue("id") })
	switch {
	case s == nil:
		return notFound("Service", r.PathValue("id"))
	case len(c.serversOn(s.Host)) > 0:
		return refuse(http.StatusConflict, "Unable to delete compute service that is hosting instances.")
	case slices.ContainsFunc(c.migrationsOf(s.Host), func(m *migration) bool { return m.Status == "finished" }):
		return refuse(http.StatusConflict, "Unable to delete compute service that has in-progress migrations.")
	}
	for _, a := range c.aggregates {
		a.remove(s.Host)
	}
	tree := c.tree(s.nodeID)
	if len(tree) == 0 {
		return refuse(http.StatusInternalServerError, "Unexpected API Error. <class 'ValueError'>")
	}
	for _, m := range c.migrationsOf(s.Host) {
		if held := c.consumers[m.Server]; held != nil && m.Type == "evacuation" && m.Source == s.Host {
			delete(held.Allocations, s.nodeID)
		}
	}
	for _, p := range slices.Backward(tree) {
		c.deleteProvider(p.UUID)
	}
	c.services = without(c.services, s)
	if a := c.agents[s.Host]; a != nil {
		a.registersAt = time.Now().Add(time.Second)
	}
	return noContent
}
