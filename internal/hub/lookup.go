package hub

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/config"
)

// Lookup finds any served type that a word names as kubectl would. The core group
// wins over the others, between which a word must not be ambiguous.
func (h *Hub) Lookup(ctx context.Context, word string) (config.Resource, error) {
	name, wanted, _ := strings.Cut(strings.ToLower(word), ".")
	groups, err := describe[metav1.APIGroupList](ctx, h, "/apis")
	if err != nil {
		return config.Resource{}, fmt.Errorf("discovering the types of hub %s: %w", h.Name, err)
	}
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: "v1"}}}
	var found []config.Resource
	var unreachable error
	for _, group := range append([]metav1.APIGroup{core}, groups.Groups...) {
		if wanted != "" && wanted != group.Name {
			continue
		}
		root := "/apis/"
		if group.Name == "" {
			root = "/api/"
		}
		for _, version := range group.Versions {
			served, err := describe[metav1.APIResourceList](ctx, h, root+version.GroupVersion)
			if err != nil {
				unreachable = fmt.Errorf("discovering %s on hub %s: %w", version.GroupVersion, h.Name, err)
			}
			for _, api := range served.APIResources {
				resource := config.Resource{Group: group.Name, Plural: api.Name}
				named := name == api.Name || name == strings.ToLower(api.Kind) || slices.Contains(api.ShortNames, name)
				if named && !strings.Contains(api.Name, "/") && !slices.Contains(found, resource) {
					found = append(found, resource)
				}
			}
		}
		if group.Name == "" && len(found) > 0 {
			break
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return config.Resource{}, fmt.Errorf("%q could be %s or %s; add its group", word, found[0], found[1])
	case unreachable != nil:
		return config.Resource{}, unreachable
	}
	return config.Resource{}, fmt.Errorf("hub %s serves no type %q", h.Name, word)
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
