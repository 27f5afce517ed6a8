package discover

import (
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// CRD is a CustomResourceDefinition as people apply it, with no status.
type CRD struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta                          `json:"metadata"`
	Spec            apiextensions.CustomResourceDefinitionSpec `json:"spec"`
}

const description = "A rule of Sexton's: which owners to watch, and what to do when one is deleted or enters maintenance."

func specSchema(catalog rule.Catalog) *yamlfile.Schema {
	spec := catalog.Schema()
	delete(spec.Properties, "name")
	return spec
}

// ManifestSchema describes a CleanupRule's manifest, for editors.
func ManifestSchema(catalog rule.Catalog) *yamlfile.Schema {
	exactly := func(word string) *yamlfile.Schema {
		return &yamlfile.Schema{Types: []string{"string"}, Pattern: "^" + word + "$"}
	}
	return &yamlfile.Schema{
		Description: description, Types: []string{"object"}, Others: new(false),
		Properties: map[string]*yamlfile.Schema{
			"apiVersion": exactly(APIVersion), "kind": exactly(Kind), "spec": specSchema(catalog),
			"metadata": {Types: []string{"object"}}, "status": {Types: []string{"object"}},
		},
	}
}

// Definition returns the CRD, from the Go types of a rule with the actions of this build.
func Definition(catalog rule.Catalog) CRD {
	spec := structural(specSchema(catalog), true)
	spec.Nullable = false
	column := func(name, kind, path string, priority int32) apiextensions.CustomResourceColumnDefinition {
		return apiextensions.CustomResourceColumnDefinition{Name: name, Type: kind, JSONPath: path, Priority: priority}
	}
	const ready = `.status.conditions[?(@.type=="Ready")]`
	version := apiextensions.CustomResourceDefinitionVersion{
		Name: CleanupRules.Version, Served: true, Storage: true,
		Subresources: &apiextensions.CustomResourceSubresources{Status: &apiextensions.CustomResourceSubresourceStatus{}},
		AdditionalPrinterColumns: []apiextensions.CustomResourceColumnDefinition{
			column("Ready", "string", ready+".status", 0),
			column("Reason", "string", ready+".reason", 0),
			column("Open", "integer", ".status.tasks.open", 0),
			column("Held", "integer", ".status.tasks.held", 0),
			column("Dead", "integer", ".status.tasks.dead", 0),
			column("Done", "integer", ".status.tasks.done", 0),
			column("Age", "date", ".metadata.creationTimestamp", 0),
			column("Message", "string", ready+".message", 0),
			column("Hubs", "string", ".status.hubs", 1),
			column("In force", "integer", ".status.inForce.generation", 1),
		},
		Schema: &apiextensions.CustomResourceValidation{OpenAPIV3Schema: &apiextensions.JSONSchemaProps{
			Description: description, Type: "object", Required: []string{"spec"},
			Properties: map[string]apiextensions.JSONSchemaProps{
				"apiVersion": {Type: "string"}, "kind": {Type: "string"}, "metadata": {Type: "object"}, "spec": spec,
				"status": structural(yamlfile.SchemaOf[Status]("How the rule stands. Sexton's watcher writes it."), false),
			},
		}},
	}
	return CRD{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensions.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		Metadata: metav1.ObjectMeta{Name: CleanupRules.String(), Labels: map[string]string{policy.ProtectLabel: "true"}},
		Spec: apiextensions.CustomResourceDefinitionSpec{
			Group: CleanupRules.Group, Scope: apiextensions.ClusterScoped,
			Names: apiextensions.CustomResourceDefinitionNames{
				Kind: Kind, ListKind: Kind + "List", Plural: CleanupRules.Plural, Singular: "cleanuprule",
			},
			Versions: []apiextensions.CustomResourceDefinitionVersion{version},
		},
	}
}

// structural returns a schema as Kubernetes takes it. With whole, the server drops nothing of what was
// written: a selector that is misspelt or blank must reach Sexton to be refused, or the rule would match everything.
func structural(s *yamlfile.Schema, whole bool) apiextensions.JSONSchemaProps {
	props := apiextensions.JSONSchemaProps{Description: s.Description, Type: s.Types[0], Pattern: s.Pattern, Nullable: whole}
	switch {
	case s.Properties != nil:
		props.Properties = map[string]apiextensions.JSONSchemaProps{}
		for key, property := range s.Properties {
			props.Properties[key] = structural(property, whole)
		}
		if whole {
			props.XPreserveUnknownFields = new(true)
		}
		if s.Takes("string") {
			props.Type = ""
		}
	case s.Values != nil:
		values := structural(s.Values[yamlfile.AnyKey], whole)
		props.AdditionalProperties = &apiextensions.JSONSchemaPropsOrBool{Allows: true, Schema: &values}
	case s.Items != nil:
		props.Items = &apiextensions.JSONSchemaPropsOrArray{Schema: new(structural(s.Items, whole))}
	case s.Takes("string") && s.Takes("integer"):
		props.Type, props.XIntOrString = "", true
	}
	return props
}
