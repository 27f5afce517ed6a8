package hub

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Lookup is Named for a person, who may have the right to get an object but not to list it,
// and who may be asking because the type's conversion webhook is down.
func (t *Type) Lookup(ctx context.Context, namespace, name string) ([]*Object, error) {
	if !t.Namespaced {
		namespace = ""
	}
	found, err := t.Named(ctx, namespace, name)
	switch {
	case err == nil:
		return found, nil
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		if t.Namespaced && namespace == "" {
			return nil, err
		}
		object, err := t.Get(ctx, namespace, name)
		if object == nil {
			return nil, err
		}
		return []*Object{object}, nil
	case t.IsConverted():
		return t.AsStored().Lookup(ctx, namespace, name)
	}
	return nil, err
}

// AsStored returns the type in the version that etcd has, which calls no conversion webhook.
func (t *Type) AsStored() *Type {
	stored := *t
	stored.Version = t.stored
	return &stored
}
