package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// The actions in receipts for changes to a hub.
const (
	ActionDelete          = "delete"
	ActionAddFinalizer    = "add-finalizer"
	ActionRemoveFinalizer = "remove-finalizer"
)

func receipt(action string, object *hub.Object, detail string) events.Receipt {
	return events.Receipt{Action: action, Target: object.Ref(), Where: object.Type.Hub.Name, Detail: detail}
}

// Delete deletes those of the objects that are not terminating already, each
// only if it is exactly as it was read. It returns what Apply does, which is no count of
// deletions. A finalizer may still hold an object: only a fresh list shows it gone.
func (g *Guard) Delete(ctx context.Context, objects ...*hub.Object) (progress int, err error) {
	var changes []Change
	for _, object := range objects {
		if !object.Terminating() {
			changes = append(changes, deletion(object))
		} else if g.DryRun {
			g.assumeGone(object)
			progress++
		}
	}
	made, err := g.Apply(ctx, changes...)
	return progress + made, err
}

func deletion(object *hub.Object) Change {
	return Change{
		Receipt: receipt(ActionDelete, object, ""), Destructive: !object.GoingWithNamespace,
		object: object, removes: true,
		going: Going{Object: object},
		Do: func(ctx context.Context) error {
			// The resourceVersion also catches a protect label added since the list.
			options := metav1.DeleteOptions{
				Preconditions:     &metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion},
				PropagationPolicy: new(policy.Propagation(&object.ObjectMeta)),
			}
			return classify(object, object.Type.Writer(object.Namespace, true).Delete(ctx, object.Name, options))
		},
	}
}

// AddFinalizer is the change that puts a rule's own finalizer on a live object.
func AddFinalizer(object *hub.Object, finalizer string) Change {
	return Change{
		Receipt: receipt(ActionAddFinalizer, object, finalizer),
		Do: func(ctx context.Context) error {
			return setFinalizers(ctx, object, append(slices.Clone(object.Finalizers), finalizer))
		},
	}
}

// RemoveFinalizer is the change that takes a rule's own finalizer off.
func RemoveFinalizer(object *hub.Object, finalizer string) Change {
	var going Going
	if object.Terminating() {
		going = Going{Object: object, Finalizer: finalizer}
	}
	return Change{
		Receipt: receipt(ActionRemoveFinalizer, object, finalizer), going: going,
		Do: func(ctx context.Context) error {
			if !object.HasFinalizer(finalizer) {
				return ErrUnchanged
			}
			return setFinalizers(ctx, object, slices.DeleteFunc(slices.Clone(object.Finalizers),
				func(name string) bool { return name == finalizer }))
		},
	}
}

// ForceFinalizer is the change that removes another controller's finalizer from
// a terminating object, and records a Warning Event on it.
func ForceFinalizer(object *hub.Object, finalizer string) Change {
	warning := "Sexton removed the finalizer " + finalizer + ". The work behind it was skipped."
	return ForceFinalizerSaying(object, finalizer, warning)
}

// ForceFinalizerSaying is ForceFinalizer with the caller's own message for the Event.
func ForceFinalizerSaying(object *hub.Object, finalizer, warning string) Change {
	change := RemoveFinalizer(object, finalizer)
	change.Forced, change.Destructive, change.object, change.removes = true, true, object, true
	return change.WithWarning(object, "FinalizerForced", warning)
}

// Patch is the change that merges fields into an object, if it is exactly as it
// was read. Set Destructive on the result when the patch loses something.
func Patch(object *hub.Object, action, detail string, fields map[string]any) Change {
	return Change{
		Receipt: receipt(action, object, detail), object: object,
		Do: func(ctx context.Context) error { return patch(ctx, object, false, fields) },
	}
}

func setFinalizers(ctx context.Context, object *hub.Object, finalizers []string) error {
	fields := map[string]any{"metadata": map[string]any{"finalizers": finalizers}}
	return patch(ctx, object, object.Content == nil, fields)
}

// patch sends a merge patch under a UID and resourceVersion guard, since such a
// patch replaces whole lists. It updates object, so the next one needs no read.
func patch(
	ctx context.Context, object *hub.Object, metadataOnly bool, fields map[string]any, subresource ...string,
) error {
	meta := map[string]any{"uid": object.UID, "resourceVersion": object.ResourceVersion}
	if more, ok := fields["metadata"].(map[string]any); ok {
		maps.Copy(meta, more)
	}
	fields = maps.Clone(fields)
	fields["metadata"] = meta
	body, err := json.Marshal(fields)
	if err != nil {
		return fmt.Errorf("encoding a patch: %w", err)
	}
	writer := object.Type.Writer(object.Namespace, metadataOnly)
	written, err := writer.Patch(ctx, object.Name, types.MergePatchType, body,
		metav1.PatchOptions{FieldManager: hub.FieldManager}, subresource...)
	if err != nil {
		return classify(object, err)
	}
	updated, err := object.Type.Wrap(written)
	if err != nil {
		return err
	}
	if metadataOnly {
		updated.Content = nil
	}
	*object = *updated
	return nil
}

func classify(object *hub.Object, err error) error {
	switch {
	case hub.IsGone(err, object.Name):
		return ErrUnchanged
	case apierrors.IsConflict(err):
		return ErrStale
	}
	return err
}
