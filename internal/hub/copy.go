package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// maxKept bounds the JSON that the objects of one list keep for Copy.
	maxKept = 16 << 20
	// maxCopy is far more than the JSON of anything that etcd takes by default.
	maxCopy = 32 << 20
)

var errTooLarge = errors.New("the answer is too large")

// Stored returns the type's group, the version that etcd holds, and its kind.
func (t *Type) Stored() schema.GroupVersionKind {
	return t.at(t.stored).GroupVersion().WithKind(t.Kind)
}

// ListForCopies is List without content, for objects that are about to be deleted. It reads
// them whole and in the stored version, so that Copy needs no request of its own. Once that
// would take too much memory, it goes on with metadata alone.
func (t *Type) ListForCopies(ctx context.Context, selection Selection, visit func(*Object) error) (string, error) {
	options, err := selection.options()
	if err != nil {
		return "", t.explain(ctx, "listing", err)
	}
	for room := maxKept; ; {
		objects, list, err := t.storedPage(ctx, selection.Namespace, options, room)
		if errors.Is(err, errTooLarge) {
			return t.listFrom(ctx, selection.Namespace, false, options, visit)
		}
		if err != nil {
			return "", t.explain(ctx, "listing", err)
		}
		for _, object := range objects {
			room -= len(object.stored)
			if err := visit(object); err != nil {
				return "", err
			}
		}
		if list.Continue == "" {
			return list.ResourceVersion, nil
		}
		options.Continue = list.Continue
	}
}

// Copy returns the object's JSON as it is stored, and the version that this is of: the one that was
// read, or a later one. It returns nil if the object has gone. It needs only the right to list, and calls no
// conversion webhook. The JSON may lack its apiVersion and kind.
func (o *Object) Copy(ctx context.Context) (_ json.RawMessage, resourceVersion string, _ error) {
	t := o.Type
	if o.stored != nil {
		return o.stored, o.ResourceVersion, nil
	}
	if o.Content != nil && t.Version == t.stored {
		encoded, err := json.Marshal(o.Content)
		return encoded, o.ResourceVersion, err
	}
	// The server's cache may answer, once it has seen this version.
	found, _, err := t.storedPage(ctx, o.Namespace, metav1.ListOptions{
		FieldSelector:   nameSelector(o.Name),
		ResourceVersion: o.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}, maxCopy)
	if err != nil {
		return nil, "", t.explain(ctx, "listing", err)
	}
	for _, now := range found {
		if now.UID == o.UID {
			return now.stored, now.ResourceVersion, nil
		}
	}
	return nil, "", nil
}

// Relist is Reread for an object whose type may only be listed.
func (o *Object) Relist(ctx context.Context) (current *Object, _ error) {
	named := Selection{Namespace: o.Namespace, Name: o.Name}
	_, err := o.Type.List(ctx, named, o.Content != nil, func(found *Object) error {
		if found.UID == o.UID {
			current = found
		}
		return nil
	})
	return current, err
}

// storedPage reads a page of at most limit bytes. Only the metadata is decoded, which is why it
// does without the dynamic client.
func (t *Type) storedPage(
	ctx context.Context, namespace string, options metav1.ListOptions, limit int,
) (objects []*Object, list metav1.ListMeta, _ error) {
	root := "/apis/" + t.Resource.Group
	if t.Resource.Group == "" {
		root = "/api"
	}
	body, err := t.Hub.discovery.RESTClient().Get().AbsPath(root, t.stored).
		NamespaceIfScoped(namespace, namespace != "").Resource(t.Resource.Plural).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).
		SetHeader("Accept", "application/json").Stream(ctx)
	if err != nil {
		return nil, list, err
	}
	defer body.Close()
	encoded, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if err != nil {
		return nil, list, err
	}
	if len(encoded) > limit {
		return nil, list, errTooLarge
	}
	var page struct {
		Kind     string            `json:"kind"`
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := kubejson.Unmarshal(encoded, &page); err != nil {
		return nil, list, err
	}
	// Whatever else a proxy answers with must not pass for an empty list.
	if page.Kind == "" || page.Items == nil && page.Metadata.ResourceVersion == "" {
		return nil, list, errors.New("the answer is no list")
	}
	for _, item := range page.Items {
		read := &metav1.PartialObjectMetadata{}
		if err := kubejson.Unmarshal(item, read); err != nil {
			return nil, list, fmt.Errorf("reading the metadata of a %s: %w", t.Kind, err)
		}
		object, err := t.Wrap(read)
		if err != nil {
			return nil, list, err
		}
		object.stored = item
		objects = append(objects, object)
	}
	return objects, page.Metadata, nil
}
