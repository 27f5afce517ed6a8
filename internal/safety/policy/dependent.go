package policy

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
)

// DependentFacts is what is known about an object that a rule has selected for an owner.
type DependentFacts struct {
	Object *metav1.ObjectMeta
	// Namespace is the one that holds the object, or nil if it has none or that may not be read.
	Namespace *metav1.ObjectMeta
	// IsNamespace says that the object is a Namespace itself.
	IsNamespace bool
	// KeptInside names something that must stay, and that Kubernetes would delete along with
	// the object. FencedInside says that something behind the fence would go with it.
	KeptInside   string
	FencedInside bool
	// Claimant names an owner that IsClaim accepts, and for which the same rule selects the object too.
	Claimant string
	// Steered says that the owner's name or labels chose the object's namespace, and not the rule's author.
	Steered bool
	// OwnNamespaces are Sexton's.
	OwnNamespaces []string

	Owner     events.Object
	OwnerGone bool
	// Fence is the second in which the owner was deleted. It counts only once that is gone.
	Fence    time.Time
	Approval Approval
	// OwnerIsTarget says that the rule asks for the owner itself.
	OwnerIsTarget bool
	// HandlesPause says that the action asks OwnerPause itself, or leaves live objects alone.
	HandlesPause bool
}

// Dependent decides on an object that a rule has selected for an owner.
func Dependent(f DependentFacts) Decision {
	own := Object(f.Object)
	switch {
	case string(f.Object.UID) == f.Owner.UID && !f.OwnerIsTarget:
		return decide(Skip, "Owner", "it is the owner itself")
	case !own.Allows():
		return own
	case f.Namespace != nil && isProtected(f.Namespace.Labels):
		return decide(Keep, Protected, "its Namespace has the label "+ProtectLabel)
	case f.KeptInside != "":
		return decide(Keep, Protected, "deleting it would also delete "+f.KeptInside+", which must stay")
	case f.Claimant != "":
		return decide(Keep, "Claimed", "the rule also selects it for "+f.Claimant+", which lives or asks to keep it")
	case f.OwnerGone && f.Object.CreationTimestamp.After(f.Fence):
		return decide(Hold, Fenced, "created after the owner was deleted")
	case f.FencedInside:
		return decide(Hold, Fenced, "it holds objects that were created after the owner was deleted")
	case f.strays() && !f.Approval.SystemNamespace:
		if f.OwnerIsTarget {
			return decide(Hold, SystemNamespace, f.namespace()+" is a system namespace; approve this task if it should really go, or else skip it")
		}
		return decide(Hold, SystemNamespace, "a target leads into the system namespace "+f.namespace()+
			"; approve this task if what it selects there is really this owner's, or else skip it")
	case f.OwnerIsTarget, f.Object.DeletionTimestamp == nil && !f.HandlesPause:
		return OwnerPause(f.Owner, f.OwnerGone, f.Approval)
	}
	return allow
}

func (f DependentFacts) namespace() string {
	if f.IsNamespace {
		return f.Object.Name
	}
	return f.Object.Namespace
}

// strays reports whether the object is a system namespace, or was found in one that is not the owner's own.
func (f DependentFacts) strays() bool {
	namespace, home := f.namespace(), f.Owner.Namespace
	if f.Owner.Resource == "namespaces" {
		home = f.Owner.Name
	}
	system := IsSystemNamespace(namespace) || slices.Contains(f.OwnNamespaces, namespace)
	return system && (f.IsNamespace || f.Steered && namespace != home)
}

// IsClaim reports whether another owner keeps what the rule selects for it: one that lives, or one
// whose own deletion was not to take it either.
func IsClaim(other events.Object, gone bool, ownerUID string) bool {
	living := !gone && other.DeletingAt.IsZero()
	keeping := isProtected(other.Labels) || other.Paused || !KeptOnPurpose(other).Allows()
	return other.UID != ownerUID && (living || keeping)
}

// OwnerPause decides on changes to the live dependents of an owner that Cluster API may have
// paused. Pausing is the first step of a move, and also how a deletion is stopped.
func OwnerPause(owner events.Object, gone bool, approval Approval) Decision {
	switch {
	case !owner.Paused:
	case !gone:
		return decide(Wait, ClusterPaused, owner.String()+" is paused, so this work waits until it is unpaused")
	case !approval.WhilePaused:
		return decide(Hold, DeletedWhilePaused, owner.String()+" went while it was paused, as in a move; "+
			"approve this task if the cluster is really gone, or else skip it")
	}
	return allow
}

// DeletedWhilePaused is the reason of a task whose owner was paused when it went.
const DeletedWhilePaused = "DeletedWhilePaused"

// DeletionIsFree reports whether deleting a dependent spends no budget, because Kubernetes
// is deleting it anyway.
func DeletionIsFree(namespace *metav1.ObjectMeta) bool {
	return namespace != nil && namespace.DeletionTimestamp != nil
}

// Force decides on forcing a finalizer off a terminating object. awaited describes what one of
// Kubernetes' own finalizers is still waiting for.
func Force(finalizer, awaited string) Decision {
	if awaited != "" {
		return decide(Wait, "InUse", finalizer+" is Kubernetes' own, and stays while it waits for "+awaited)
	}
	return allow
}

// Propagation returns the policy that a delete states. It is always stated, because some types
// orphan their children by default. And it follows a finalizer that asks for another, which
// Kubernetes would otherwise drop. foreground is the rule's wish, which an object's wish to orphan overrules.
func Propagation(object *metav1.ObjectMeta, foreground bool) metav1.DeletionPropagation {
	switch {
	case slices.Contains(object.Finalizers, metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	case foreground, slices.Contains(object.Finalizers, metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}
