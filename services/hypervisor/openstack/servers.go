package openstack

import (
	"context"
	"fmt"
	"net/url"
	"slices"
)

// Server is a virtual machine.
type Server struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Status    string `json:"status"`
	Host      string `json:"OS-EXT-SRV-ATTR:host"`
	TaskState string `json:"OS-EXT-STS:task_state"`
}

// Moving reports whether the server may be on its way to a host other than Host.
func (s *Server) Moving() bool {
	return s.Status == "BUILD" || s.Status == "VERIFY_RESIZE" || s.TaskState != ""
}

// Servers returns the id and name of every project's servers on a host.
func (c *Client) Servers(ctx context.Context, host string) ([]Server, error) {
	if host == "" {
		return nil, errNoHost
	}
	// With all_tenants, too few rights get a 403 instead of an empty list.
	return pages(ctx, c, "/servers", url.Values{"all_tenants": {"1"}, "host": {host}}, "servers",
		func(s Server) string { return s.ID }, func(Server) bool { return true })
}

// Server returns the server with this id, or nil.
func (c *Client) Server(ctx context.Context, id string) (*Server, error) {
	found, err := get[*Server](ctx, c, nova, "/servers/"+url.PathEscape(id), "server")
	switch {
	case IsNotFound(err):
		return nil, nil
	case err == nil && found.value.Status == "UNKNOWN" && found.value.Host == "":
		return nil, fmt.Errorf("the cell of server %s is down: Nova shows it as UNKNOWN", id)
	}
	return found.value, err
}

// Migration is a server's move, by migration, resize or evacuation.
type Migration struct {
	UUID        string `json:"uuid"`
	Server      string `json:"instance_uuid"`
	Type        string `json:"migration_type"`
	Status      string `json:"status"`
	Source      string `json:"source_compute"`
	Destination string `json:"dest_compute"`
}

// Open reports whether the migration still holds its hosts. One that is
// "finished" does: it waits to be confirmed or reverted.
func (m Migration) Open() bool {
	ended := []string{"confirmed", "reverted", "error", "failed", "completed", "cancelled", "done"}
	return !slices.Contains(ended, m.Status)
}

// Evacuated reports whether the server has left host by an evacuation, which leaves
// its allocation there until the service is deleted.
func (m Migration) Evacuated(host string) bool {
	return m.Type == "evacuation" && m.Status == "done" && m.Source == host
}

// Migrations returns those from or to a host that are Open or Evacuated.
func (c *Client) Migrations(ctx context.Context, host string) ([]Migration, error) {
	if host == "" {
		return nil, errNoHost
	}
	return pages(ctx, c, "/os-migrations", url.Values{"host": {host}}, "migrations",
		func(m Migration) string { return m.UUID }, func(m Migration) bool { return m.Open() || m.Evacuated(host) })
}
