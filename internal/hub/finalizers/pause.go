package finalizers

import (
	"cmp"

	"github.com/sexton-hq/sexton/internal/hub"
)

// pauses are the annotations that keep a controller from removing its finalizer, if they
// have the value, or with "" any value.
var pauses = map[string]string{
	hub.PausedAnnotation:                "",
	"crossplane.io/paused":              "true",
	"argocd.argoproj.io/skip-reconcile": "true",
}

// IsPause reports whether an annotation stops a deletion, and whether its key is known at all.
func IsPause(key, value string) (stops, known bool) {
	wanted, known := pauses[key]
	return known && cmp.Or(wanted, value) == value, known
}

// IsPaused reports whether an object's controller was told not to finish its deletion.
func IsPaused(object *hub.Object) bool {
	for key, value := range object.Annotations {
		if stops, _ := IsPause(key, value); stops {
			return true
		}
	}
	return object.Paused()
}

// PauseReads returns what IsPaused reads.
func PauseReads() hub.Basis {
	basis := hub.Basis{hub.Field("spec", "paused")}
	for key := range pauses {
		basis = append(basis, hub.Annotation(key))
	}
	return basis
}
