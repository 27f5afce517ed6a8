package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"
)

// Hub is one test's use of a cluster. What the test creates is removed when it ends.
type Hub struct {
	*Cluster
	// Gateway is how Sexton reaches the cluster.
	Gateway *Gateway

	t          T
	mu         sync.Mutex
	created    []Object
	namespaces sync.Map
}

// Use starts a test's use of the cluster.
func (c *Cluster) Use(t T) *Hub {
	h := &Hub{Cluster: c, t: t}
	// A second name for the cluster keeps Sexton's ConfigMaps in "default".
	for _, namespace := range []string{"kube-system/", "default/"} {
		h.created = append(h.created, h.Object(ConfigMap, namespace+"sexton-brakes"), h.Object(ConfigMap, namespace+"sexton-uninstalled"))
	}
	t.Cleanup(h.removeCreated)
	h.Gateway = newGateway(t, c)
	return h
}

var names atomic.Int64

// Name returns a name that no other test of this package has.
func Name(prefix string) string { return fmt.Sprint(prefix, "-", names.Add(1)) }

// Label returns a part for Create or Patch.
func Label(key, value string) string { return fmt.Sprintf("metadata: {labels: {%q: %q}}", key, value) }

// Annotation is like Label.
func Annotation(key, value string) string {
	return fmt.Sprintf("metadata: {annotations: {%q: %q}}", key, value)
}

// Finalizers is like Label.
func Finalizers(names ...string) string {
	return "metadata: {finalizers: [" + strings.Join(names, ", ") + "]}"
}

// Object returns a handle on "name" or "namespace/name", which need not exist.
func (h *Hub) Object(kind Kind, name string) Object {
	namespace, name := path.Split(name)
	return Object{Kind: kind, Namespace: path.Clean("/" + namespace)[1:], Name: name, hub: h}
}

// Create makes "name" or "namespace/name", and the namespace if need be, from the
// kind's base with each part of YAML merged over it.
func (h *Hub) Create(kind Kind, name string, parts ...string) Object {
	h.t.Helper()
	object, err := h.create(kind, name, parts)
	Check(h.t, err)
	return object
}

// CreateMany makes count objects in parallel; describe gives each one's name and parts.
func (h *Hub) CreateMany(kind Kind, count int, describe func(i int) (name string, parts []string)) []Object {
	h.t.Helper()
	objects := make([]Object, count)
	Check(h.t, Parallel(count, func(i int) (err error) {
		name, parts := describe(i)
		objects[i], err = h.create(kind, name, parts)
		return err
	}))
	return objects
}

// Parallel calls do for each number below count, 32 at a time.
func Parallel(count int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (h *Hub) create(kind Kind, name string, parts []string) (Object, error) {
	o := h.Object(kind, name)
	if _, known := h.namespaces.Load(o.Namespace); o.Namespace != "" && !known {
		if _, err := h.create(Namespace, o.Namespace, nil); err != nil && !apierrors.IsAlreadyExists(err) {
			return o, err
		}
		h.namespaces.Store(o.Namespace, true)
	}
	identity := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q}}", kind.Resource().GroupVersion(), kind.Kind, o.Name)
	document := []byte("{}")
	for _, part := range append([]string{identity, kind.Base}, parts...) {
		patch, err := yaml.YAMLToJSON([]byte(part))
		if err == nil && part != "" {
			document, err = jsonpatch.MergePatch(document, patch)
		}
		if err != nil {
			return o, fmt.Errorf("%s: %w", part, err)
		}
	}
	content := &unstructured.Unstructured{}
	if err := json.Unmarshal(document, content); err != nil {
		return o, err
	}
	created, err := o.Client().Create(context.Background(), content, metav1.CreateOptions{})
	if err != nil {
		return o, err
	}
	o.UID = string(created.GetUID())
	if kind.Kind != Namespace.Kind { // No controller would finish deleting one.
		h.mu.Lock()
		defer h.mu.Unlock()
		h.created = append(h.created, o)
	}
	return o, nil
}

// Abandon leaves what has been created so far on the hub when the test ends.
func (h *Hub) Abandon() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.created = nil
}

func (h *Hub) removeCreated() {
	Check(h.t, Parallel(len(h.created), func(i int) error { return h.created[i].remove() }))
}

// List returns the objects of a kind in a namespace, or with "" in all.
func (h *Hub) List(kind Kind, namespace string) []unstructured.Unstructured {
	h.t.Helper()
	list, err := h.Client.Resource(kind.Resource()).Namespace(namespace).List(context.Background(), metav1.ListOptions{})
	Check(h.t, err)
	return list.Items
}

// Install adds a CRD until the test ends, and returns a handle on it.
func (h *Hub) Install(crd *apiextensionsv1.CustomResourceDefinition) Object {
	h.t.Helper()
	_, err := envtest.InstallCRDs(h.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}, MaxTime: Patience})
	Check(h.t, err)
	installed := h.Object(CRD, crd.Name)
	h.t.Cleanup(func() {
		h.removeCreated()
		Check(h.t, ignoreNotFound(installed.Client().Delete(context.Background(), crd.Name, metav1.DeleteOptions{})))
		installed.WaitGone()
	})
	return installed
}
