package requests

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// markKey holds "WRITER=STATE". It is set in the same patch as the state, so
	// no crash leaves a write that its writer cannot recognise.
	markKey = "sexton.dev/maintenance-by"
	// reasonKey holds the reason for a state that is kept in a label or an annotation.
	reasonKey     = "sexton.dev/maintenance-reason"
	requestPrefix = "request/"
)

// Mark says what Sexton wrote last. The state may have been changed since.
type Mark struct{ Writer, State string }

// ReadMark returns the mark among an object's annotations, or the zero value.
func ReadMark(annotations map[string]string) Mark {
	writer, state, _ := strings.Cut(annotations[markKey], "=")
	return Mark{Writer: writer, State: state}
}

// ByRequest returns the mark that a request leaves.
func ByRequest(id, state string) Mark { return Mark{Writer: requestPrefix + id, State: state} }

// Request returns the ID of the request that left the mark, if one did.
func (m Mark) Request() (id string, found bool) {
	id, found = strings.CutPrefix(m.Writer, requestPrefix)
	return id, found && len(id) < 64
}

// Write is a state to put on an object. A mark without a writer is removed.
type Write struct {
	Mark
	Place  *rule.Maintenance
	Reason string
	// Annotations are set along with it. An empty value removes one.
	Annotations map[string]string
}

// Fields returns the merge patch. If the object has the state already, it only
// annotates: a CRD may freeze the spec in that state.
func (w Write) Fields(object *hub.Object) map[string]any {
	fields := map[string]any{}
	set := func(value string, path ...string) {
		var encoded any
		if value != "" {
			encoded = value
		}
		_ = unstructured.SetNestedField(fields, encoded, path...) // No path lies within another.
	}
	annotate := func(key, value string) { set(value, "metadata", "annotations", key) }
	annotate(markKey, "")
	if w.Writer != "" {
		annotate(markKey, w.Writer+"="+w.State)
	}
	for key, value := range w.Annotations {
		annotate(key, value)
	}
	switch reason := text.Printable(w.Reason); {
	case w.Place.Read(object) == w.State:
	case w.Place.Label != "":
		set(w.State, "metadata", "labels", w.Place.Label)
		annotate(reasonKey, reason)
	case w.Place.Annotation != "":
		annotate(w.Place.Annotation, w.State)
		annotate(reasonKey, reason)
	default:
		path := strings.Split(w.Place.Field, ".")
		set(w.State, path...)
		if w.State == "true" {
			_ = unstructured.SetNestedField(fields, true, path...) // That is how a boolean reads.
		}
		set(reason, strings.Split(w.Place.Field+"Reason", ".")...)
	}
	return fields
}

// Apply makes the write if all that it rests on is still as it was read, and otherwise has
// the attempt start again. Setting a state takes capacity away, and so spends budget.
func (w Write) Apply(ctx context.Context, g *guard.Guard, object *hub.Object) error {
	verb, detail, destructive := "set-maintenance", Describe(w.State), w.State != ""
	if w.Place.Read(object) == w.State {
		verb, detail, destructive = "annotate", "who holds the state "+detail, false
	}
	change := guard.Patch(object, verb, detail, w.Fields(object))
	change.Destructive = destructive
	patch := change.Do
	made := g.DryRun
	change.Do = func(ctx context.Context) error {
		err := patch(ctx)
		made = err == nil
		return err
	}
	_, err := g.Apply(ctx, change)
	switch {
	case apierrors.IsInvalid(err):
		return action.Permanent(err)
	case err != nil:
		return err
	case !made:
		return action.ErrOwnerChanged
	case !g.DryRun && w.Place.Read(object) != w.State:
		return action.Permanent(fmt.Errorf("%s did not keep the state; its schema may lack %s",
			object.Ref(), w.Place.Source()))
	}
	return nil
}

// Describe returns a state for a message.
func Describe(state string) string {
	if state == "" {
		return "none"
	}
	return state
}
