package hub

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// HoldsObjects reports whether Kubernetes deletes other objects with one of this type, whoever
// they belong to: a Namespace's contents, or a CRD's instances.
func (r Resource) HoldsObjects() bool {
	return r.String() == Namespaces.String() || r.String() == CRDs.String()
}

// Holds reports whether an object is among the contents of this Namespace, or the instances of this CRD.
func (o *Object) Holds(other events.Ref) bool {
	if o.Type.Resource.String() == CRDs.String() {
		return other.Resource == o.Name
	}
	return other.Namespace == o.Name
}

// ProtectedInside returns one of a Namespace's contents, or a CRD's instances, that is protected,
// or nil. It passes over the types that it has no right to list.
func (o *Object) ProtectedInside(ctx context.Context) (found *Object, _ error) {
	note := func(object *Object) {
		first := found == nil || object.Ref().String() < found.Ref().String()
		if first && !policy.Object(&object.ObjectMeta).Allows() {
			found = object
		}
	}
	if o.Type.Resource.String() != CRDs.String() {
		unread := o.Type.Hub.Sweep(ctx, Selection{Namespace: o.Name, WithLabel: policy.ProtectLabel}, note)
		return found, unread.Failure()
	}
	kind, err := o.Type.Hub.Resolve(ctx, DefinedBy(o))
	if err == nil {
		_, err = kind.List(ctx, Selection{WithLabel: policy.ProtectLabel}, false, func(object *Object) error {
			note(object)
			return nil
		})
	}
	if apierrors.IsForbidden(err) || IsAbsent(err) {
		return nil, nil
	}
	return found, err
}
