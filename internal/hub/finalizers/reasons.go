package finalizers

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/hub"
)

// collect adds the selected objects that pass. Without a test, it reads only metadata.
func (r *Reasons) collect(
	ctx context.Context, on *hub.Hub, resource hub.Resource, selection hub.Selection, passes func(*hub.Object) bool,
) error {
	kind, err := on.Resolve(ctx, resource)
	if err == nil {
		_, err = kind.List(ctx, selection, passes != nil, func(object *hub.Object) error {
			if passes == nil || passes(object) {
				r.add(object)
			}
			return nil
		})
	}
	if hub.IsAbsent(err) {
		return nil
	}
	return err
}

// contentOf returns an object's fields, or nil if it is gone. It lists, as whoever found
// the object has the right to.
func contentOf(ctx context.Context, object *hub.Object) (map[string]any, error) {
	if object.Content != nil {
		return object.Content, nil
	}
	found, err := object.Type.Named(ctx, object.Namespace, object.Name)
	if len(found) == 0 || found[0].UID != object.UID {
		return nil, err
	}
	return found[0].Content, err
}

func field(content map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(content, path...)
	return value
}

func items(content map[string]any, path ...string) (found []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(content, path...)
	list, _ := value.([]any)
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			found = append(found, entry)
		}
	}
	return found
}

// podsOfClaim counts a Pod that has a Node, even one that has finished, as Kubernetes does.
func podsOfClaim(ctx context.Context, claim *hub.Object, reasons *Reasons) error {
	uses := func(pod *hub.Object) bool {
		// An ephemeral volume's claim goes with its Pod, so it does not wait for one that has been stopped.
		stopped := pod.Terminating() && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
		isClaim := func(volume map[string]any) bool {
			ephemeral := volume["ephemeral"] != nil && pod.Name+"-"+field(volume, "name") == claim.Name
			return field(volume, "persistentVolumeClaim", "claimName") == claim.Name || ephemeral && !stopped
		}
		scheduled := field(pod.Content, "spec", "nodeName") != ""
		return scheduled && slices.ContainsFunc(items(pod.Content, "spec", "volumes"), isClaim)
	}
	return reasons.collect(ctx, claim.Type.Hub, hub.Pods, hub.Selection{Namespace: claim.Namespace}, uses)
}

func claimOfVolume(ctx context.Context, volume *hub.Object, reasons *Reasons) error {
	content, err := contentOf(ctx, volume)
	bound := func(key string) string { return field(content, "spec", "claimRef", key) }
	if err != nil || bound("name") == "" {
		return err
	}
	named := hub.Selection{Namespace: bound("namespace"), Name: bound("name")}
	return reasons.collect(ctx, volume.Type.Hub, hub.Claims, named,
		func(claim *hub.Object) bool { return string(claim.UID) == bound("uid") })
}

func usersOfClass(ctx context.Context, class *hub.Object, reasons *Reasons) error {
	uses := func(user *hub.Object) bool {
		return slices.Contains([]string{
			field(user.Content, "spec", "volumeAttributesClassName"),
			field(user.Content, "status", "currentVolumeAttributesClassName"),
			field(user.Content, "status", "modifyVolumeStatus", "targetVolumeAttributesClassName"),
		}, class.Name)
	}
	return cmp.Or(reasons.collect(ctx, class.Type.Hub, hub.Claims, hub.Selection{}, uses),
		reasons.collect(ctx, class.Type.Hub, hub.Volumes, hub.Selection{}, uses))
}

// jobOfPod finds the Job that has yet to count the Pod. One that has ended counts no more.
func jobOfPod(ctx context.Context, pod *hub.Object, reasons *Reasons) error {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind != "Job" {
		return nil
	}
	counting := func(job *hub.Object) bool {
		ended := job.Condition("Complete").Status == metav1.ConditionTrue ||
			job.Condition("Failed").Status == metav1.ConditionTrue
		return job.UID == owner.UID && !ended && !job.Terminating()
	}
	return reasons.collect(ctx, pod.Type.Hub, jobs, hub.Selection{Namespace: pod.Namespace, Name: owner.Name}, counting)
}

func loadBalancer(ctx context.Context, service *hub.Object, reasons *Reasons) error {
	content, err := contentOf(ctx, service)
	if ingress := items(content, "status", "loadBalancer", "ingress"); len(ingress) > 0 {
		reasons.Outside = "the cloud's load balancer at " +
			cmp.Or(field(ingress[0], "hostname"), field(ingress[0], "ip"))
	}
	return err
}

func addressesInRange(ctx context.Context, cidr *hub.Object, reasons *Reasons) error {
	content, err := contentOf(ctx, cidr)
	if err != nil {
		return err
	}
	blocks, _, _ := unstructured.NestedStringSlice(content, "spec", "cidrs")
	return reasons.collect(ctx, cidr.Type.Hub, addresses, hub.Selection{}, func(object *hub.Object) bool {
		address, _ := netip.ParseAddr(object.Name) // No prefix contains the zero value.
		return slices.ContainsFunc(blocks, func(block string) bool {
			prefix, _ := netip.ParsePrefix(block)
			return prefix.Contains(address)
		})
	})
}

func podsOfDevice(ctx context.Context, claim *hub.Object, reasons *Reasons) error {
	content, err := contentOf(ctx, claim)
	users := items(content, "status", "reservedFor")
	if err != nil || len(users) == 0 {
		return err
	}
	nearby := hub.Selection{Namespace: claim.Namespace}
	return reasons.collect(ctx, claim.Type.Hub, hub.Pods, nearby, func(pod *hub.Object) bool {
		return slices.ContainsFunc(users, func(user map[string]any) bool { return user["uid"] == string(pod.UID) })
	})
}

func instances(ctx context.Context, crd *hub.Object, reasons *Reasons) error {
	return reasons.collect(ctx, crd.Type.Hub, hub.DefinedBy(crd), hub.Selection{}, nil)
}

func blockingDependents(ctx context.Context, owner *hub.Object, reasons *Reasons) error {
	return dependents(ctx, owner, reasons, true)
}

// allDependents finds what still names its owner. Without the finalizer, it would be deleted.
func allDependents(ctx context.Context, owner *hub.Object, reasons *Reasons) error {
	return dependents(ctx, owner, reasons, false)
}

func dependents(ctx context.Context, owner *hub.Object, reasons *Reasons, onlyBlocking bool) error {
	counts := func(ref metav1.OwnerReference) bool {
		return ref.UID == owner.UID && (!onlyBlocking || ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion)
	}
	unread := owner.Type.Hub.Sweep(ctx, hub.Selection{Namespace: owner.Namespace}, func(object *hub.Object) {
		if slices.ContainsFunc(object.OwnerReferences, counts) {
			reasons.add(object)
		}
	})
	if len(unread) == 0 {
		return nil
	}
	return cmp.Or(unread.Failure(), unread[0].Err)
}
