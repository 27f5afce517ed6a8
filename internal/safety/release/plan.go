// Package release forces a finalizer off terminating objects for a person, with that
// person's credentials and no server.
package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// Request says which finalizer to remove on a hub, and why.
type Request struct {
	Hub       *hub.Hub
	Finalizer string
	Reason    string
	// Wholesale says that the person named a Namespace, and not each object.
	Wholesale bool
	// HeldBy names the rule that is known to hold the finalizer on an object, or returns "".
	HeldBy func(*hub.Object) string
}

// Plan is what a request would do.
type Plan struct {
	Request
	Free []*hub.Object
	Left []Left
	// Unchecked names the brakes that the user may not read. They do not stop the request:
	// whoever may patch an object can remove its finalizers with kubectl, and leave no record.
	Unchecked []string

	namespace string
}

// Left is an object that keeps the finalizer.
type Left struct {
	Object *hub.Object
	Why    string
}

// Contents returns the objects of a namespace that have the finalizer, and what could not be listed.
func (r Request) Contents(ctx context.Context, namespace string) (objects []*hub.Object, _ hub.Unreads) {
	unread := r.Hub.Sweep(ctx, hub.Selection{Namespace: namespace}, func(object *hub.Object) {
		if object.HasFinalizer(r.Finalizer) {
			objects = append(objects, object)
		}
	})
	slices.SortFunc(objects, func(a, b *hub.Object) int {
		return cmp.Or(cmp.Compare(a.Type.Resource.String(), b.Type.Resource.String()), cmp.Compare(a.Name, b.Name))
	})
	return objects, unread
}

// Plan decides on one or more objects, which share a namespace or have none. It changes
// nothing, and fails if the hub is paused.
func (r Request) Plan(ctx context.Context, objects []*hub.Object) (Plan, error) {
	plan := Plan{Request: r, namespace: objects[0].Namespace}
	around, err := r.surroundings(ctx, plan.namespace)
	if err != nil {
		return plan, err
	}
	plan.Unchecked = around.unchecked
	for _, object := range objects {
		if decision := r.decide(ctx, object, around); decision.Allows() {
			plan.Free = append(plan.Free, object)
		} else {
			plan.Left = append(plan.Left, Left{Object: object, Why: decision.Message})
		}
	}
	return plan, nil
}

// surroundings is what concerns all the objects of a namespace.
type surroundings struct {
	namespaceLabels map[string]string
	unchecked       []string
}

func (r Request) surroundings(ctx context.Context, namespace string) (around surroundings, _ error) {
	switch err := brake.CheckCopy(ctx, r.Hub); {
	case apierrors.IsForbidden(err):
		pause := fmt.Sprintf("the hub's pause (ConfigMap %s/%s)", r.Hub.Namespace, brake.ConfigMap)
		around.unchecked = append(around.unchecked, pause)
	case err != nil:
		return around, err
	}
	if namespace == "" {
		return around, nil
	}
	switch found, err := r.Hub.Find(ctx, hub.Namespaces, "", namespace, false); {
	case apierrors.IsForbidden(err):
		around.unchecked = append(around.unchecked, "the protect label of Namespace "+namespace)
	case err != nil:
		return around, err
	case found != nil:
		around.namespaceLabels = found.Labels
	}
	return around, nil
}

func (r Request) decide(ctx context.Context, object *hub.Object, around surroundings) policy.Decision {
	facts := policy.ByHandFacts{
		Object: &object.ObjectMeta, Finalizer: r.Finalizer, NamespaceLabels: around.namespaceLabels,
		Rule: r.HeldBy(object), Own: policy.IsOwn(r.Finalizer, object.Added(r.Finalizer)),
		Paused: finalizers.IsPaused(object), Wholesale: r.Wholesale,
	}
	// What the finalizer waits for may take a sweep to find, so it is read last.
	if decision := policy.ByHand(facts); !decision.Allows() {
		return decision
	}
	reasons, err := finalizers.Awaited(ctx, object, r.Finalizer)
	facts.Unknown = err
	if reasons.Exist() {
		facts.Awaited = reasons.String()
		return policy.ByHand(facts)
	}
	// Users that cannot be read stop nothing: Kubernetes' own finalizer keeps the object for them.
	if users, _ := finalizers.Users(ctx, object); users.Exist() {
		facts.Users = users.String()
	}
	return policy.ByHand(facts)
}
