package openstack

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/services/hypervisor/openstack"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

// The contract is what the worker relies on, surprises included. The stand-in is
// only of use while it passes the same tests as the real cloud.

func newClient(cloud *cloudlab.Cloud) *openstack.Client {
	return &openstack.Client{Timeout: 55 * time.Second, Source: openstack.Source{Cloud: "lab", CloudsFile: cloud.Gateway.CloudsFile}}
}

// must returns a call's result, or panics, which fails the test.
func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func expect(t *testing.T, holds bool, what string) {
	t.Helper()
	if !holds {
		t.Fatalf("expected that %s", what)
	}
}

func TestContractOfNova(t *testing.T) {
	t.Parallel()
	ctx, cloud := t.Context(), newCloud(t)
	client, name := newClient(cloud), cloudlab.Name("contract")
	// The second host's name is not part of its node's, which is like the first one's.
	host, other := cloud.AddHost(name), cloud.AddHostAs(cloudlab.Name("other"), name+"0")

	for _, h := range []*cloudlab.Host{host, other} {
		service := must(client.Service(ctx, h.Name))
		expect(t, service.ID == h.ServiceID && !service.Disabled() && !service.Stopped(time.Minute), "a new service is enabled and running")
		nodes := must(client.Nodes(ctx, service))
		expect(t, len(nodes) == 1 && nodes[0].ID == h.NodeID && nodes[0].Name == h.Node, "a service has its own node and no other")
		expect(t, must(client.ProviderNamed(ctx, h.Node)).UUID == h.NodeID, "a provider has its node's id and name")
	}
	for _, near := range []string{host.Node, strings.ToUpper(name), name[:len(name)-1]} {
		expect(t, must(client.Service(ctx, near)) == nil, near+" finds no service")
	}
	_, err := client.Service(ctx, "")
	expect(t, err != nil, "an empty host is refused")

	server := host.Boot("first")
	expect(t, len(must(client.Servers(ctx, name))) == 1 && must(client.Server(ctx, server.ID)).Host == name, "a server is listed on its host")
	expect(t, openstack.IsConflict(client.DeleteService(ctx, host.ServiceID)), "a server keeps the service")

	server.Migrate(other)
	migration := must(client.Migrations(ctx, name))[0]
	expect(t, migration.Open() && migration.Status == "finished" && len(must(client.Servers(ctx, name))) == 0, "an unconfirmed migration shows no server")
	expect(t, slices.Equal(must(client.Migrations(ctx, other.Name)), []openstack.Migration{migration}), "its destination lists it too")
	expect(t, slices.Equal(must(client.Consumers(ctx, host.NodeID)), []string{migration.UUID}), "it holds the source's allocation")
	expect(t, must(client.Server(ctx, migration.UUID)) == nil, "it is no server")
	expect(t, openstack.IsConflict(client.DeleteService(ctx, host.ServiceID)), "it keeps the service")
	server.Confirm()
	lab.Eventually(t, "the confirmation", func() bool {
		return len(must(client.Migrations(ctx, name))) == 0 && len(must(client.Consumers(ctx, host.NodeID))) == 0
	})
	lab.Check(t, client.ReplaceAllocations(ctx, server.ID, must(client.Allocations(ctx, server.ID))))

	cloud.Join(cloudlab.Name("zone"), host, other)
	aggregate := must(client.Aggregates(ctx, name))[0]
	lab.Check(t, client.LeaveAggregate(ctx, aggregate.ID, name))
	expect(t, openstack.IsNotFound(client.LeaveAggregate(ctx, aggregate.ID, name)), "leaving twice is not found")
	expect(t, len(must(client.Aggregates(ctx, name))) == 0 && len(other.Aggregates()) == 1, "only that host has left")

	lab.Check(t, client.DisableService(ctx, host.ServiceID, "a reason"))
	host.Update(`{"forced_down": true}`)
	service := must(client.Service(ctx, name))
	expect(t, service.Disabled() && service.DisabledReason == "a reason", "a service is disabled with its reason")
	expect(t, service.State == "down" && !service.Stopped(time.Minute), "a forced-down service is down while it runs")

	host.Stop()
	lab.Check(t, client.DeleteProvider(ctx, host.NodeID))
	err = client.DeleteService(ctx, host.ServiceID)
	expect(t, err != nil && strings.Contains(err.Error(), "answered 500") && host.Service().ID != "", "a service without its provider cannot be deleted")
	lab.Check(t, client.CreateProvider(ctx, host.NodeID, host.Node))
	cloud.Allocate(cloud.AddProvider(name+"_used", host.NodeID))
	cloud.AddProvider(name+"_free", host.NodeID)
	lab.Check(t, client.DeleteService(ctx, host.ServiceID))
	expect(t, openstack.IsNotFound(client.DeleteService(ctx, host.ServiceID)), "deleting twice is not found")
	expect(t, must(client.Service(ctx, name)) == nil && must(client.Node(ctx, host.NodeID)) == nil, "the service and its node are gone")
	left := must(client.Tree(ctx, host.NodeID))
	expect(t, len(left) == 2 && left[0].Name == name+"_used", "Nova leaves a provider that is in use, and its root")
}

func TestContractOfPlacement(t *testing.T) {
	t.Parallel()
	ctx, cloud := t.Context(), newCloud(t)
	client, name := newClient(cloud), cloudlab.Name("contract")
	root, elsewhere := cloud.AddProvider(name, ""), cloud.AddProvider(name+"0", "")
	child := cloud.AddProvider(name+"_a", root)
	leaf := cloud.AddProvider(name+"_b", child)
	consumer := cloud.Allocate(leaf, elsewhere)

	tree := must(client.Tree(ctx, root))
	expect(t, len(tree) == 3 && tree[0].UUID == leaf && tree[1].UUID == child, "a tree lists children first")
	expect(t, len(must(client.Tree(ctx, child))) == 0 && len(must(client.Tree(ctx, cloudlab.NewID()))) == 0, "only a root has a tree")
	expect(t, must(client.ProviderNamed(ctx, strings.ToUpper(name))).UUID == root, "a name's case is ignored")
	expect(t, openstack.IsConflict(client.CreateProvider(ctx, cloudlab.NewID(), name)), "a name is taken once")
	expect(t, len(must(client.Consumers(ctx, root))) == 0, "a root does not list its children's consumers")
	expect(t, openstack.IsConflict(client.DeleteProvider(ctx, child)), "children keep a provider")
	expect(t, openstack.IsConflict(client.DeleteProvider(ctx, leaf)), "allocations keep a provider")

	held := must(client.Allocations(ctx, consumer))
	delete(held.ByProvider, leaf)
	lab.Check(t, client.ReplaceAllocations(ctx, consumer, held))
	expect(t, slices.Equal(cloud.Held(consumer), []string{elsewhere}), "a trim keeps the other shares")
	expect(t, openstack.IsConflict(client.ReplaceAllocations(ctx, consumer, held)), "a stale trim is refused")
	held = must(client.Allocations(ctx, consumer))
	clear(held.ByProvider)
	lab.Check(t, client.ReplaceAllocations(ctx, consumer, held))
	expect(t, len(cloud.Held(consumer)) == 0, "the last share can be trimmed")

	lab.Check(t, client.DeleteProvider(ctx, leaf))
	expect(t, openstack.IsNotFound(client.DeleteProvider(ctx, leaf)), "deleting twice is not found")
	expect(t, len(must(client.Consumers(ctx, leaf))) == 0, "a deleted provider has no consumers")
}

func TestContractOfAWrongPath(t *testing.T) {
	t.Parallel()
	cloud := newCloud(t)
	cloud.Gateway.Intercept(func(r *http.Request, forward func() cloudlab.Answer) cloudlab.Answer {
		r.URL.Path = strings.Replace(r.URL.Path, "/compute/", "/compute/wrong/path/", 1)
		return forward()
	})
	_, err := newClient(cloud).Node(t.Context(), cloudlab.NewID())
	expect(t, err != nil && strings.Contains(err.Error(), "answered 404"), "a 404 for a wrong path is an error, not absence")
}
