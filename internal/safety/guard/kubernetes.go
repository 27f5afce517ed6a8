package guard

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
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

// ForceFinalizerFor is ForceFinalizer at a person's request. The receipt and the Event say who asked, and why.
func ForceFinalizerFor(object *hub.Object, finalizer, by, reason string) Change {
	if by == "" { // An earlier release has stored the request.
		return ForceFinalizer(object, finalizer)
	}
	warning := "Sexton removed the finalizer " + finalizer + " at the request of " + by + ". The work behind it was skipped."
	if reason != "" {
		warning += " Reason: " + reason
	}
	change := ForceFinalizerSaying(object, finalizer, warning)
	change.By, change.Reason = by, reason
	return change
}

// ForceFinalizerSaying is ForceFinalizer with the caller's own message for the Event.
func ForceFinalizerSaying(object *hub.Object, finalizer, warning string) Change {
	change := RemoveFinalizer(object, finalizer)
	change.Forced, change.Destructive, change.object, change.removes = true, true, object, true
	return change.WithWarning(object, "FinalizerForced", warning)
}

// Patch is the change that merges fields into an object, if its basis is as it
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

func classify(object *hub.Object, err error) error {
	switch {
	case hub.IsGone(err, object.Name):
		return ErrUnchanged
	case apierrors.IsConflict(err):
		return ErrStale
	}
	return err
}
