package hub

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/sexton-hq/sexton/internal/text"
)

// ErrBadName marks a word that names no type, or more than one.
var ErrBadName = errors.New("unknown or ambiguous type")

// Lookup finds the watched type that a word names: by kind, plural or short name,
// with or without its group. The plain plural and singular work while the hub is away.
//
// client-go's restmapper is not used, because it reads a group that fails discovery
// as empty, and takes the first of two types that share a short name.
func (h *Hub) Lookup(ctx context.Context, word string, watched []Resource) (Resource, error) {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	var known []string
	var found []Resource
	var unreachable error
	for _, resource := range watched {
		if slices.Contains(known, resource.String()) {
			continue
		}
		known = append(known, resource.String())
		if group != "" && group != resource.Group {
			continue
		}
		matches := name == resource.Plural || name == strings.TrimSuffix(resource.Plural, "s")
		if !matches && unreachable == nil {
			kind, err := h.Resolve(ctx, resource)
			if !IsNotServed(err) {
				unreachable = err
			}
			matches = err == nil && slices.Contains(kind.Aliases, name)
		}
		if matches {
			found = append(found, resource)
		}
	}
	if len(found) == 0 && unreachable != nil {
		return Resource{}, unreachable
	}
	switch len(found) {
	case 0:
		return Resource{}, fmt.Errorf("%w: no rule watches %q on hub %s; %s",
			ErrBadName, word, h.Name, text.Suggest(word, known))
	case 1:
		return found[0], nil
	}
	return Resource{}, fmt.Errorf("%w: %q could be %s or %s; add its group", ErrBadName, word, found[0], found[1])
}

// LookupServed returns every type of the hub that a word names, those of the core group first.
// A watched one keeps the version that its rule gives it. The answer is never empty without
// an error, and if it is not empty, a group that cannot be discovered is passed over.
func (h *Hub) LookupServed(ctx context.Context, word string, watched []Resource) ([]Resource, error) {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	unversioned := versionPrefix.ReplaceAllString(group, "")
	var known []string
	inGroup := func(served string) bool { return group == "" || served == group || served == unversioned }
	found, err := h.search(ctx, inGroup, func(api metav1.APIResource) bool {
		if !strings.Contains(api.Name, "/") && !slices.Contains(known, api.Name) {
			known = append(known, api.Name)
		}
		return name == api.Name || slices.Contains(aliases(api), name)
	})
	for _, resource := range watched {
		if i := slices.Index(found, Resource{Group: resource.Group, Plural: resource.Plural}); i >= 0 {
			found[i] = resource
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case err != nil:
		return nil, err
	}
	return nil, fmt.Errorf("%w: hub %s serves no type %q; %s", ErrBadName, h.Name, word, text.Suggest(name, known))
}

// versionPrefix is the version in kubectl's "deployments.v1.apps".
var versionPrefix = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?\.`)

// Served returns those of the resources that the hub serves in any version. It needs no
// right but that to discovery. With an error the answer is partial.
func (h *Hub) Served(ctx context.Context, resources []Resource) ([]Resource, error) {
	found, err := h.search(ctx,
		func(group string) bool {
			return slices.ContainsFunc(resources, func(resource Resource) bool { return resource.Group == group })
		},
		func(metav1.APIResource) bool { return true })
	return slices.DeleteFunc(slices.Clone(resources), func(resource Resource) bool {
		return !slices.Contains(found, Resource{Group: resource.Group, Plural: resource.Plural})
	}), err
}

func aliases(api metav1.APIResource) []string {
	return append([]string{strings.ToLower(api.Kind)}, api.ShortNames...)
}

// Contents returns the types that a namespace can hold in the wanted API groups,
// less those that cannot be listed and patched. With an error the answer is
// partial: it still has the types of every group that could be discovered.
func (h *Hub) Contents(ctx context.Context, wanted func(group string) bool) ([]Resource, error) {
	return h.search(ctx, wanted, func(api metav1.APIResource) bool {
		return api.Namespaced && slices.Contains(api.Verbs, "list") && slices.Contains(api.Verbs, "patch")
	})
}

// search returns the types of the wanted groups that match in any of their versions,
// those of the core group first.
func (h *Hub) search(
	ctx context.Context, wanted func(group string) bool, matches func(metav1.APIResource) bool,
) (found []Resource, _ error) {
	lists, err := h.discoverGroups(ctx, wanted)
	for _, list := range lists {
		group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
		for _, api := range list.APIResources {
			resource := Resource{Group: group, Plural: api.Name}
			if matches(api) && !strings.Contains(api.Name, "/") && !slices.Contains(found, resource) {
				found = append(found, resource)
			}
		}
	}
	return found, err
}

// discoverGroups returns the types of each version of the wanted groups. With an error the answer is partial.
func (h *Hub) discoverGroups(ctx context.Context, wanted func(group string) bool) ([]*metav1.APIResourceList, error) {
	client := h.discovery
	client.wanted = wanted
	_, lists, err := discovery.ServerGroupsAndResourcesWithContext(ctx, client)
	if err != nil {
		return lists, fmt.Errorf("discovering the API groups of hub %s: %w", h.Name, err)
	}
	return lists, nil
}

var errNoDocument = errors.New("the server gave no discovery document")

// strictDiscovery refuses what client-go reads as empty: a 404 for the core group, and
// a proxy's text that happens to be YAML.
type strictDiscovery struct {
	discovery.DiscoveryInterfaceWithContext
	// wanted narrows the list of groups, so that no other can fail or delay a search.
	wanted func(group string) bool
}

func (d strictDiscovery) ServerGroupsWithContext(ctx context.Context) (*metav1.APIGroupList, error) {
	list, err := d.DiscoveryInterfaceWithContext.ServerGroupsWithContext(ctx)
	if err != nil {
		return nil, err
	}
	if len(list.Groups) < 2 || list.Groups[0].PreferredVersion.GroupVersion != "v1" {
		return nil, errors.New("the server lists no core group, or no other")
	}
	list.Groups = slices.DeleteFunc(list.Groups, func(group metav1.APIGroup) bool { return !d.wanted(group.Name) })
	return list, nil
}

func (d strictDiscovery) ServerResourcesForGroupVersionWithContext(
	ctx context.Context, groupVersion string,
) (*metav1.APIResourceList, error) {
	list, err := d.DiscoveryInterfaceWithContext.ServerResourcesForGroupVersionWithContext(ctx, groupVersion)
	if err != nil {
		return nil, err
	}
	if list.Kind == "" && list.APIResources == nil {
		return nil, errNoDocument
	}
	list.GroupVersion = groupVersion // An aggregated API server may name itself wrongly.
	return list, nil
}
