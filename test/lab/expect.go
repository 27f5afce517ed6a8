package lab

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// WaitGone waits until nothing has the object's name.
func (o Object) WaitGone() {
	o.hub.t.Helper()
	Eventually(o.hub.t, o.String()+" to go", func() bool { return o.Get() == nil })
}

// WaitFor waits until the object exists and passes.
func (o Object) WaitFor(what string, passes func(*unstructured.Unstructured) bool) {
	o.hub.t.Helper()
	Eventually(o.hub.t, o.String()+" "+what, func() bool {
		current := o.Get()
		return current != nil && passes(current)
	})
}

// WaitTerminating waits until the object's deletion has been asked for.
func (o Object) WaitTerminating() {
	o.hub.t.Helper()
	o.WaitFor("to be terminating", func(u *unstructured.Unstructured) bool { return u.GetDeletionTimestamp() != nil })
}

// WaitFinalizer waits until the object carries this finalizer.
func (o Object) WaitFinalizer(name string) {
	o.hub.t.Helper()
	o.WaitFor("to get "+name, func(u *unstructured.Unstructured) bool { return slices.Contains(u.GetFinalizers(), name) })
}

// WaitCondition waits until a condition has this reason, and returns it.
func (o Object) WaitCondition(kind, reason string) (found metav1.Condition) {
	o.hub.t.Helper()
	o.WaitFor("to have "+kind+"/"+reason, func(u *unstructured.Unstructured) bool {
		found = Condition(u, kind)
		return found.Reason == reason
	})
	return found
}

// Condition returns an object's condition of this type, or the zero value.
func Condition(object *unstructured.Unstructured, kind string) metav1.Condition {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, condition := range conditions {
		if fields, _ := condition.(map[string]any); fields["type"] == kind {
			field := func(name string) string { value, _ := fields[name].(string); return value }
			return metav1.Condition{Type: kind, Status: metav1.ConditionStatus(field("status")), Reason: field("reason"), Message: field("message")}
		}
	}
	return metav1.Condition{}
}

// Untouched fails the test unless each object is the one that was created, and is
// not terminating.
func Untouched(objects ...Object) {
	for _, o := range objects {
		o.hub.t.Helper()
		if current := o.Get(); current == nil || string(current.GetUID()) != o.UID || current.GetDeletionTimestamp() != nil {
			o.hub.t.Fatalf("%s was deleted", o)
		}
	}
}

// Gone fails the test if any of the objects exists.
func Gone(objects ...Object) {
	for _, o := range objects {
		o.hub.t.Helper()
		if o.Get() != nil {
			o.hub.t.Fatalf("%s is still there", o)
		}
	}
}

// EventReasons returns the reasons of the Kubernetes Events about the object.
func (o Object) EventReasons() (reasons []string) {
	for _, event := range o.hub.List(Event, "") {
		if uid, _, _ := unstructured.NestedString(event.Object, "involvedObject", "uid"); uid == o.UID {
			reason, _, _ := unstructured.NestedString(event.Object, "reason")
			reasons = append(reasons, reason)
		}
	}
	return reasons
}
