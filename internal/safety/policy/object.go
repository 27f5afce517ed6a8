package policy

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ProtectLabel keeps Sexton's hands off an object, when set to "true".
const ProtectLabel = "sexton.dev/protect"

func isProtected(labels map[string]string) bool { return labels[ProtectLabel] == "true" }

// Object decides whether an object may be touched at all, whoever it belongs to.
func Object(object *metav1.ObjectMeta) Decision {
	if isProtected(object.Labels) {
		return decide(Keep, Protected, "it has the label "+ProtectLabel)
	}
	return allow
}

// Dependent decides on an object that a rule has selected for an owner. The fence is
// the second in which the owner was deleted, and counts only once it is gone.
func Dependent(object *metav1.ObjectMeta, ownerUID string, ownerGone bool, fence time.Time) Decision {
	decision := Object(object)
	switch {
	case string(object.UID) == ownerUID:
		return decide(Skip, "Owner", "it is the owner itself")
	case decision.Allows() && ownerGone && object.CreationTimestamp.After(fence):
		return decide(Hold, Fenced, "created after the owner was deleted")
	}
	return decision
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
