package guard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

const maxMessage = 1024

// SetCondition reports a status condition on a whole object, along with any
// other fields of its status. Other writers' conditions stay as they are, and
// nothing is written if all is already so.
func (g *Guard) SetCondition(
	ctx context.Context, object *hub.Object, condition metav1.Condition, fields map[string]any,
) error {
	condition.Message = text.Clip(text.Printable(condition.Message), maxMessage)
	var subresource []string
	if object.Type.HasStatus {
		subresource = []string{"status"}
	}
	return g.Report(ctx, func(ctx context.Context) error {
		// A copy is read again after a conflict. The caller's object must only ever
		// advance by our own write, or it would hide another writer's change.
		for current, try := object, 0; current != nil; try++ {
			status := statusWith(current, condition, fields)
			if status == nil {
				return nil
			}
			err := patch(ctx, current, false, map[string]any{"status": status}, subresource...)
			if err == nil || errors.Is(err, ErrUnchanged) {
				return nil
			}
			if errors.Is(err, ErrStale) && try < 10 {
				current, err = current.Reread(ctx)
			}
			if err != nil {
				return fmt.Errorf("setting the %s condition of %s: %w", condition.Type, object.Ref(), err)
			}
		}
		return nil
	})
}

// statusWith returns the status fields to write, or nil if none would change.
func statusWith(object *hub.Object, condition metav1.Condition, fields map[string]any) map[string]any {
	status, _ := object.Content["status"].(map[string]any)
	before := object.Condition(condition.Type)
	unchanged := before == condition
	for key, value := range fields {
		unchanged = unchanged && status[key] == value
	}
	if unchanged {
		return nil
	}
	ours := map[string]any{
		"type": condition.Type, "status": string(condition.Status), "reason": condition.Reason,
		"message": condition.Message, "lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
	}
	listed, _ := status["conditions"].([]any)
	conditions := slices.DeleteFunc(slices.Clone(listed), func(existing any) bool {
		old, _ := existing.(map[string]any)
		if old["type"] == condition.Type && before.Status == condition.Status && old["lastTransitionTime"] != nil {
			ours["lastTransitionTime"] = old["lastTransitionTime"]
		}
		return old["type"] == condition.Type
	})
	written := map[string]any{"conditions": append(conditions, ours)}
	maps.Copy(written, fields)
	return written
}

// Annotate reports a value in an annotation. It returns ErrStale if the object
// changed after it was read, and ErrUnchanged if it is gone.
func (g *Guard) Annotate(ctx context.Context, object *hub.Object, key, value string) error {
	return g.Report(ctx, func(ctx context.Context) error {
		fields := map[string]any{"metadata": map[string]any{"annotations": map[string]any{key: value}}}
		return patch(ctx, object, object.Content == nil, fields)
	})
}

// SetStatus reports fields of an object's status. It returns what Annotate does.
func (g *Guard) SetStatus(ctx context.Context, object *hub.Object, fields map[string]any) error {
	return g.Report(ctx, func(ctx context.Context) error {
		return patch(ctx, object, false, map[string]any{"status": fields}, "status")
	})
}

// ApplyConfigMap reports a value in a ConfigMap of Sexton's own. It uses an apply,
// since the right to create can then be limited to that one name.
func (g *Guard) ApplyConfigMap(ctx context.Context, h *hub.Hub, name, key, value string) error {
	return g.Report(ctx, func(ctx context.Context) error {
		kind, err := h.Resolve(ctx, hub.ConfigMaps)
		if err == nil {
			_, err = kind.Writer(h.Namespace, false).Apply(ctx, name, &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{key: value},
				"metadata": map[string]any{"name": name, "labels": map[string]any{policy.ProtectLabel: "true"}},
			}}, metav1.ApplyOptions{FieldManager: hub.FieldManager, Force: true})
		}
		if err != nil {
			return fmt.Errorf("writing the ConfigMap %s/%s: %w", h.Namespace, name, err)
		}
		return nil
	})
}
