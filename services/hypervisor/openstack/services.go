package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// errNoHost guards the filters to which an empty value means every host.
var errNoHost = errors.New("the host's name is empty")

// Service is the record of a nova-compute.
type Service struct {
	ID             string `json:"id"`
	Host           string `json:"host"`
	Status         string `json:"status"`
	DisabledReason string `json:"disabled_reason"`
	State          string `json:"state"`
	ForcedDown     bool   `json:"forced_down"`
	UpdatedAt      string `json:"updated_at"`

	readAt time.Time
}

// Disabled reports whether the scheduler passes the host over.
func (s *Service) Disabled() bool { return s.Status == "disabled" }

// Stopped reports whether the process has stopped. Nova decides that by the
// heartbeat, unless the service is forced down: then it must have been silent for
// this long, by Nova's clock.
func (s *Service) Stopped(silence time.Duration) bool {
	if !s.ForcedDown {
		return s.State == "down"
	}
	heard, err := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(s.UpdatedAt, "Z"))
	return err == nil && s.readAt.Sub(heard) > silence
}

// Service returns the compute service of exactly this host, or nil.
func (c *Client) Service(ctx context.Context, host string) (*Service, error) {
	if host == "" {
		return nil, errNoHost
	}
	path := "/os-services?binary=nova-compute&host=" + url.QueryEscape(host)
	listed, err := get[[]*Service](ctx, c, nova, path, "services")
	found := slices.DeleteFunc(listed.value, func(s *Service) bool { return s == nil || s.Host != host })
	switch {
	case err != nil || len(found) == 0:
		return nil, err
	case slices.ContainsFunc(found, func(s *Service) bool { return s.ID == "" || s.Status == "UNKNOWN" }):
		return nil, fmt.Errorf("the cell of host %s is down: Nova shows its service as UNKNOWN", host)
	case len(found) > 1:
		return nil, fmt.Errorf("host %s has %d compute services, in different cells; delete the stale ones",
			host, len(found))
	}
	found[0].readAt = listed.at
	return found[0], nil
}

// Services returns every compute service. Those of a down cell have only a host.
func (c *Client) Services(ctx context.Context) ([]Service, error) {
	listed, err := get[[]Service](ctx, c, nova, "/os-services?binary=nova-compute", "services")
	return listed.value, err
}

// DisableService keeps new servers off a host.
func (c *Client) DisableService(ctx context.Context, id, reason string) error {
	return c.write(ctx, nova, http.MethodPut, "/os-services/"+url.PathEscape(id),
		map[string]string{"status": "disabled", "disabled_reason": reason})
}

// DeleteService deletes a service and its nodes. A conflict means that the host is
// in use. Success says nothing about Placement.
func (c *Client) DeleteService(ctx context.Context, id string) error {
	return c.write(ctx, nova, http.MethodDelete, "/os-services/"+url.PathEscape(id), nil)
}

// Node is what Nova's API calls a hypervisor. Its root provider has the same id
// and name.
type Node struct {
	ID      string `json:"id"`
	Name    string `json:"hypervisor_hostname"`
	Service struct {
		ID   string `json:"id"`
		Host string `json:"host"`
	} `json:"service"`
}

// Nodes returns a service's nodes. Nova hides those of a host that is not mapped
// to a cell.
func (c *Client) Nodes(ctx context.Context, service *Service) ([]Node, error) {
	ours := func(node Node) bool { return node.Service.ID == service.ID }
	// The search matches substrings, so it only narrows the list.
	short, _, _ := strings.Cut(service.Host, ".")
	const path = "/os-hypervisors/detail"
	hits, err := get[[]Node](ctx, c, nova, path+"?hypervisor_hostname_pattern="+url.QueryEscape(short), "hypervisors")
	if err != nil && !IsNotFound(err) {
		return nil, err
	}
	if nodes := slices.DeleteFunc(hits.value, func(node Node) bool { return !ours(node) }); len(nodes) > 0 {
		return nodes, nil
	}
	return pages(ctx, c, path, url.Values{}, "hypervisors", func(node Node) string { return node.ID }, ours)
}

// Node returns the node with this id, or nil if no service has one.
func (c *Client) Node(ctx context.Context, id string) (*Node, error) {
	found, err := get[*Node](ctx, c, nova, "/os-hypervisors/"+url.PathEscape(id), "hypervisor")
	if IsNotFound(err) {
		return nil, nil
	}
	return found.value, err
}

// pages reads a whole list of Nova's, and returns the items to keep. It builds
// each address itself, since Nova's links may name one that only Nova can reach.
func pages[T any](
	ctx context.Context, c *Client, path string, query url.Values, key string, marker func(T) string, keep func(T) bool,
) (kept []T, _ error) {
	const maxPages = 1000
	for range maxPages {
		page, err := get[[]T](ctx, c, nova, strings.TrimSuffix(path+"?"+query.Encode(), "?"), key)
		if err != nil {
			return nil, err
		}
		for _, item := range page.value {
			query.Set("marker", marker(item))
			if keep(item) {
				kept = append(kept, item)
			}
		}
		if !page.more || len(page.value) == 0 {
			return kept, nil
		}
	}
	return nil, fmt.Errorf("the list of %s has more than %d pages", key, maxPages)
}

// Aggregate is a host aggregate.
type Aggregate struct {
	ID    int      `json:"id"`
	UUID  string   `json:"uuid"`
	Name  string   `json:"name"`
	Hosts []string `json:"hosts"`
}

// Aggregates returns those that the host is in, by name.
func (c *Client) Aggregates(ctx context.Context, host string) ([]Aggregate, error) {
	listed, err := get[[]Aggregate](ctx, c, nova, "/os-aggregates", "aggregates")
	found := slices.DeleteFunc(listed.value, func(a Aggregate) bool { return !slices.Contains(a.Hosts, host) })
	slices.SortFunc(found, func(a, b Aggregate) int { return strings.Compare(a.Name, b.Name) })
	return found, err
}

// LeaveAggregate takes a host out of an aggregate. "Not found" has several causes,
// so only Aggregates shows that the host has left.
func (c *Client) LeaveAggregate(ctx context.Context, id int, host string) error {
	return c.write(ctx, nova, http.MethodPost, fmt.Sprintf("/os-aggregates/%d/action", id),
		map[string]map[string]string{"remove_host": {"host": host}})
}
