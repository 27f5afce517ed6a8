// Package owner answers what a rule makes of an object: whether it is one of the
// rule's owners, what state it is in, and what may be said about it in an event.
package owner

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/text"
)

// Bounds on the annotations in a snapshot.
const (
	maxAnnotation  = 1 << 10
	maxAnnotations = 16 << 10
)

// copiesOfTheObject are parts of the keys under which tools keep a whole object,
// secrets included.
var copiesOfTheObject = []string{"last-applied", "kapp.k14s.io/original", "cattle.io/applied"}

// Snapshot returns the object's identity and metadata, fit to be stored.
func Snapshot(object *hub.Object) events.Object {
	snapshot := events.Object{Ref: object.Ref(), Labels: object.Labels, CreatedAt: object.CreationTimestamp.UTC()}
	if object.Terminating() {
		snapshot.DeletingAt = object.DeletionTimestamp.UTC()
	}
	size := 0
	for _, key := range slices.Sorted(maps.Keys(object.Annotations)) {
		value := object.Annotations[key]
		isCopy := slices.ContainsFunc(copiesOfTheObject, func(part string) bool { return strings.Contains(key, part) })
		// An empty value is a marker, and may be what forbids a cleanup: it always stays.
		if isCopy || value != "" && (len(value) > maxAnnotation || size+len(key)+len(value) > maxAnnotations) {
			continue
		}
		if snapshot.Annotations == nil {
			snapshot.Annotations = map[string]string{}
		}
		snapshot.Annotations[key], size = value, size+len(key)+len(value)
	}
	return snapshot
}

// Matches reports whether the object is one of the rule's owners. A terminating
// object that carries the rule's finalizer always is.
func Matches(rule *config.Rule, object *hub.Object) (bool, error) {
	if object.Terminating() && rule.Finalizer != "" && object.HasFinalizer(rule.Finalizer) {
		return true, nil
	}
	if !rule.Watch.Selector.Matches(object.Labels) {
		return false, nil
	}
	return Satisfies(rule.Watch.Where, expr.Owner{Hub: object.Type.Hub.Name, Object: Snapshot(object)}, object)
}

// Satisfies evaluates a condition for an object.
func Satisfies(condition expr.Condition, owner expr.Owner, object *hub.Object) (bool, error) {
	if !condition.IsSet() {
		return true, nil
	}
	fields, err := object.Fields()
	if err != nil {
		return false, err
	}
	holds, err := condition.Holds(owner, fields)
	if err != nil {
		return false, fmt.Errorf("%s: %w", object.Ref(), err)
	}
	return holds, nil
}

// State returns the object's maintenance state as the rule sees it, or "".
// A condition's state is "True" while it is true.
func State(rule *config.Rule, object *hub.Object) string {
	return StateAt(rule.Watch.Maintenance, object)
}

// StateAt is State for any place.
func StateAt(m *config.Maintenance, object *hub.Object) string {
	switch {
	case m == nil:
	case m.Label != "":
		return object.Labels[m.Label]
	case m.Annotation != "":
		return text.Clip(object.Annotations[m.Annotation], maxAnnotation)
	case m.Condition != "":
		if object.Condition(m.Condition).Status == metav1.ConditionTrue {
			return string(metav1.ConditionTrue)
		}
	default:
		value, _, _ := unstructured.NestedFieldNoCopy(object.Content, strings.Split(m.Field, ".")...)
		if set, _ := value.(bool); set {
			return strconv.FormatBool(set)
		}
		state, _ := value.(string)
		return text.Clip(state, maxAnnotation)
	}
	return ""
}

// Triggered reports whether the object's present state calls for the rule's work.
func Triggered(rule *config.Rule, object *hub.Object) bool {
	return rule.Trigger.Delete && object.Terminating() || rule.Trigger.OnState(State(rule, object))
}

// NeedsContent reports whether the rule reads more of an owner than its metadata.
func NeedsContent(rule *config.Rule) bool {
	m := rule.Watch.Maintenance
	return rule.Watch.Where.NeedsContent() || m != nil && (m.Field != "" || m.Condition != "")
}
