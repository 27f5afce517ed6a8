package undo

import (
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/rule/expiry"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// schedulingGate keeps a restored Pod that would run once from running again.
const schedulingGate = "sexton.dev/restored"

// setByServer are the fields of metadata that a new object must not bring along.
var setByServer = []string{
	"uid", "resourceVersion", "generation", "selfLink", "managedFields", "ownerReferences",
	"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
}

// clean turns the copy into a manifest that can be created, and that neither goes nor runs
// again by itself. removed holds the finalizers that Sexton took off the object.
func (i *Item) clean(ownStatus bool, removed []string, now time.Time) {
	i.dropFinalizers(removed)
	i.dropExpiry(now)
	i.dropTriggers()
	// With this mark, the owner's next deletion would be taken for a move.
	i.drop("metadata", "annotations", policy.MoveMarker)
	switch i.Resource {
	case namespaces:
		i.drop("spec")
	case "jobs.batch":
		i.cleanJob()
	case "pods":
		i.cleanPod()
	case claims:
		i.cleanClaim()
	case volumes:
		i.drop("spec", "claimRef", "resourceVersion")
	case "secrets":
		i.cleanSecret()
	}
	if !ownStatus {
		i.drop("status")
	}
	for _, field := range setByServer {
		i.drop("metadata", field)
	}
}

func (i *Item) drop(path ...string) { unstructured.RemoveNestedField(i.Manifest.Object, path...) }

func (i *Item) text(path ...string) string {
	value, _, _ := unstructured.NestedString(i.Manifest.Object, path...)
	return value
}

func (i *Item) flag(path ...string) bool {
	value, _, _ := unstructured.NestedBool(i.Manifest.Object, path...)
	return value
}

// set fails only where the path runs into something that is no map, which the API server's
// own types rule out.
func (i *Item) set(value any, path ...string) {
	_ = unstructured.SetNestedField(i.Manifest.Object, value, path...)
}

// dropFinalizers drops those of the deletion itself, and those that Sexton holds or had to
// force. A rule or a controller that still wants one adds it again.
func (i *Item) dropFinalizers(removed []string) {
	before := i.Manifest.GetFinalizers()
	kept := slices.DeleteFunc(slices.Clone(before), func(name string) bool {
		return slices.Contains(removed, name) || policy.IsOwn(name, false) ||
			name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
	})
	i.Manifest.SetFinalizers(kept)
	if len(kept) == 0 {
		i.drop("metadata", "finalizers")
	}
	if len(kept) < len(before) && i.flag("spec", "suspend") && i.Resource != "jobs.batch" {
		i.note("is suspended, as it was when its finalizer was forced; set spec.suspend to false to resume it")
	}
}

func (i *Item) dropExpiry(now time.Time) {
	created := i.Manifest.GetCreationTimestamp().Time
	for _, field := range []string{"labels", "annotations"} {
		for _, mark := range slices.Concat(expiry.Own, expiry.Janitor) {
			value := i.text("metadata", field, mark.Key)
			if at, _ := mark.Read(value, created); !at.IsZero() && !at.After(now) {
				i.drop("metadata", field, mark.Key)
				i.note("has lost %s=%s, which has passed", mark.Key, value)
			}
		}
	}
}

// dropTriggers drops a maintenance state for which a rule would start on the new object.
func (i *Item) dropTriggers() {
	for _, trigger := range i.Task.Triggers {
		path := pathOf(trigger)
		if trigger.Hub != i.Hub || trigger.Resource != i.Resource || path == nil {
			continue
		}
		state := i.text(path...)
		if i.flag(path...) {
			state = "true"
		}
		if (policy.Trigger{Maintenance: trigger.States}).Fires(false, state) {
			i.drop(path...)
			i.note("has lost its maintenance state %q, which would start rule %s again", state, trigger.Rule)
		}
	}
}

// pathOf returns nil for a condition, which goes with the status.
func pathOf(trigger apiv1.Trigger) []string {
	switch kind, name, _ := strings.Cut(trigger.Source, ":"); kind {
	case "field":
		return strings.Split(name, ".")
	case "label", "annotation":
		return []string{"metadata", kind + "s", name}
	}
	return nil
}

func (i *Item) cleanJob() {
	if !i.flag("spec", "manualSelector") {
		i.drop("spec", "selector")
		for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
			i.drop("metadata", "labels", label)
			i.drop("spec", "template", "metadata", "labels", label)
		}
	}
	if !i.flag("spec", "suspend") {
		i.set(true, "spec", "suspend")
		i.note("is suspended, so that it does not run again; set spec.suspend to false to run it")
	}
}

func (i *Item) cleanPod() {
	if controller := metav1.GetControllerOf(i.Manifest); controller != nil {
		i.Result = LeftOut
		i.note("is left out, as %s %s makes its own Pods", controller.Kind, controller.Name)
		return
	}
	// The scheduler and the admission set these, and a new Pod cannot have ephemeral containers.
	for _, field := range []string{"nodeName", "priority", "ephemeralContainers"} {
		i.drop("spec", field)
	}
	phase := i.text("status", "phase")
	if i.text("spec", "restartPolicy") == "Always" && phase != "Succeeded" && phase != "Failed" {
		return
	}
	gates, _, _ := unstructured.NestedSlice(i.Manifest.Object, "spec", "schedulingGates")
	gated := slices.ContainsFunc(gates, func(gate any) bool {
		fields, _ := gate.(map[string]any)
		return fields["name"] == schedulingGate
	})
	if !gated {
		i.set(append(gates, map[string]any{"name": schedulingGate}), "spec", "schedulingGates")
	}
	i.note("has the scheduling gate %s, so that it does not run again; remove that to run it", schedulingGate)
}

// cleanClaim drops the record of the binding, with which a new claim would count as lost.
func (i *Item) cleanClaim() {
	annotations := i.Manifest.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return strings.HasPrefix(key, "pv.kubernetes.io/") || key == "volume.kubernetes.io/selected-node"
	})
	i.Manifest.SetAnnotations(annotations)
}

// cleanSecret drops a token that names the old account's UID. Kubernetes deletes a Secret
// that has one, and gives one without it a new token.
func (i *Item) cleanSecret() {
	if i.text("type") == "kubernetes.io/service-account-token" {
		i.drop("metadata", "annotations", "kubernetes.io/service-account.uid")
		i.drop("data", "token")
		i.note("gets a new token")
	}
}

// serviceAccount names the account without which Kubernetes would refuse or delete the object.
func (i *Item) serviceAccount() string {
	switch i.Resource {
	case "pods":
		return i.text("spec", "serviceAccountName")
	case "secrets":
		return i.text("metadata", "annotations", "kubernetes.io/service-account.name")
	}
	return ""
}
