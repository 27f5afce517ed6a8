package guard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// Severity is the type of a Kubernetes Event.
type Severity string

// The severities.
const (
	Normal  Severity = "Normal"
	Warning Severity = "Warning"
)

// Event records a Kubernetes Event about an object. A failure is only logged, as
// no cleanup should hang on it.
func (g *Guard) Event(ctx context.Context, object *hub.Object, severity Severity, reason, message string) {
	_ = g.Report(ctx, func(ctx context.Context) error { // It fails only when paused.
		recordEvent(ctx, object, severity, reason, message)
		return nil
	})
}

// WithWarning returns the change such that, once made, it records a Warning Event
// on the object.
func (c Change) WithWarning(object *hub.Object, reason, message string) Change {
	do := c.Do
	c.Do = func(ctx context.Context) error {
		if err := do(ctx); err != nil {
			return err
		}
		recordEvent(ctx, object, Warning, reason, message)
		return nil
	}
	return c
}

func recordEvent(ctx context.Context, object *hub.Object, severity Severity, reason, message string) {
	message = text.Clip(text.Printable(message), maxMessage)
	// The name is derived from the content, so a repeat adds nothing.
	hash := sha256.Sum256([]byte(string(object.UID) + reason + message))
	name := fmt.Sprintf("%s.%x", strings.ToLower(object.Type.Kind), hash[:10])
	now := time.Now().UTC().Format(time.RFC3339)
	event := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Event", "metadata": map[string]any{"name": name},
		"involvedObject": map[string]any{
			"apiVersion": object.Type.APIVersion(), "kind": object.Type.Kind,
			"namespace": object.Namespace, "name": object.Name, "uid": string(object.UID),
		},
		"type": string(severity), "reason": reason, "message": message, "count": int64(1),
		"firstTimestamp": now, "lastTimestamp": now, "source": map[string]any{"component": "sexton"},
	}}
	kind, err := object.Type.Hub.Resolve(ctx, hub.Events)
	if err == nil {
		namespace := cmp.Or(object.Namespace, metav1.NamespaceDefault)
		_, err = kind.Writer(namespace, false).Create(ctx, event, metav1.CreateOptions{})
		if apierrors.HasStatusCause(err, "NamespaceTerminating") {
			// A terminating namespace takes no new objects, so the Event moves to the
			// Namespace itself.
			event.Object["message"] = text.Clip(object.Ref().String()+": "+message, maxMessage)
			event.Object["involvedObject"] = map[string]any{
				"apiVersion": "v1", "kind": "Namespace", "name": object.Namespace,
			}
			_, err = kind.Writer(metav1.NamespaceDefault, false).Create(ctx, event, metav1.CreateOptions{})
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil {
		slog.Warn("could not record a Kubernetes Event",
			"reason", reason, "object", object.Ref().String(), "error", err)
	}
}
