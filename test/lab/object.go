package lab

import (
	"context"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// Object is a handle on a name. Its methods stop the test on an error.
type Object struct {
	Kind            Kind
	Namespace, Name string
	// UID is that of the object which Create made.
	UID string

	hub *Hub
}

func (o Object) String() string { return o.Kind.Kind + " " + path.Join(o.Namespace, o.Name) }

// Client returns an administrator's client for the object's kind and namespace.
func (o Object) Client() dynamic.ResourceInterface {
	return o.hub.Client.Resource(o.Kind.Resource()).Namespace(o.Namespace)
}

// Get returns what has the name now, or nil.
func (o Object) Get() *unstructured.Unstructured {
	o.hub.t.Helper()
	current, err := o.Client().Get(context.Background(), o.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	Check(o.hub.t, err)
	return current
}

// Delete asks for the object's deletion.
func (o Object) Delete() {
	o.hub.t.Helper()
	Check(o.hub.t, o.Client().Delete(context.Background(), o.Name, metav1.DeleteOptions{}))
}

// Patch merges YAML into the object, or into a subresource such as "status".
func (o Object) Patch(part string, subresource ...string) {
	o.hub.t.Helper()
	Check(o.hub.t, o.patch(part, subresource...))
}

func (o Object) patch(part string, subresource ...string) error {
	patch, err := yaml.YAMLToJSON([]byte(part))
	if err == nil {
		_, err = o.Client().Patch(context.Background(), o.Name, types.MergePatchType, patch, metav1.PatchOptions{}, subresource...)
	}
	return err
}

// Release takes every finalizer off, as a controller that has finished would.
func (o Object) Release() {
	o.hub.t.Helper()
	o.Patch(Finalizers())
}

// Remove deletes the object and forces its finalizers off.
func (o Object) Remove() {
	o.hub.t.Helper()
	Check(o.hub.t, o.remove())
}

func (o Object) remove() error {
	err := o.Client().Delete(context.Background(), o.Name, metav1.DeleteOptions{})
	if err == nil {
		err = o.patch(Finalizers())
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
