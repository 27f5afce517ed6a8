package hub

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/text"
)

// Object is a Kubernetes object as it was read.
type Object struct {
	metav1.ObjectMeta
	Type *Type
	// Content is the whole object. It is nil when only metadata was read.
	Content map[string]any

	// GoingWithNamespace is set by a reader that has found the object's Namespace terminating.
	GoingWithNamespace bool
	// Foreground is set by a reader whose rule deletes the object in the foreground.
	Foreground bool
	// Restored says that the server has it on record that "sexton undo" created the object.
	Restored bool
	// Manager is the field manager that most likely created it, if the server has any on record.
	Manager string

	basis    Basis
	hasBasis bool
	// addedFinalizers are the keys of Sexton's finalizers in the managed fields.
	addedFinalizers []string
	// stored is the object's JSON, if the list that read it kept that for Copy.
	stored []byte
}

// Wrap turns what a client returned into an Object.
func (t *Type) Wrap(read runtime.Object) (*Object, error) {
	object := &Object{Type: t}
	switch read := read.(type) {
	case *metav1.PartialObjectMetadata:
		object.ObjectMeta = read.ObjectMeta
		object.noteManagedFields(object.ManagedFields)
		object.ManagedFields = nil
	case *unstructured.Unstructured:
		object.Content = read.Object
		meta, _ := read.Object["metadata"].(map[string]any)
		object.noteManagedContent(meta)
		delete(meta, "managedFields")
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(meta, &object.ObjectMeta); err != nil {
			return nil, fmt.Errorf("reading the metadata of a %s: %w", t.Kind, err)
		}
	default:
		return nil, fmt.Errorf("the server sent a %T for a %s", read, t.Kind)
	}
	return object, nil
}

// Bounds on what is stored of an object. Kubernetes has none on the name of a role, or on the number of finalizers.
const (
	maxName       = 8 << 10
	maxFinalizers = 64
)

// NameTooLong reports whether Ref has only the beginning of the object's name.
func (o *Object) NameTooLong() bool { return len(o.Name) > maxName/8 && text.Size(o.Name) > maxName }

// Ref returns the object's identity.
func (o *Object) Ref() events.Ref {
	name := o.Name
	if o.NameTooLong() {
		name = text.Clip(name, maxName/8)
	}
	return events.Ref{
		Resource: o.Type.Resource.String(), Kind: o.Type.Kind,
		Namespace: o.Namespace, Name: name, UID: string(o.UID),
	}
}

// Blocker describes the object as something that a task waits for.
func (o *Object) Blocker(detail string) events.Blocker {
	blocker := events.Blocker{Ref: o.Ref(), Finalizers: o.Finalizers[:min(len(o.Finalizers), maxFinalizers)], Detail: detail}
	if o.Terminating() {
		blocker.Since = o.DeletionTimestamp.UTC()
	}
	return blocker
}

// Terminating reports whether the object's deletion has been asked for.
func (o *Object) Terminating() bool { return o.DeletionTimestamp != nil }

// HasFinalizer reports whether the object carries this finalizer.
func (o *Object) HasFinalizer(name string) bool { return slices.Contains(o.Finalizers, name) }

// Condition returns the status condition of this type, or the zero value.
func (o *Object) Condition(kind string) metav1.Condition {
	listed, _, _ := unstructured.NestedFieldNoCopy(o.Content, "status", "conditions")
	conditions, _ := listed.([]any)
	for _, condition := range conditions {
		if fields, _ := condition.(map[string]any); fields["type"] == kind {
			status, _ := fields["status"].(string)
			reason, _ := fields["reason"].(string)
			message, _ := fields["message"].(string)
			return metav1.Condition{
				Type: kind, Status: metav1.ConditionStatus(status), Reason: reason, Message: message,
			}
		}
	}
	return metav1.Condition{}
}

// Fields returns the object as an expression sees it. Labels, annotations,
// finalizers and owner references are always there, if only empty.
func (o *Object) Fields() (map[string]any, error) {
	fields, err := o.Document()
	if err != nil {
		return nil, err
	}
	meta, _ := fields["metadata"].(map[string]any)
	for key, empty := range map[string]any{
		"labels": map[string]any{}, "annotations": map[string]any{}, "finalizers": []any{}, "ownerReferences": []any{},
	} {
		if meta[key] == nil {
			meta[key] = empty
		}
	}
	return fields, nil
}
