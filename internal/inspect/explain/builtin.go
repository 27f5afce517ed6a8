package explain

import (
	"context"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/text"
)

// builtInFinalizer names what one of Kubernetes' own finalizers waits for. Each protects
// something that is still in use, so removing one is never advised.
func (e *Explainer) builtInFinalizer(ctx context.Context, object *hub.Object, name string) apiv1.Node {
	about := finalizers.AboutBuiltIn(name)
	node := Node(apiv1.NodeFinalizer, "finalizer %s: Kubernetes' own, which waits for %s", name, about.WaitsFor)
	if !object.Terminating() {
		return node
	}
	reasons, err := finalizers.Awaited(ctx, object, name)
	listed := object.Type.Resource
	if lists := finalizers.ListedFor(name); len(lists) > 0 {
		listed = lists[0]
	}
	partial := e.Missed(listed, err)

	before := len(e.causes)
	awaited := crowdOf(reasons.Objects)
	node.Children = e.crowd(ctx, awaited, reasons.Count)
	e.unfinished = e.unfinished || awaited.sampled()
	for _, user := range reasons.Objects {
		if !user.Terminating() {
			node.Children = append(node.Children, e.undeleted(ctx, object, name, user)...)
		} else if name == metav1.FinalizerDeleteDependents && slices.Contains(e.chain, user.UID) {
			e.breakRing(object, user)
		}
	}
	switch {
	case len(e.causes) > before:
	case reasons.Outside != "":
		node.Children = append(node.Children, Node(apiv1.NodeBlocker, "%s", reasons.Outside))
		e.blame(object, "Kubernetes' "+about.Controller+" to remove "+reasons.Outside)
	case reasons.Count > 0 && awaited.undeleted() == nil:
		// They were explained further up.
	case reasons.Count == 0 && partial:
		e.blame(object, about.WaitsFor+", which could not be read")
	default:
		node.Children = append(node.Children, e.stalled(ctx, object, name)...)
		if left := awaited.undeleted(); left != nil && name == metav1.FinalizerDeleteDependents {
			e.advise(looking, "see whether an admission policy or webhook denies the deletion; this deletes nothing",
				deleteCommand(left, "--dry-run=server")...)
		}
	}
	return node
}

// undeleted deals with an object that a finalizer waits for, and that is not terminating.
func (e *Explainer) undeleted(
	ctx context.Context, object *hub.Object, finalizer string, user *hub.Object,
) []apiv1.Node {
	switch {
	case finalizer == metav1.FinalizerOrphanDependents:
		return e.refusals(ctx, user, admissionv1.Update)
	case finalizer == metav1.FinalizerDeleteDependents || is(object, hub.CRDs):
		// Kubernetes deletes these itself.
	case (is(user, hub.Pods) || is(user, hub.Claims)) && e.isProtected(ctx, user):
		e.blame(object, user.Ref().String()+", which uses it and is protected")
		e.adviseOnProtection(user)
	case is(user, hub.Pods):
		e.blame(object, user.Ref().String()+", which uses it")
		e.advise(deleting, podDeletion(user), deleteCommand(user)...)
		e.unfinished = e.unfinished || !hasFinished(user)
	case is(user, hub.Claims) && object.Type.Kind == "PersistentVolume":
		e.blame(object, user.Ref().String()+", which is bound to it")
		purpose := "the volume keeps working as it is; only if its data is no longer needed, delete the claim"
		mounts, err := finalizers.Users(ctx, user)
		e.Missed(hub.Pods, err)
		if mounts.Exist() {
			purpose += ", which is used by " + mounts.String()
		}
		e.advise(deleting, purpose, deleteCommand(user)...)
		e.unfinished = true
	default:
		e.blame(object, user.Ref().String())
	}
	return nil
}

// breakRing deals with an owner and a dependent that wait for each other. Both are being
// deleted, so it changes only the order in which they go.
func (e *Explainer) breakRing(owner, dependent *hub.Object) {
	e.blame(owner, dependent.Ref().String()+", which waits for it in turn")
	i := slices.IndexFunc(dependent.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID })
	const patch = `[{"op":"test","path":"/metadata/ownerReferences/%[1]d/uid","value":%[2]q},` +
		`{"op":"replace","path":"/metadata/ownerReferences/%[1]d/blockOwnerDeletion","value":false}]`
	e.advise(repairing, "the owner references form a ring; let "+owner.Ref().String()+" go first",
		patchCommand(dependent.Ref(), "json", patch, i, owner.UID)...)
}

// stalled explains a finalizer whose controller has nothing to wait for. The garbage
// collector cannot see into a type whose API is down.
func (e *Explainer) stalled(ctx context.Context, object *hub.Object, finalizer string) []apiv1.Node {
	nodes := []apiv1.Node{e.overdue(object, finalizers.AboutBuiltIn(finalizer).Controller)}
	if finalizer != metav1.FinalizerDeleteDependents && finalizer != metav1.FinalizerOrphanDependents {
		return nodes
	}
	kinds, _ := e.Hub.Listable(ctx) // The search for dependents has reported what cannot be discovered.
	for _, obstacle := range e.DeadConversions(ctx, Converted(kinds)) {
		nodes = append(nodes, note("it may be stalled because %s", obstacle.Text))
	}
	return nodes
}

func hasFinished(pod *hub.Object) bool {
	phase := typed[corev1.Pod](pod).Status.Phase
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

func podDeletion(pod *hub.Object) string {
	if hasFinished(pod) {
		return "Pod " + pod.Name + " has finished, and still counts as a user; delete it"
	}
	purpose := "Pod " + pod.Name + " has not finished; only if it may be stopped, delete it"
	if owner := metav1.GetControllerOf(pod); owner != nil {
		purpose += " (its " + owner.Kind + " " + owner.Name + " may make a new one)"
	}
	return purpose
}

// pod explains a Pod whose kubelet has not confirmed that it has stopped.
func (e *Explainer) pod(ctx context.Context, pod *hub.Object) apiv1.Node {
	name := typed[corev1.Pod](pod).Spec.NodeName
	var node *hub.Object
	var known bool
	if name != "" {
		node, known = e.find(ctx, nodes, "", name)
	}
	wait := podWait(pod, name, node, known, e.Hub.Now())
	e.blame(pod, wait.cause)
	switch {
	case wait.force != "":
		e.advise(forcing, wait.force, deleteCommand(pod, "--grace-period=0", "--force")...)
	case wait.late:
		e.advise(looking, "see what the kubelet reports", Kubectl("describe", pod.Ref())...)
	}
	return note("%s", wait.text)
}

type kubeletWait struct {
	text, cause string
	// force, if set, says when the Pod may be deleted without its kubelet.
	force string
	late  bool
}

func podWait(pod *hub.Object, nodeName string, node *hub.Object, nodeKnown bool, now time.Time) kubeletWait {
	twice := "; if it still runs, the Pod's replacement would run beside it"
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "StatefulSet" {
		twice += ", with the same name and disks, as it belongs to StatefulSet " + owner.Name
	}
	switch {
	case node == nil && nodeKnown:
		return kubeletWait{
			text:  "its Node " + nodeName + " is gone, so no kubelet will confirm that it has stopped",
			cause: "Node " + nodeName + ", which is gone",
			force: "if that machine is off, delete the Pod without its kubelet" + twice,
		}
	case now.Before(pod.DeletionTimestamp.Time):
		return kubeletWait{
			text: "its grace period of " + text.Duration(gracePeriod(pod)) + " ends in " +
				text.Until(pod.DeletionTimestamp.Time),
			cause: "the end of a grace period",
		}
	case node != nil && node.Condition("Ready").Status != metav1.ConditionTrue:
		return kubeletWait{
			text:  "its grace period is over, and its Node " + nodeName + " is not ready",
			cause: "Node " + nodeName + ", which is not ready",
			force: "bring the Node back; or if that machine is off, delete the Pod without its kubelet" + twice,
		}
	}
	return kubeletWait{
		text: "its grace period is over, and the kubelet of Node " + nodeName +
			" has not confirmed that it has stopped",
		cause: "the kubelet of Node " + nodeName, late: true,
	}
}
