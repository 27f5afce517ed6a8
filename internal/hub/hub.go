// Package hub reads from a Kubernetes API server. It keeps no cache of objects,
// and it never reports an error as absence. Writing is internal/safety/guard's job.
package hub

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/sexton-hq/sexton/internal/process/health"
)

// Hub is a client of one API server.
type Hub struct {
	Name string
	// MaxInFlight is the bound on requests at one time, watches aside.
	MaxInFlight int
	// Namespace holds Sexton's own ConfigMap.
	Namespace string
	// Health holds what is wrong with the kubeconfig, or with its credential plugin.
	Health health.Board

	settings    Settings
	kubeconfig  kubeconfig
	reopening   reopening
	plugin      *plugin
	retired     chan struct{}
	discovery   strictDiscovery
	dynamic     dynamic.Interface
	metadata    metadata.Interface
	transport   *transport
	types       sync.Map // Resource to *Type
	discovering sync.Map // Resource to a channel that is closed afterwards
	definitions sync.Map // Resource to *Shared[*Object]
	providers   sync.Map // "plural.group" to Provider
}

// Open reads a hub's kubeconfig. It contacts nothing.
func Open(settings Settings) (*Hub, error) {
	h, err := open(settings, "")
	if err != nil {
		return nil, fmt.Errorf("hub %s: %w", settings.Name, err)
	}
	return h, nil
}

func open(settings Settings, firstContext string) (*Hub, error) {
	if settings.Refused != "" {
		return nil, errors.New(settings.Refused)
	}
	client, source, err := loadKubeconfig(settings, firstContext)
	if err != nil {
		return nil, err
	}
	h := &Hub{
		Name: settings.Name, Namespace: settings.Namespace, MaxInFlight: settings.MaxInFlight, settings: settings,
		transport: newTransport(settings.MaxInFlight), kubeconfig: source, retired: make(chan struct{}),
	}
	return h, h.connect(client)
}

func (h *Hub) connect(client *rest.Config) error {
	client.UserAgent = "sexton"
	client.QPS = -1 // The server's priority and fairness knows its limits better.
	client.WarningHandler = rest.NoWarnings{}
	client.Wrap(h.transport.wrap)
	shared, plugin, err := httpClient(client, func(err error) { h.Health.Set("hub "+h.Name+": credentials", err) })
	if err != nil {
		return err
	}
	h.plugin = plugin
	discoverer, err := discovery.NewDiscoveryClientForConfigAndClient(client, shared)
	if err != nil {
		return err
	}
	discoverer.UseLegacyDiscovery = true // Only the groups' names are wanted from /apis, not all their types.
	h.discovery = strictDiscovery{DiscoveryInterfaceWithContext: discoverer}
	h.dynamic, err = dynamic.NewForConfigAndClient(client, shared)
	if err != nil {
		return err
	}
	h.metadata, err = metadata.NewForConfigAndClient(client, shared)
	return err
}

// Retired returns a channel that is closed when the Set that opened this client drops it.
func (h *Hub) Retired() <-chan struct{} { return h.retired }

// Now returns the time by the API server's clock. It is never ahead of that
// clock, and never behind the second of the latest response.
func (h *Hub) Now() time.Time { return h.transport.now() }

// ClockReadSince reports whether Now goes by the answer to a request that was sent after at. While other
// requests are under way, it waits a moment for one of theirs.
func (h *Hub) ClockReadSince(ctx context.Context, at time.Time) bool {
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, writePatience, true, func(context.Context) (bool, error) {
		return h.transport.datedSince(at) || !h.transport.slots.busy(), nil
	})
	return h.transport.datedSince(at)
}

// Identity returns the UID of the kube-system namespace, which tells one cluster
// from another.
func (h *Hub) Identity(ctx context.Context) (string, error) {
	system, err := h.ReadNamespace(ctx, "kube-system")
	if err == nil && system == nil {
		err = errors.New("it has no kube-system namespace")
	}
	if err != nil {
		return "", fmt.Errorf("identifying hub %s: %w", h.Name, err)
	}
	return string(system.UID), nil
}
