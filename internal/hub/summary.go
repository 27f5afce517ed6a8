package hub

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/events"
)

// Bounds on the annotations in a summary.
const (
	maxAnnotation  = 1 << 10
	maxAnnotations = 16 << 10
)

// copiesOfTheObject are parts of the keys under which tools keep a whole object,
// secrets included.
var copiesOfTheObject = []string{"last-applied", "kapp.k14s.io/original", "cattle.io/applied"}

// CopiesObject reports whether an annotation with this key may hold a whole object.
func CopiesObject(key string) bool {
	return slices.ContainsFunc(copiesOfTheObject, func(part string) bool { return strings.Contains(key, part) })
}

// Summary returns the object's identity and metadata, fit to be stored.
func (o *Object) Summary() events.Object {
	summary := events.Object{Ref: o.Ref(), Labels: o.Labels, CreatedAt: o.CreationTimestamp.UTC()}
	if o.Terminating() {
		summary.DeletingAt = o.DeletionTimestamp.UTC()
		summary.Orphaning = o.HasFinalizer(metav1.FinalizerOrphanDependents)
		summary.Foreground = o.HasFinalizer(metav1.FinalizerDeleteDependents)
	}
	summary.Paused = o.Paused()
	size := 0
	for _, key := range slices.Sorted(maps.Keys(o.Annotations)) {
		value := o.Annotations[key]
		// An empty value is a marker, and may be what forbids a cleanup: it always stays.
		tooLarge := len(value) > maxAnnotation || size+len(key)+len(value) > maxAnnotations
		if CopiesObject(key) {
			continue
		}
		if value != "" && tooLarge {
			summary.LongAnnotations = true
			continue
		}
		if summary.Annotations == nil {
			summary.Annotations = map[string]string{}
		}
		summary.Annotations[key] = value
		size += len(key) + len(value)
	}
	return summary
}

// PausedAnnotation pauses an object of Cluster API by its presence, whatever the value.
const PausedAnnotation = "cluster.x-k8s.io/paused"

// PausesBySpec reports whether only a whole object of this type shows that it is paused.
func (r Resource) PausesBySpec() bool { return r.String() == "clusters.cluster.x-k8s.io" }

// Paused reports whether Cluster API leaves the object alone.
func (o *Object) Paused() bool {
	_, annotated := o.Annotations[PausedAnnotation]
	inSpec, _, _ := unstructured.NestedBool(o.Content, "spec", "paused")
	return annotated || inSpec && o.Type.Resource.PausesBySpec()
}
