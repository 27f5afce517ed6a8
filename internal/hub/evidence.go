package hub

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// ReadManagedFields returns who wrote which of an object's fields, which an Object does not keep.
// It lists, as whoever found the object has the right to.
func (o *Object) ReadManagedFields(ctx context.Context) ([]metav1.ManagedFieldsEntry, error) {
	options := metav1.ListOptions{FieldSelector: nameSelector(o.Name)}
	list, err := o.Type.Hub.metadata.Resource(o.Type.at(o.Type.stored)).Namespace(o.Namespace).List(ctx, options)
	if err != nil {
		return nil, o.Type.explain(ctx, "listing", err)
	}
	if len(list.Items) == 0 || list.Items[0].UID != o.UID {
		return nil, nil
	}
	return list.Items[0].ManagedFields, nil
}

// Warnings returns at most one page of the Warning Events about an object.
func (o *Object) Warnings(ctx context.Context) (warnings []*Object, _ error) {
	kind := o.Type.Hub.builtIn(Events, "Event")
	about := fields.Set{"involvedObject.uid": string(o.UID), "type": "Warning"}
	options := metav1.ListOptions{Limit: PageSize, FieldSelector: about.String()}
	list, err := o.Type.Hub.dynamic.Resource(kind.at(kind.Version)).Namespace(o.Namespace).List(ctx, options)
	if err != nil {
		return nil, kind.explain(ctx, "listing", err)
	}
	for i := range list.Items {
		warning, err := kind.Wrap(&list.Items[i])
		if err != nil {
			return nil, err
		}
		warnings = append(warnings, warning)
	}
	return warnings, nil
}

// IsConverted reports whether the type's preferred version is another than the stored one.
func (t *Type) IsConverted() bool { return t.Version != t.stored }
