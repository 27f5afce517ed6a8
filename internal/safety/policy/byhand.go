package policy

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ByHandFacts is what is known when a person asks for a finalizer to be removed.
type ByHandFacts struct {
	Object    *metav1.ObjectMeta
	Finalizer string
	// NamespaceLabels are those of the Namespace that the object is in.
	NamespaceLabels map[string]string
	// Rule names the rule that holds the finalizer, if one is known to. Own is what IsOwn says.
	Rule string
	Own  bool
	// Awaited describes what a finalizer of Kubernetes' own still waits for. If Unknown is
	// set, that could not be read.
	Awaited string
	Unknown error
	// Users describes what still uses a claim, a volume or a device.
	Users string
	// Paused says that the object's controller was told to leave it alone, and Wholesale
	// that the person named only its Namespace.
	Paused, Wholesale bool
}

// ByHand decides whether a person may have a finalizer forced off an object.
func ByHand(f ByHandFacts) Decision {
	const instead = `"sexton why" shows what its task waits for, and "sexton skip" ends that task`
	switch change := Change(f.Object, true); {
	case !slices.Contains(f.Object.Finalizers, f.Finalizer):
		return decide(Skip, "NotCarried", "it does not have that finalizer")
	case !change.Allows():
		return change
	case isProtected(f.NamespaceLabels):
		return decide(Keep, Protected, "its Namespace has the label "+ProtectLabel)
	case f.Rule != "":
		return decide(Keep, "HeldByRule", "the finalizer belongs to rule "+f.Rule+"; "+instead)
	case f.Own:
		return decide(Keep, "HeldByRule", "the finalizer belongs to one of Sexton's rules; "+instead)
	case f.Awaited != "":
		return decide(Keep, "StillAwaited", "the finalizer is Kubernetes' own, and still waits for "+f.Awaited)
	case f.Users != "":
		return decide(Keep, "StillInUse", "it is still used by "+f.Users+", so the finalizer's work is yet to come")
	case f.Paused && f.Wholesale:
		return decide(Keep, "PausedObject", "it is paused, which may be all that holds it; "+
			"lift the pause, or release it by its own name")
	case f.Unknown != nil:
		message := "the finalizer is Kubernetes' own, and what it waits for could not be read: " + f.Unknown.Error()
		return Decision{Verdict: Fail, Reason: "Unread", Message: message, Err: f.Unknown}
	}
	return allow
}
