package cloudlab

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/sexton-hq/sexton/test/lab"
)

// Patience bounds a wait for the real cloud, which is slower than a hub.
const Patience = 5 * time.Minute

// Name returns a name that no other test has, in any package.
func Name(prefix string) string { return prefix + "-" + rand.String(6) }

// NewID returns a UUID.
func NewID() string { return string(uuid.NewUUID()) }

// Host is one installation of nova-compute.
type Host struct {
	// Name is the service's host. Node is the hypervisor's name, and its provider's.
	Name, Node string
	// ServiceID and NodeID are those that it registered with.
	ServiceID, NodeID string

	cloud *Cloud
}

// AddHost starts a nova-compute, until the test ends. Its node is name.lab.example.
func (c *Cloud) AddHost(name string) *Host {
	c.t.Helper()
	return c.AddHostAs(name, name+".lab.example")
}

// AddHostAs is AddHost with the node's name given.
func (c *Cloud) AddHostAs(name, node string) *Host {
	c.t.Helper()
	h := &Host{Name: name, Node: node, cloud: c}
	c.t.Cleanup(h.Stop)
	if c.StandIn != nil {
		c.StandIn.StartHost(name, node)
	} else {
		c.script("add-host", name, node)
	}
	var listed struct {
		Hypervisors []struct {
			ID      string
			Service struct{ ID, Host string }
		}
	}
	c.Do(Nova, http.MethodGet, "/os-hypervisors/detail?hypervisor_hostname_pattern="+node, "", &listed)
	for _, hypervisor := range listed.Hypervisors {
		if hypervisor.Service.Host == name {
			h.ServiceID, h.NodeID = hypervisor.Service.ID, hypervisor.ID
		}
	}
	return h
}

// Stop kills the nova-compute. Its records stay.
func (h *Host) Stop() {
	if h.cloud.StandIn != nil {
		h.cloud.StandIn.StopHost(h.Name)
	} else {
		h.cloud.script("stop-host", h.Name)
	}
}

// ComputeService is a service as Nova lists it.
type ComputeService struct {
	ID, Status, State string
	Reason            string `json:"disabled_reason"`
}

// Service returns the service that has the host's name now, or the zero value.
func (h *Host) Service() (found ComputeService) {
	h.cloud.t.Helper()
	var listed struct{ Services []ComputeService }
	h.cloud.Do(Nova, http.MethodGet, "/os-services?binary=nova-compute&host="+h.Name, "", &listed)
	if len(listed.Services) > 0 {
		found = listed.Services[0]
	}
	return found
}

// Update changes the service, as with {"forced_down": true}.
func (h *Host) Update(body string) {
	h.cloud.t.Helper()
	h.cloud.Do(Nova, http.MethodPut, "/os-services/"+h.ServiceID, body, nil)
}

// Join puts the hosts into a new aggregate.
func (c *Cloud) Join(aggregate string, hosts ...*Host) {
	c.t.Helper()
	var created struct{ Aggregate struct{ ID int } }
	c.Do(Nova, http.MethodPost, "/os-aggregates", fmt.Sprintf(`{"aggregate": {"name": %q}}`, aggregate), &created)
	for _, h := range hosts {
		c.Do(Nova, http.MethodPost, fmt.Sprintf("/os-aggregates/%d/action", created.Aggregate.ID), fmt.Sprintf(`{"add_host": {"host": %q}}`, h.Name), nil)
	}
}

// Aggregates returns the names of those that the host is in.
func (h *Host) Aggregates() (names []string) {
	h.cloud.t.Helper()
	var listed struct {
		Aggregates []struct {
			Name  string
			Hosts []string
		}
	}
	h.cloud.Do(Nova, http.MethodGet, "/os-aggregates", "", &listed)
	for _, aggregate := range listed.Aggregates {
		if slices.Contains(aggregate.Hosts, h.Name) {
			names = append(names, aggregate.Name)
		}
	}
	return names
}

// Gone fails the test if anything of the host is left, by id or by name.
func (h *Host) Gone() {
	h.cloud.t.Helper()
	service, aggregates := h.Service(), h.Aggregates()
	providers := append(h.cloud.Providers("in_tree="+h.NodeID), h.cloud.Providers("name="+h.Node)...)
	if service.ID != "" || len(aggregates) > 0 || len(providers) > 0 {
		h.cloud.t.Fatalf("%s still has the service %+v, the aggregates %v and the providers %v", h.Name, service, aggregates, providers)
	}
}

// Kept fails the test unless the host has its service, with this status, its
// provider and this many aggregates.
func (h *Host) Kept(status string, aggregates int) {
	h.cloud.t.Helper()
	service, in, providers := h.Service(), h.Aggregates(), h.cloud.Providers("in_tree="+h.NodeID)
	if service.ID != h.ServiceID || service.Status != status || len(in) != aggregates || len(providers) == 0 {
		h.cloud.t.Fatalf("%s should be %s and in %d aggregates; it has the service %+v, the aggregates %v and the providers %v",
			h.Name, status, aggregates, service, in, providers)
	}
}

// Server is a virtual machine of the fake driver.
type Server struct {
	ID    string
	cloud *Cloud
}

// Boot starts a server on the host.
func (h *Host) Boot(name string) Server {
	h.cloud.t.Helper()
	var created struct{ Server Server }
	h.cloud.Do(Nova, http.MethodPost, "/servers", fmt.Sprintf(
		`{"server": {"name": %q, "host": %q, "flavorRef": "lab", "imageRef": %q, "networks": "none"}}`, name, h.Name, NewID()), &created)
	s := Server{ID: created.Server.ID, cloud: h.cloud}
	s.await("ACTIVE", h)
	return s
}

// Migrate moves the server, and leaves the migration unconfirmed.
func (s Server) Migrate(to *Host) {
	s.act(fmt.Sprintf(`{"migrate": {"host": %q}}`, to.Name))
	s.await("VERIFY_RESIZE", to)
}

// Confirm asks for the migration to be confirmed.
func (s Server) Confirm() { s.act(`{"confirmResize": null}`) }

// Evacuate rebuilds the server of a host that is down on another.
func (s Server) Evacuate(to *Host) {
	s.act(fmt.Sprintf(`{"evacuate": {"host": %q}}`, to.Name))
	s.await("ACTIVE", to)
}

// Delete asks for the server's deletion.
func (s Server) Delete() { s.cloud.Do(Nova, http.MethodDelete, "/servers/"+s.ID, "", nil) }

func (s Server) act(body string) {
	s.cloud.Do(Nova, http.MethodPost, "/servers/"+s.ID+"/action", body, nil)
}

func (s Server) await(status string, on *Host) {
	s.cloud.t.Helper()
	lab.EventuallyWithin(s.cloud.t, Patience, "server "+s.ID+" to be "+status+" on "+on.Name, func() bool {
		var shown struct {
			Server struct {
				Status string
				Host   string `json:"OS-EXT-SRV-ATTR:host"`
				Fault  struct{ Message string }
			}
		}
		if s.cloud.Do(Nova, http.MethodGet, "/servers/"+s.ID, "", &shown); shown.Server.Status == "ERROR" {
			s.cloud.t.Fatalf("server %s failed: %s", s.ID, shown.Server.Fault.Message)
		}
		return shown.Server.Status == status && shown.Server.Host == on.Name
	})
}
