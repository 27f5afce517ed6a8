package policy

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ProtectLabel keeps Sexton's hands off an object.
const ProtectLabel = "sexton.dev/protect"

// isProtected takes the label for a wish to keep, however it is spelt, unless it plainly says no.
func isProtected(labels map[string]string) bool {
	value, labelled := labels[ProtectLabel]
	return labelled && !slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(value))
}

// Object decides whether an object may be touched at all, whoever it belongs to.
func Object(object *metav1.ObjectMeta) Decision {
	if isProtected(object.Labels) {
		return decide(Keep, Protected, "it has the label "+ProtectLabel)
	}
	return allow
}

// Change is the last check before an object is written, so it also binds an action
// that found the object in its own way. forced marks the removal of another
// controller's finalizer.
func Change(object *metav1.ObjectMeta, forced bool) Decision {
	if forced && object.DeletionTimestamp == nil {
		return decide(Keep, "NotTerminating",
			"another controller's finalizer is removed only from a terminating object")
	}
	return Object(object)
}

// IsSystemNamespace reports whether Kubernetes made a namespace for itself, and so for
// no owner, whatever its name looks like.
func IsSystemNamespace(name string) bool {
	return name == "default" || strings.HasPrefix(name, "kube-")
}
