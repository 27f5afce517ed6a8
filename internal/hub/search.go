package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Contents returns the types that a namespace can hold in the wanted API groups,
// less those that cannot be listed and patched. With an error the answer is
// partial: it still has the types of every group that could be discovered.
func (h *Hub) Contents(ctx context.Context, wanted func(group string) bool) ([]Resource, error) {
	return h.search(ctx, wanted, func(api metav1.APIResource) bool {
		return api.Namespaced && slices.Contains(api.Verbs, "list") && slices.Contains(api.Verbs, "patch")
	})
}

// Lookup finds any served type that a word names as kubectl would. The core group
// wins over the others, between which a word must not be ambiguous.
func (h *Hub) Lookup(ctx context.Context, word string) (Resource, error) {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	found, err := h.search(ctx, func(served string) bool { return group == "" || group == served }, func(api metav1.APIResource) bool {
		return name == api.Name || name == strings.ToLower(api.Kind) || slices.Contains(api.ShortNames, name)
	})
	if core := slices.IndexFunc(found, func(resource Resource) bool { return resource.Group == "" }); core >= 0 {
		return found[core], nil
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return Resource{}, fmt.Errorf("%q could be %s or %s; add its group", word, found[0], found[1])
	case err != nil:
		return Resource{}, err
	}
	return Resource{}, fmt.Errorf("hub %s serves no type %q", h.Name, word)
}

// search returns the types of the wanted groups that pass, in any of their versions.
func (h *Hub) search(ctx context.Context, wanted func(group string) bool, passes func(metav1.APIResource) bool) ([]Resource, error) {
	served, err := describe[metav1.APIGroupList](ctx, h, "/apis")
	if err == nil && len(served.Groups) == 0 {
		err = errors.New("the server lists none")
	}
	if err != nil {
		return nil, fmt.Errorf("discovering the API groups of hub %s: %w", h.Name, err)
	}
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: "v1"}}}
	groups := slices.DeleteFunc(append(served.Groups, core), func(group metav1.APIGroup) bool { return !wanted(group.Name) })

	found, failures := make([][]Resource, len(groups)), make([]error, len(groups))
	var discovering sync.WaitGroup
	for i, group := range groups {
		discovering.Go(func() { found[i], failures[i] = h.searchGroup(ctx, group, passes) })
	}
	discovering.Wait()
	return slices.Concat(found...), cmp.Or(failures...)
}

func (h *Hub) searchGroup(ctx context.Context, group metav1.APIGroup, passes func(metav1.APIResource) bool) (found []Resource, failure error) {
	root := "/apis/"
	if group.Name == "" {
		root = "/api/"
	}
	for _, version := range group.Versions {
		served, err := describe[metav1.APIResourceList](ctx, h, root+version.GroupVersion)
		if err == nil && served.GroupVersion == "" {
			err = errors.New("it is listed, but not served")
		}
		if err != nil {
			failure = fmt.Errorf("discovering %s on hub %s: %w", version.GroupVersion, h.Name, err)
		}
		for _, api := range served.APIResources {
			resource := Resource{Group: group.Name, Plural: api.Name}
			if passes(api) && !strings.Contains(api.Name, "/") && !slices.Contains(found, resource) {
				found = append(found, resource)
			}
		}
	}
	return found, failure
}
