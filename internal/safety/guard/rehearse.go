package guard

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
)

// Rehearse returns the object as a Patch would leave it, or the hub's refusal.
// The hub validates the patch and stores nothing, so no brake applies.
func Rehearse(ctx context.Context, object *hub.Object, fields map[string]any) (*hub.Object, error) {
	body, err := json.Marshal(fields)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch: %w", err)
	}
	result, err := object.Type.Writer(object.Namespace, false).Patch(ctx, object.Name, types.MergePatchType, body,
		metav1.PatchOptions{FieldManager: hub.FieldManager, DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return nil, err
	}
	return object.Type.Wrap(result)
}
