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

	"github.com/sexton-hq/sexton/internal/config"
)

// Contents returns the types that a namespace can hold in the wanted API groups,
// less those that cannot be listed and patched. With an error the answer is
// partial: it still has the types of every group that could be discovered.
func (h *Hub) Contents(ctx context.Context, wanted func(group string) bool) ([]config.Resource, error) {
	served, err := describe[metav1.APIGroupList](ctx, h, "/apis")
	if err == nil && len(served.Groups) == 0 {
		err = errors.New("the server lists none")
	}
	if err != nil {
		return nil, fmt.Errorf("discovering the API groups of hub %s: %w", h.Name, err)
	}
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: "v1"}}}
	groups := slices.DeleteFunc(append(served.Groups, core), func(group metav1.APIGroup) bool { return !wanted(group.Name) })

	found, failures := make([][]config.Resource, len(groups)), make([]error, len(groups))
	var discovering sync.WaitGroup
	for i, group := range groups {
		discovering.Go(func() { found[i], failures[i] = h.contentsOf(ctx, group) })
	}
	discovering.Wait()
	return slices.Concat(found...), cmp.Or(failures...)
}

func (h *Hub) contentsOf(ctx context.Context, group metav1.APIGroup) (found []config.Resource, failure error) {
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
			resource := config.Resource{Group: group.Name, Plural: api.Name}
			if api.Namespaced && !strings.Contains(api.Name, "/") && !slices.Contains(found, resource) &&
				slices.Contains(api.Verbs, "list") && slices.Contains(api.Verbs, "patch") {
				found = append(found, resource)
			}
		}
	}
	return found, failure
}
