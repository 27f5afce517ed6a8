package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// CRDs is the resource of custom resource definitions.
var CRDs = Resource{Group: "apiextensions.k8s.io", Plural: "customresourcedefinitions"}

// Type is a resource as one hub serves it.
type Type struct {
	Hub        *Hub
	Resource   Resource
	Version    string
	Kind       string
	Namespaced bool
	HasStatus  bool
	// Aliases are the singular and the short names.
	Aliases []string

	// stored is the version in etcd. Metadata is the same in every version, and
	// reading it in this one calls no conversion webhook.
	stored string
	// watched narrows its watches.
	watched Selection
}

// NotServedError says that a hub does not serve a resource.
type NotServedError struct {
	Hub      string
	Resource Resource
	// Absent is set when it is confirmed that no CRD defines the resource, so no
	// object of it exists. Otherwise its objects may only be out of reach.
	Absent bool
	// withdrawn is set for a type that was served without a CRD.
	withdrawn bool
}

func (e *NotServedError) Error() string {
	if e.withdrawn {
		return fmt.Sprintf("hub %s no longer serves %s, which had no CRD, so its objects may still exist; "+
			"bring its APIService back, or take the type out of the rules", e.Hub, e.Resource)
	}
	if e.Absent {
		return fmt.Sprintf("%s is not installed on hub %s", e.Resource, e.Hub)
	}
	return fmt.Sprintf("hub %s has %s, but does not serve %s", e.Hub, e.Resource, cmp.Or(e.Resource.Version, "it"))
}

// IsNotServed reports whether err is a *NotServedError.
func IsNotServed(err error) bool {
	_, notServed := errors.AsType[*NotServedError](err)
	return notServed
}

// IsAbsent reports whether err confirms that a type is not installed.
func IsAbsent(err error) bool {
	notServed, ok := errors.AsType[*NotServedError](err)
	return ok && notServed.Absent
}

// Resolve finds the version and kind of a resource, or returns a *NotServedError.
func (h *Hub) Resolve(ctx context.Context, resource Resource) (*Type, error) {
	if cached, ok := h.types.Load(resource); ok {
		return cached.(*Type), nil
	}
	// A burst asks for a type all at once. One caller finds it for all, but each makes sure of an absence itself.
	done := make(chan struct{})
	if other, waits := h.discovering.LoadOrStore(resource, done); !waits {
		defer close(done)
		defer h.discovering.Delete(resource)
	} else {
		select {
		case <-other.(chan struct{}):
		case <-time.After(writePatience):
		}
		if cached, ok := h.types.Load(resource); ok {
			return cached.(*Type), nil
		}
	}
	return h.resolve(ctx, resource)
}

func (h *Hub) resolve(ctx context.Context, resource Resource) (*Type, error) {
	found, err := h.discover(ctx, resource)
	if err != nil {
		return nil, fmt.Errorf("discovering %s on hub %s: %w", resource, h.Name, err)
	}
	if found != nil {
		if h.noteProvider(ctx, resource) { // Or the removal of an APIService could pass for that of a CRD.
			h.types.Store(resource, found)
		}
		return found, nil
	}
	crd, err := h.Definition(ctx, resource)
	if err != nil {
		return nil, err
	}
	if crd == nil && resource.Version != "" {
		// A built-in type has no CRD, and its objects outlive a version that is dropped.
		_, err := h.Resolve(ctx, Resource{Group: resource.Group, Plural: resource.Plural})
		if err == nil {
			return nil, &NotServedError{Hub: h.Name, Resource: resource}
		}
		if !IsAbsent(err) {
			return nil, err
		}
	}
	if crd == nil && h.Provider(resource) == ByServer {
		return nil, &NotServedError{Hub: h.Name, Resource: resource, withdrawn: true}
	}
	return nil, &NotServedError{Hub: h.Name, Resource: resource, Absent: crd == nil}
}

// Forget has the next Resolve ask the hub again.
func (h *Hub) Forget(resource Resource) { h.types.Delete(resource) }

// Definition returns the metadata of the resource's CRD, or nil if it has none.
func (h *Hub) Definition(ctx context.Context, resource Resource) (*Object, error) {
	return h.DefinitionSince(ctx, time.Now(), resource)
}

// DefinitionSince is Definition as it was at some time after at.
func (h *Hub) DefinitionSince(ctx context.Context, at time.Time, resource Resource) (*Object, error) {
	shared, _ := h.definitions.LoadOrStore(resource, &Shared[*Object]{})
	return shared.(*Shared[*Object]).Since(at, func() (*Object, error) {
		return h.builtIn(CRDs, "CustomResourceDefinition").GetMetadata(ctx, "", resource.String())
	})
}

// builtIn returns a type that every cluster serves as v1, and so needs no discovery.
func (h *Hub) builtIn(resource Resource, kind string) *Type {
	return &Type{Hub: h, Resource: resource, Version: "v1", stored: "v1", Kind: kind}
}

// discover looks at each version in the server's order of preference, since a
// group's preferred version need not have every resource.
func (h *Hub) discover(ctx context.Context, resource Resource) (*Type, error) {
	versions, err := h.versions(ctx, resource)
	if err != nil {
		return nil, err
	}
	var found *Type
	for _, version := range versions {
		groupVersion := schema.GroupVersion{Group: resource.Group, Version: version}
		served, err := h.discovery.ServerResourcesForGroupVersionWithContext(ctx, groupVersion.String())
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		index := func(name string) int {
			return slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
		}
		i := index(resource.Plural)
		if i < 0 {
			continue
		}
		api := served.APIResources[i]
		if found == nil {
			found = &Type{
				Hub: h, Resource: resource, Version: version, stored: version, Kind: api.Kind,
				Namespaced: api.Namespaced, HasStatus: index(resource.Plural+"/status") >= 0,
				Aliases: aliases(api),
			}
		}
		if isStored(groupVersion, api) {
			found.stored = version
			break
		}
	}
	return found, nil
}

// isStored reports whether a type is kept in etcd in this version. The hash is officially
// opaque. If its recipe changes, nothing matches and the preferred version is used.
func isStored(in schema.GroupVersion, api metav1.APIResource) bool {
	hash := sha256.Sum256([]byte(in.Group + "/" + in.Version + "/" + api.Kind))
	return api.StorageVersionHash == base64.StdEncoding.EncodeToString(hash[:8])
}

// versions returns the versions that may have a resource. It reads the one group's
// document, for which client-go has no call.
func (h *Hub) versions(ctx context.Context, resource Resource) (versions []string, _ error) {
	if resource.Group == "" || resource.Version != "" {
		return []string{cmp.Or(resource.Version, "v1")}, nil
	}
	var group metav1.APIGroup
	err := h.discovery.RESTClient().Get().AbsPath("/apis", resource.Group).Do(ctx).Into(&group)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	case group.Name == "":
		return nil, errNoDocument
	}
	for _, version := range group.Versions {
		versions = append(versions, version.Version)
	}
	return versions, nil
}

// APIVersion returns "group/version".
func (t *Type) APIVersion() string { return t.at(t.Version).GroupVersion().String() }

func (t *Type) at(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: t.Resource.Group, Version: version, Resource: t.Resource.Plural}
}

// Writer returns the client that changes objects of this type. Only
// internal/safety/guard may call it. A change that touches metadata alone is made in the
// stored version.
func (t *Type) Writer(namespace string, metadataOnly bool) dynamic.ResourceInterface {
	version := t.Version
	if metadataOnly {
		version = t.stored
	}
	return t.Hub.dynamic.Resource(t.at(version)).Namespace(namespace)
}

// IsGone reports whether err says that this very object does not exist. A 404
// for the type, or from a proxy on the way, does not.
func IsGone(err error, name string) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || refusal.ErrStatus.Reason != metav1.StatusReasonNotFound || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	return refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Name == name
}

// explain turns a 404 for the type into a *NotServedError if discovery agrees.
func (t *Type) explain(ctx context.Context, doing string, err error) error {
	if apierrors.IsNotFound(err) && t.Resource != CRDs {
		t.Hub.Forget(t.Resource)
		if _, again := t.Hub.Resolve(ctx, t.Resource); again != nil {
			return again
		}
	}
	return fmt.Errorf("%s %s on hub %s: %w", doing, t.Resource, t.Hub.Name, err)
}
