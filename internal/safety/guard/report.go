package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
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
	return g.Report(ctx, func(ctx context.Context) error {
		for current, try := object, 0; current != nil; try++ {
			updated, err := writeCondition(ctx, current, condition, fields)
			// The caller's object must not advance past another writer's change to what it was read for.
			if updated != nil && object.Basis().Changed(object, updated) == "" {
				object.Become(updated)
			}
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

// writeCondition returns the object as it has left it, or ErrUnchanged if nothing would change.
func writeCondition(
	ctx context.Context, object *hub.Object, condition metav1.Condition, fields map[string]any,
) (*hub.Object, error) {
	status, _ := object.Content["status"].(map[string]any)
	unchanged := object.Condition(condition.Type) == condition
	for key, value := range fields {
		unchanged = unchanged && status[key] == value
	}
	if unchanged {
		return nil, ErrUnchanged
	}
	listed, _ := status["conditions"].([]any)
	tests, writes := merging(object.Content, map[string]any{"status": fields})
	tests = append(tests, op("test", object.UID, "metadata", "uid"))
	body, err := json.Marshal(slices.Concat(tests, writes, placing(listed, condition)))
	if err != nil {
		return nil, fmt.Errorf("encoding a patch: %w", err)
	}
	if object.Type.HasStatus {
		return send(ctx, object, false, types.JSONPatchType, body, "status")
	}
	return send(ctx, object, false, types.JSONPatchType, body)
}

// placing returns the steps that put a condition among those that were read. They hold while the others
// are updated, and fail if it is no longer where it was, or may have been added meanwhile.
func placing(listed []any, condition metav1.Condition) (steps []operation) {
	ours := map[string]any{
		"type": condition.Type, "status": string(condition.Status), "reason": condition.Reason,
		"message": condition.Message, "lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
	}
	at := func(path ...string) []string { return append([]string{"status", "conditions"}, path...) }
	if len(listed) == 0 {
		return []operation{op("test", listed, at()...), op("add", []any{ours}, at()...)}
	}
	for i, existing := range listed {
		old, _ := existing.(map[string]any)
		isThere := op("test", old["type"], at(strconv.Itoa(i), "type")...)
		if old["type"] == condition.Type {
			if old["status"] == ours["status"] && old["lastTransitionTime"] != nil {
				ours["lastTransitionTime"] = old["lastTransitionTime"]
			}
			return []operation{isThere, op("replace", ours, at(strconv.Itoa(i))...)}
		}
		steps = append(steps, isThere)
	}
	// Ours lands at that position only if the list has not grown.
	return append(steps, op("add", ours, at("-")...), op("test", ours, at(strconv.Itoa(len(listed)))...))
}

// Annotate reports a value in an annotation. It returns ErrStale if the object's basis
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

// ReplaceStatus reports the whole status of an object that is Sexton's own, if it is as it was read. It
// returns what Annotate does.
func (g *Guard) ReplaceStatus(ctx context.Context, object *hub.Object, status json.RawMessage) error {
	return g.Report(ctx, func(ctx context.Context) error {
		body, err := json.Marshal([]operation{
			op("test", object.ResourceVersion, "metadata", "resourceVersion"), op("add", status, "status"),
		})
		if err == nil {
			_, err = send(ctx, object, false, types.JSONPatchType, body, "status")
		}
		return err
	})
}
