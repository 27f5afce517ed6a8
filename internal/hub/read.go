package hub

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
)

// PageSize is how many objects one list request asks for.
const PageSize = 500

// Get reads a whole object. It returns nil only if the server says that this
// object does not exist.
func (t *Type) Get(ctx context.Context, namespace, name string) (*Object, error) {
	read, err := t.Hub.dynamic.Resource(t.at(t.Version)).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	return t.got(ctx, name, read, err)
}

// GetMetadata is Get without the content.
func (t *Type) GetMetadata(ctx context.Context, namespace, name string) (*Object, error) {
	read, err := t.Hub.metadata.Resource(t.at(t.stored)).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	return t.got(ctx, name, read, err)
}

// Reread returns the object as it is now, in as much detail as before, or nil
// if it is gone or its name has passed to another.
func (o *Object) Reread(ctx context.Context) (*Object, error) {
	get := o.Type.Get
	if o.Content == nil {
		get = o.Type.GetMetadata
	}
	current, err := get(ctx, o.Namespace, o.Name)
	if err != nil || current == nil || current.UID != o.UID {
		return nil, err
	}
	return current, nil
}

func (t *Type) got(ctx context.Context, name string, read runtime.Object, err error) (*Object, error) {
	if IsGone(err, name) {
		return nil, nil
	}
	if err != nil {
		return nil, t.explain(ctx, "reading", err)
	}
	return t.Wrap(read)
}

// Find returns the object that has a name now, or nil. A type that is confirmed not
// to be installed has no objects.
func (h *Hub) Find(ctx context.Context, resource Resource, namespace, name string, content bool) (*Object, error) {
	var object *Object
	kind, err := h.Resolve(ctx, resource)
	if err == nil && content {
		object, err = kind.Get(ctx, namespace, name)
	} else if err == nil {
		object, err = kind.GetMetadata(ctx, namespace, name)
	}
	if IsAbsent(err) {
		return nil, nil
	}
	return object, err
}

// Each visits every object of a type, which need not be installed. Only a visit
// that ends without an error was complete.
func (h *Hub) Each(ctx context.Context, resource Resource, content bool, visit func(*Object)) error {
	kind, err := h.Resolve(ctx, resource)
	if err == nil {
		_, err = kind.List(ctx, Selection{}, content, func(object *Object) error {
			visit(object)
			return nil
		})
	}
	if IsAbsent(err) {
		return nil
	}
	return err
}

// Selection narrows a list. An empty field does not narrow.
type Selection struct {
	Namespace string            `json:"namespace,omitempty"`
	Name      string            `json:"name,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// WithLabel is a label that must be there, with any value.
	WithLabel string `json:"withLabel,omitempty"`
}

// Matches reports whether the object is among the selected.
func (s Selection) Matches(object *Object) bool {
	if _, labelled := object.Labels[s.WithLabel]; s.WithLabel != "" && !labelled {
		return false
	}
	return (s.Namespace == "" || s.Namespace == object.Namespace) && (s.Name == "" || s.Name == object.Name) &&
		labels.ValidatedSetSelector(s.Labels).Matches(labels.Set(object.Labels))
}

func (s Selection) options() (metav1.ListOptions, error) {
	// Validation keeps a value from being read as more selector.
	selector, err := labels.ValidatedSelectorFromSet(s.Labels)
	if err != nil {
		return metav1.ListOptions{}, err
	}
	if s.WithLabel != "" {
		exists, err := labels.NewRequirement(s.WithLabel, selection.Exists, nil)
		if err != nil {
			return metav1.ListOptions{}, err
		}
		selector = selector.Add(*exists)
	}
	options := metav1.ListOptions{Limit: PageSize, LabelSelector: selector.String()}
	if s.Name != "" {
		options.FieldSelector = nameSelector(s.Name)
	}
	return options, nil
}

func nameSelector(name string) string {
	return fields.OneTermEqualSelector("metadata.name", name).String()
}

// List visits the selected objects as they are now, a page at a time, and returns
// the list's resourceVersion. Only a list that ends without an error is complete.
func (t *Type) List(ctx context.Context, selection Selection, content bool, visit func(*Object) error) (string, error) {
	options, err := selection.options()
	if err != nil {
		return "", t.explain(ctx, "listing", err)
	}
	return t.listFrom(ctx, selection.Namespace, content, options, visit)
}

// listFrom is List from the page that the options name.
func (t *Type) listFrom(
	ctx context.Context, namespace string, content bool, options metav1.ListOptions, visit func(*Object) error,
) (string, error) {
	for {
		page, err := t.page(ctx, namespace, content, options)
		if err != nil {
			return "", t.explain(ctx, "listing", err)
		}
		err = t.visitPage(page, visit)
		options.Continue = page.GetContinue()
		if err != nil || options.Continue == "" {
			return page.GetResourceVersion(), err
		}
	}
}

// SeemsEmpty reports whether the server's cache, which may trail, has none of the
// selected objects. It asks for no particular resourceVersion: with an older
// Kubernetes or etcd, the cache of a quiet type would never reach it.
func (t *Type) SeemsEmpty(ctx context.Context, selection Selection) bool {
	options, err := selection.options()
	if err != nil {
		return false
	}
	options.ResourceVersion = "0"
	page, err := t.page(ctx, selection.Namespace, false, options)
	return err == nil && meta.LenList(page) == 0 && page.GetContinue() == ""
}

// Named returns the whole objects that have a name: the one in the namespace, or
// with none given, those in any.
func (t *Type) Named(ctx context.Context, namespace, name string) (found []*Object, err error) {
	if !t.Namespaced {
		namespace = ""
	}
	_, err = t.List(ctx, Selection{Namespace: namespace, Name: name}, true, func(object *Object) error {
		found = append(found, object)
		return nil
	})
	return found, err
}

// CurrentVersion returns a resourceVersion from which a watch sees every later change.
func (t *Type) CurrentVersion(ctx context.Context) (string, error) {
	page, err := t.page(ctx, "", false, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", t.explain(ctx, "listing", err)
	}
	return page.GetResourceVersion(), nil
}

type page interface {
	runtime.Object
	metav1.ListInterface
}

func (t *Type) page(ctx context.Context, namespace string, content bool, options metav1.ListOptions) (page, error) {
	if content {
		return t.Hub.dynamic.Resource(t.at(t.Version)).Namespace(namespace).List(ctx, options)
	}
	return t.Hub.metadata.Resource(t.at(t.stored)).Namespace(namespace).List(ctx, options)
}

// visitPage visits a page's objects up to the first error.
func (t *Type) visitPage(listed page, visit func(*Object) error) error {
	return meta.EachListItem(listed, func(item runtime.Object) error {
		object, err := t.Wrap(item)
		if err != nil {
			return err
		}
		return visit(object)
	})
}

// OwnData reads one of Sexton's own ConfigMaps. Its resourceVersion is "" if it does not exist.
func (h *Hub) OwnData(ctx context.Context, configMap string) (data map[string]string, version string, _ error) {
	object, err := h.builtIn(ConfigMaps, "ConfigMap").Get(ctx, h.Namespace, configMap)
	if err != nil || object == nil {
		return nil, "", err
	}
	data, _, _ = unstructured.NestedStringMap(object.Content, "data")
	return data, object.ResourceVersion, nil
}
