// Package discover finds rules and hubs on a cluster: CleanupRule objects, and labelled Secrets. With
// the configuration file, they make the spec that the manager puts in force.
package discover

import (
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
)

// The names of a CleanupRule.
const (
	Kind       = "CleanupRule"
	APIVersion = "sexton.dev/v1alpha1"
	// Finalizer keeps a CleanupRule for as long as anything depends on it.
	Finalizer = "sexton.dev/cleanup-rule"
)

// CleanupRules is their resource.
var CleanupRules = hub.Resource{Group: "sexton.dev", Version: "v1alpha1", Plural: "cleanuprules"}

// Rule is a CleanupRule, from a cluster or from a manifest.
type Rule struct {
	Name, UID  string
	Generation int64
	CreatedAt  time.Time
	DeletedAt  time.Time
	// Accepted says that the object cannot go unnoticed, as it has Sexton's finalizer or has had it.
	Accepted bool
	Status   Status

	// Spec is JSON, unless Written is set: the place in a manifest.
	Spec    string
	Written *yamlfile.Place
	// Object is nil for a manifest.
	Object *hub.Object
}

// ruleOf reads a CleanupRule that was read whole.
func ruleOf(object *hub.Object) Rule {
	r := Rule{
		Name: object.Name, UID: string(object.UID), Generation: object.Generation,
		CreatedAt: object.CreationTimestamp.UTC(), Object: object,
	}
	if object.Terminating() {
		r.DeletedAt = object.DeletionTimestamp.UTC()
	}
	spec, _ := json.Marshal(object.Content["spec"]) // It has come from JSON.
	r.Spec = string(spec)
	if status, _ := object.Content["status"].(map[string]any); status != nil {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(status, &r.Status) // The next write replaces it.
	}
	r.Accepted = object.HasFinalizer(Finalizer) || r.Status.InForce != nil
	return r
}

// place returns where a version of the spec is written.
func (r Rule) place(version manager.RuleVersion) (yamlfile.Place, error) {
	if r.Written != nil && version.Spec == r.Spec {
		return *r.Written, nil
	}
	if len(version.Spec) > maxSpec {
		return yamlfile.Place{}, fmt.Errorf("%s %s: the spec is larger than %d KiB", Kind, r.Name, maxSpec>>10)
	}
	top, err := yamlfile.Parse(Kind+" "+r.Name, []byte(`{"spec": `+version.Spec+"}"))
	if err != nil {
		return top, err
	}
	return top.Unlined().Key("spec"), nil
}

// inputs stands for all of the object that Resolve reads.
func (r Rule) inputs() string {
	return fmt.Sprint(r.UID, r.Generation, r.DeletedAt, r.Accepted, r.Status.ObservedGeneration, r.Status.InForce)
}
