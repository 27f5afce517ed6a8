package standin

import "net/http"

type server struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"`
	Host   string `json:"OS-EXT-SRV-ATTR:host"`
}

type migration struct {
	UUID        string `json:"uuid"`
	Server      string `json:"instance_uuid"`
	Type        string `json:"migration_type"`
	Status      string `json:"status"`
	Source      string `json:"source_compute"`
	Destination string `json:"dest_compute"`
}

func (c *Cloud) serversOn(host string) []*server {
	return filter(c.servers, func(s *server) bool { return host == "" || s.Host == host })
}

func (c *Cloud) migrationsOf(host string) []*migration {
	return filter(c.migrations, func(m *migration) bool { return host == "" || m.Source == host || m.Destination == host })
}

func (c *Cloud) routeServers() {
	c.inCell(http.MethodGet, "/servers", func(r *http.Request) reply { return ok("servers", c.serversOn(r.FormValue("host"))) })
	c.inCell(http.MethodGet, "/os-migrations", func(r *http.Request) reply { return ok("migrations", c.migrationsOf(r.FormValue("host"))) })
	c.inCell(http.MethodPost, "/servers", withBody(func(_ *http.Request, body struct{ Server struct{ Name, Host string } }) reply {
		s := &server{ID: newID(), Name: body.Server.Name, Status: "ACTIVE"}
		if !c.place(s, body.Server.Host) {
			return refuse(http.StatusBadRequest, "No valid host was found.")
		}
		c.servers = append(c.servers, s)
		return ok("server", s)
	}))
	c.onServer(http.MethodGet, "", func(_ *http.Request, s *server) reply { return ok("server", s) })
	c.onServer(http.MethodDelete, "", func(_ *http.Request, s *server) reply {
		c.confirm(s)
		c.servers = without(c.servers, s)
		delete(c.consumers, s.ID)
		return noContent
	})
	c.onServer(http.MethodPost, "/action", func(r *http.Request, s *server) reply {
		return withBody(func(_ *http.Request, body map[string]struct{ Host string }) reply { return c.act(s, body) })(r)
	})
}

func (c *Cloud) onServer(method, path string, handle func(*http.Request, *server) reply) {
	c.inCell(method, "/servers/{id}"+path, func(r *http.Request) reply {
		if s := find(c.servers, func(s *server) bool { return s.ID == r.PathValue("id") }); s != nil {
			return handle(r, s)
		}
		return notFound("Instance", r.PathValue("id"))
	})
}

// place puts a server on a host, and adds that host's share to what it holds.
func (c *Cloud) place(s *server, host string) bool {
	to := c.serviceOf(host)
	if to == nil || to.Status != "enabled" || to.State != "up" {
		return false
	}
	if c.consumers[s.ID] == nil {
		c.consumers[s.ID] = &consumer{Allocations: map[string]share{}, Generation: new(1), Project: "admin", User: "admin"}
	}
	s.Host, c.consumers[s.ID].Allocations[to.nodeID] = host, share{Resources: map[string]int{"VCPU": 1}}
	return true
}

func (c *Cloud) act(s *server, actions map[string]struct{ Host string }) reply {
	m := &migration{UUID: newID(), Server: s.ID, Source: s.Host}
	switch {
	case actions["migrate"].Host != "":
		// The source's share passes to the migration.
		m.Type, m.Status, m.Destination, s.Status = "migration", "finished", actions["migrate"].Host, "VERIFY_RESIZE"
		c.consumers[m.UUID], c.consumers[s.ID] = c.consumers[s.ID], nil
	case actions["evacuate"].Host != "":
		m.Type, m.Status, m.Destination = "evacuation", "done", actions["evacuate"].Host
	default:
		c.confirm(s)
		return noContent
	}
	if !c.place(s, m.Destination) {
		panic("the stand-in cannot move a server to " + m.Destination)
	}
	c.migrations = append(c.migrations, m)
	return noContent
}

func (c *Cloud) confirm(s *server) {
	if m := find(c.migrations, func(m *migration) bool { return m.Server == s.ID && m.Status == "finished" }); m != nil {
		m.Status, s.Status = "confirmed", "ACTIVE"
		delete(c.consumers, m.UUID)
	}
}
