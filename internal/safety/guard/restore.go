package guard

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
)

// Restore creates an object for "sexton undo", and returns its UID. A person does that with
// their own rights, and it can overwrite nothing, so no brake applies.
func Restore(ctx context.Context, kind *hub.Type, manifest *unstructured.Unstructured, dryRun bool) (types.UID, error) {
	options := metav1.CreateOptions{FieldManager: hub.UndoManager}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	created, err := kind.Writer(manifest.GetNamespace(), false).Create(ctx, manifest, options)
	if err != nil {
		return "", err
	}
	return created.GetUID(), nil
}
