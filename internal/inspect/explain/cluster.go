package explain

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/text"
)

var (
	nodes       = hub.Resource{Plural: "nodes"}
	endpoints   = hub.Resource{Group: "discovery.k8s.io", Plural: "endpointslices"}
	leases      = hub.Resource{Group: "coordination.k8s.io", Plural: "leases"}
	deployments = hub.Resource{Group: "apps", Plural: "deployments"}
	apiServices = hub.Resource{Group: "apiregistration.k8s.io", Plural: "apiservices"}
)

// maxFailures bounds the errors that are quoted, and maxOwned the objects that one sweep for owners keeps.
const (
	maxFailures = 10
	maxOwned    = 5000
)

// Cluster reads a hub for explanations. It reads each thing once, so it is for one command
// or request, and for one goroutine.
type Cluster struct {
	Hub *hub.Hub
	// Frugal is for a server, which any viewer can ask often. It searches for what an object owns
	// only within a namespace, and only if it has the right to list everything.
	Frugal bool

	denied, failures []string

	namespaces  memo[string, namespaceFacts]
	backends    memo[serviceName, backend]
	conversions memo[hub.Resource, *Obstacle]
	controllers memo[string, directory]
	workloads   memo[types.UID, *workload]
	owned       memo[string, map[types.UID][]*hub.Object]
	webhooks    memo[hub.Resource, []webhook]
	pause       memo[string, error]
	apis        memo[hub.Resource, []Obstacle]
}

// memo remembers what was read for each key.
type memo[Key comparable, Value any] map[Key]Value

func (m *memo[Key, Value]) get(key Key, read func() Value) Value {
	if *m == nil {
		*m = memo[Key, Value]{}
	}
	if _, known := (*m)[key]; !known {
		(*m)[key] = read()
	}
	return (*m)[key]
}

// Missed records that a type could not be read, and reports whether err was an error at all.
func (c *Cluster) Missed(resource hub.Resource, err error) bool {
	if err == nil {
		return false
	}
	if apierrors.IsForbidden(err) && resource.Plural != "" {
		c.denied = appendNew(c.denied, resource.String())
	} else if len(c.failures) < maxFailures {
		c.failures = appendNew(c.failures, text.Clip(text.Redact(err.Error()), maxMessage))
	}
	return true
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// Unread says what could not be read so far.
func (c *Cluster) Unread() []string {
	lines := slices.Clone(c.failures)
	if len(c.denied) > 0 {
		lines = append(lines, "no permission to read "+text.List(slices.Sorted(slices.Values(c.denied)), 8))
	}
	return lines
}

// each visits the selected objects, and reports whether those were all.
func (c *Cluster) each(
	ctx context.Context, resource hub.Resource, selection hub.Selection, content bool, visit func(*hub.Object),
) (complete bool) {
	kind, err := c.Hub.Resolve(ctx, resource)
	if err == nil {
		_, err = kind.List(ctx, selection, content, func(object *hub.Object) error {
			visit(object)
			return nil
		})
	}
	return hub.IsAbsent(err) || !c.Missed(resource, err)
}

// find returns a whole object. If it returns nil and known, there is none.
func (c *Cluster) find(ctx context.Context, resource hub.Resource, namespace, name string) (_ *hub.Object, known bool) {
	object, err := c.Hub.Find(ctx, resource, namespace, name, true)
	return object, !c.Missed(resource, err)
}

// whole returns the object with its content if that can be read, or nil if it is gone.
// What Secrets and ConfigMaps hold explains nothing, so it is not read.
func (c *Cluster) whole(ctx context.Context, object *hub.Object) *hub.Object {
	if object.Content != nil || is(object, hub.Secrets) || is(object, hub.ConfigMaps) {
		return object
	}
	found, err := object.Type.Named(ctx, object.Namespace, object.Name)
	if c.Missed(object.Type.Resource, err) {
		return object
	}
	if len(found) == 0 || found[0].UID != object.UID {
		return nil
	}
	return found[0]
}

// typed returns an object as its Go type. A field that does not fit is left empty.
func typed[T any](object *hub.Object) (value T) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Content, &value)
	return value
}

type namespaceFacts struct {
	// known is unset if the Namespace could not be read.
	known, gone bool
	labels      map[string]string
}

// namespaceOf returns the facts of the Namespace that an object is in, or is.
func (c *Cluster) namespaceOf(ctx context.Context, object *hub.Object) namespaceFacts {
	if is(object, hub.Namespaces) {
		return namespaceFacts{known: true, labels: object.Labels}
	}
	return c.namespaceNamed(ctx, object.Namespace)
}

func (c *Cluster) namespaceNamed(ctx context.Context, name string) namespaceFacts {
	if name == "" {
		return namespaceFacts{}
	}
	return c.namespaces.get(name, func() namespaceFacts {
		namespace, known := c.find(ctx, hub.Namespaces, "", name)
		if namespace == nil {
			return namespaceFacts{known: known, gone: known}
		}
		return namespaceFacts{known: true, labels: namespace.Labels}
	})
}

func (c *Cluster) sweep(ctx context.Context, namespace string, visit func(*hub.Object)) hub.Unreads {
	unread := c.Hub.Sweep(ctx, hub.Selection{Namespace: namespace}, func(object *hub.Object) {
		delete(object.Annotations, "kubectl.kubernetes.io/last-applied-configuration") // A copy of the whole object.
		visit(object)
	})
	for _, missed := range unread {
		c.Missed(missed.Resource, missed.Err)
	}
	return unread
}

// lingering returns what an object owns that is terminating too, or is paused.
func (c *Cluster) lingering(ctx context.Context, owner *hub.Object) []*hub.Object {
	return c.owned.get(owner.Namespace, func() map[types.UID][]*hub.Object {
		if c.Frugal && (owner.Namespace == "" || !c.mayListAll(ctx)) {
			c.failures = appendNew(c.failures, "what the objects own, which a server does not search for")
			return nil
		}
		byOwner, kept := map[types.UID][]*hub.Object{}, 0
		c.sweep(ctx, owner.Namespace, func(object *hub.Object) {
			if len(object.OwnerReferences) == 0 || kept == maxOwned {
				return
			}
			if object.Terminating() || finalizers.IsPaused(object) {
				kept++
				for _, ref := range object.OwnerReferences {
					byOwner[ref.UID] = append(byOwner[ref.UID], object)
				}
			}
		})
		return byOwner
	})[owner.UID]
}

func (c *Cluster) mayListAll(ctx context.Context) bool {
	allowed, err := c.Hub.Allows(ctx, hub.Everything.Can("list"))
	return err == nil && allowed
}

// paused returns the error with which "release --direct" would stop at the hub's pause, or nil.
func (c *Cluster) paused(ctx context.Context) error {
	return c.pause.get(c.Hub.Name, func() error {
		if err := brake.CheckCopy(ctx, c.Hub); !apierrors.IsForbidden(err) {
			return err
		}
		return nil
	})
}
