package lab

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// Kind is a type of object.
type Kind struct {
	Group, Version, Plural, Kind string
	Namespaced                   bool
	ShortNames                   []string
	// Base is YAML that every new object starts from, to be valid under the real schema.
	Base string
}

// Kinds that every cluster has.
var (
	Namespace = Kind{Version: "v1", Plural: "namespaces", Kind: "Namespace"}
	ConfigMap = Kind{Version: "v1", Plural: "configmaps", Kind: "ConfigMap", Namespaced: true}
	Secret    = Kind{Version: "v1", Plural: "secrets", Kind: "Secret", Namespaced: true}
	Event     = Kind{Version: "v1", Plural: "events", Kind: "Event", Namespaced: true}
	Node      = Kind{Version: "v1", Plural: "nodes", Kind: "Node"}
	CRD       = Kind{Group: "apiextensions.k8s.io", Version: "v1", Plural: "customresourcedefinitions", Kind: "CustomResourceDefinition"}

	Claim = Kind{
		Version: "v1", Plural: "persistentvolumeclaims", Kind: "PersistentVolumeClaim", Namespaced: true,
		Base: "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
	}

	Role               = Kind{Group: "rbac.authorization.k8s.io", Version: "v1", Plural: "roles", Kind: "Role", Namespaced: true}
	RoleBinding        = Kind{Group: "rbac.authorization.k8s.io", Version: "v1", Plural: "rolebindings", Kind: "RoleBinding", Namespaced: true}
	ClusterRole        = Kind{Group: "rbac.authorization.k8s.io", Version: "v1", Plural: "clusterroles", Kind: "ClusterRole"}
	ClusterRoleBinding = Kind{Group: "rbac.authorization.k8s.io", Version: "v1", Plural: "clusterrolebindings", Kind: "ClusterRoleBinding"}
)

// Open Cluster Management's kinds.
var (
	ManagedCluster = Kind{
		Group: "cluster.open-cluster-management.io", Version: "v1", Plural: "managedclusters", Kind: "ManagedCluster",
		ShortNames: []string{"mcl"}, Base: "spec: {hubAcceptsClient: true}",
	}
	AddOn = Kind{
		Group: "addon.open-cluster-management.io", Version: "v1alpha1", Plural: "managedclusteraddons", Kind: "ManagedClusterAddOn",
		Namespaced: true, Base: "spec: {}",
	}
	Work = Kind{
		Group: "work.open-cluster-management.io", Version: "v1", Plural: "manifestworks", Kind: "ManifestWork",
		Namespaced: true, Base: "spec: {}",
	}
	OCM = []Kind{ManagedCluster, AddOn, Work}
)

// Kinds for users' own rules: an owner without a namespace, and one with.
var (
	Tenant = Kind{Group: "example.com", Version: "v1", Plural: "tenants", Kind: "Tenant"}
	App    = Kind{Group: "example.com", Version: "v1", Plural: "apps", Kind: "App", Namespaced: true}
)

// Resource returns the kind's group, version and plural.
func (k Kind) Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: k.Version, Resource: k.Plural}
}

// String returns "plural.group".
func (k Kind) String() string { return k.Resource().GroupResource().String() }

// CRD returns the kind's real definition if the folder in SEXTON_TEST_CRDS has
// it, and otherwise a stand-in that accepts any content.
func (k Kind) CRD() (*apiextensionsv1.CustomResourceDefinition, error) {
	if k.String() == CleanupRule.String() {
		return CleanupRuleCRD()
	}
	if dir := os.Getenv("SEXTON_TEST_CRDS"); dir != "" {
		files, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
		if len(files) == 0 {
			return nil, fmt.Errorf("SEXTON_TEST_CRDS: there are no .yaml files in %s", dir)
		}
		for _, file := range files {
			content, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			if bytes.Contains(content, []byte("\n  name: "+k.String()+"\n")) {
				crd := &apiextensionsv1.CustomResourceDefinition{}
				return crd, yaml.Unmarshal(content, crd)
			}
		}
	}
	return k.StandIn(), nil
}

// StandIn returns a definition that accepts any content.
func (k Kind) StandIn() *apiextensionsv1.CustomResourceDefinition {
	scope := apiextensionsv1.ClusterScoped
	if k.Namespaced {
		scope = apiextensionsv1.NamespaceScoped
	}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: k.String()},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: k.Group, Scope: scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{
				Plural: k.Plural, Singular: strings.ToLower(k.Kind), Kind: k.Kind, ShortNames: k.ShortNames,
			},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: k.Version, Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}
