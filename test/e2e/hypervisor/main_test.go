// These tests use the stand-in cloud. Those that depend on what OpenStack really
// does are in test/openstack.
package hypervisor

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, lab.Hypervisor) }

// site is a hub, a cloud, and a sexton with the preset.
type site struct {
	*lab.Sexton
	t     *testing.T
	hub   *lab.Hub
	cloud *cloudlab.Cloud
}

// newSite starts one, with more keys in the decommission section.
func newSite(t *testing.T, more ...string) *site {
	s := &site{t: t, hub: cluster.Use(t), cloud: cloudlab.StandIn(t)}
	s.Sexton = s.hub.Run(s.config(more...))
	return s
}

func (s *site) config(more ...string) string {
	return fmt.Sprintf("retry: {initial: 50ms, max: 200ms}\nrules: [{preset: hypervisor, %s}]", s.cloud.Gateway.Section(more...))
}

// hypervisor creates the object, and waits until Sexton holds it.
func (s *site) hypervisor(name string, parts ...string) lab.Object {
	owner := s.hub.Create(lab.Hypervisor, name, parts...)
	owner.WaitFinalizer(lab.HypervisorFinalizer)
	return owner
}

// running adds a host and its Hypervisor.
func (s *site) running() (*cloudlab.Host, lab.Object) {
	host := s.cloud.AddHost(lab.Name("node"))
	return host, s.hypervisor(host.Name)
}

// stopped adds a host that nothing keeps from being removed.
func (s *site) stopped() (*cloudlab.Host, lab.Object) {
	host, owner := s.running()
	host.Stop()
	return host, owner
}

// drained adds a host whose task waits for the agent to stop.
func (s *site) drained() (*cloudlab.Host, lab.Object) {
	host, owner := s.running()
	owner.Patch(lab.Termination)
	s.WaitTask(owner, apiv1.Waiting, "Drained")
	return host, owner
}

// withdraw takes the one way out of termination that the real schema allows.
func withdraw(owner lab.Object) { owner.Patch("spec: {maintenance: ha}") }

// after runs do once, between the first such request and its answer.
func (s *site) after(method, pathPart string, do func()) {
	var once sync.Once
	s.cloud.Gateway.Intercept(func(r *http.Request, forward func() cloudlab.Answer) cloudlab.Answer {
		answer := forward()
		if r.Method == method && strings.Contains(r.URL.Path, pathPart) {
			once.Do(do)
		}
		return answer
	})
}

func (s *site) expectNoChanges() {
	s.t.Helper()
	if changes := s.cloud.Gateway.Changes(); len(changes) > 0 {
		s.t.Fatalf("the cloud was changed: %v", changes)
	}
}

func expectText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in: %s", part, got)
		}
	}
}

// inCloud describes the receipts for changes to the cloud.
func inCloud(receipts []events.Receipt) (described []string) {
	for _, r := range slices.DeleteFunc(receipts, func(r events.Receipt) bool { return r.Where != "openstack/lab" }) {
		described = append(described, fmt.Sprint(r.Action, " ", r.Target, " ", r.Target.UID, " ", r.Detail))
	}
	return described
}
