package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
)

// operation is one step of a JSON Patch. Kubernetes lets a test for null pass where there is no value.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func op(verb string, value any, path ...string) operation {
	step := operation{Op: verb, Value: value}
	for _, key := range path {
		step.Path += "/" + pointerEscapes.Replace(key)
	}
	return step
}

// patch merges fields into an object, if its basis and the values that they replace are as they
// were read. It updates object, so the next one needs no read.
func patch(
	ctx context.Context, object *hub.Object, metadataOnly bool, fields map[string]any, subresource ...string,
) error {
	kind, body, err := encodePatch(object, fields)
	if err != nil {
		return fmt.Errorf("encoding a patch: %w", err)
	}
	updated, err := send(ctx, object, metadataOnly, kind, body, subresource...)
	if err == nil {
		object.Become(updated)
	}
	return err
}

func encodePatch(object *hub.Object, fields map[string]any) (_ types.PatchType, body []byte, _ error) {
	meta, _ := fields["metadata"].(map[string]any)
	replacesUnread := object.Content == nil && (meta == nil || len(fields) > 1)
	if !object.HasBasis() || replacesUnread {
		guarded := map[string]any{"uid": object.UID, "resourceVersion": object.ResourceVersion}
		maps.Copy(guarded, meta)
		fields = maps.Clone(fields)
		fields["metadata"] = guarded
		body, err := json.Marshal(fields)
		return types.MergePatchType, body, err
	}
	document, err := object.Document()
	if err != nil {
		return "", nil, err
	}
	tests, writes := merging(document, fields)
	for _, pin := range object.Basis().Pins(document) {
		tests = append(tests, op("test", pin.Value, pin.Path...))
	}
	body, err = json.Marshal(slices.Concat(tests, writes))
	return types.JSONPatchType, body, err
}

// merging returns the writes that do what a merge patch would, and tests of all that they replace.
func merging(current, fields map[string]any, at ...string) (tests, writes []operation) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		path, value := append(slices.Clip(at), key), fields[key]
		old, exists := current[key]
		oldFields, wasMap := old.(map[string]any)
		newFields, isMap := value.(map[string]any)
		switch {
		case isMap && wasMap:
			moreTests, moreWrites := merging(oldFields, newFields, path...)
			tests, writes = append(tests, moreTests...), append(writes, moreWrites...)
			continue
		case isMap:
			_, moreWrites := merging(nil, newFields, path...)
			writes = append(append(writes, op("add", map[string]any{}, path...)), moreWrites...)
		case value != nil:
			writes = append(writes, op("add", value, path...))
		case exists:
			writes = append(writes, op("remove", nil, path...))
		}
		tests = append(tests, op("test", old, path...))
	}
	return tests, writes
}

// send returns the object as a patch has left it.
func send(
	ctx context.Context, object *hub.Object, metadataOnly bool, kind types.PatchType, body []byte, subresource ...string,
) (*hub.Object, error) {
	written, err := object.Type.Writer(object.Namespace, metadataOnly).Patch(ctx, object.Name, kind, body,
		metav1.PatchOptions{FieldManager: hub.FieldManager}, subresource...)
	if kind == types.JSONPatchType && failedTest(err) {
		return nil, ErrStale
	}
	if err != nil {
		return nil, classify(object, err)
	}
	updated, err := object.Type.Wrap(written)
	if err == nil && metadataOnly {
		updated.Content = nil
	}
	return updated, err
}

// failedTest tells a patch that does not apply from one whose result is refused. Both are invalid, but
// only the first has details that are empty: validation lists causes, and a webhook may give no details.
func failedTest(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || refusal.ErrStatus.Reason != metav1.StatusReasonInvalid {
		return false
	}
	details := refusal.ErrStatus.Details
	return details != nil && details.Name == "" && len(details.Causes) == 0
}
