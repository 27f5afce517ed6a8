package finalizers

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxAwaited bounds what is named for one finalizer.
const maxAwaited = 20

var (
	jobs        = hub.Resource{Group: "batch", Plural: "jobs"}
	addresses   = hub.Resource{Group: "networking.k8s.io", Plural: "ipaddresses"}
	ranges      = hub.Resource{Group: "networking.k8s.io", Plural: "servicecidrs"}
	classes     = hub.Resource{Group: "storage.k8s.io", Plural: "volumeattributesclasses"}
	deviceClaim = hub.Resource{Group: "resource.k8s.io", Plural: "resourceclaims"}
)

// builtIn is a finalizer of Kubernetes itself.
type builtIn struct {
	// on is the type that carries it, or the zero value for any. lists are the types that find reads.
	on    hub.Resource
	lists []hub.Resource
	find  func(context.Context, *hub.Object, *Reasons) error
	// controller is the part of Kubernetes that removes it.
	controller, waitsFor string
}

var builtIns = map[string]builtIn{
	"kubernetes.io/pvc-protection": {
		hub.Claims, []hub.Resource{hub.Pods}, podsOfClaim,
		"claim protection controller", "the Pods that use the claim",
	},
	"kubernetes.io/pv-protection": {
		hub.Volumes, []hub.Resource{hub.Claims}, claimOfVolume,
		"volume protection controller", "the claim that is bound to the volume",
	},
	"kubernetes.io/pv-controller": {
		hub.Volumes, []hub.Resource{hub.Claims}, claimOfVolume,
		"volume controller", "the volume's claim to go, and its disk to be deleted",
	},
	"kubernetes.io/vac-protection": {
		classes, []hub.Resource{hub.Claims, hub.Volumes}, usersOfClass,
		"class protection controller", "the claims and volumes that use the class",
	},
	"batch.kubernetes.io/job-tracking": {
		hub.Pods, []hub.Resource{jobs}, jobOfPod,
		"Job controller", "the Pod's Job to count it",
	},
	"service.kubernetes.io/load-balancer-cleanup": {
		hub.Services, nil, loadBalancer,
		"cloud controller manager", "the load balancer to be deleted",
	},
	"networking.k8s.io/service-cidr-finalizer": {
		ranges, []hub.Resource{addresses}, addressesInRange,
		"ServiceCIDR controller", "the addresses that are in use in the range",
	},
	"resource.kubernetes.io/delete-protection": {
		deviceClaim, []hub.Resource{hub.Pods}, podsOfDevice,
		"resource claim controller", "the Pods that the device is reserved for",
	},
	"customresourcecleanup.apiextensions.k8s.io": {
		hub.CRDs, []hub.Resource{hub.Everything}, instances,
		"API server", "the CRD's instances",
	},
	metav1.FinalizerDeleteDependents: {
		hub.Resource{}, []hub.Resource{hub.Everything}, blockingDependents,
		"garbage collector", "the dependents that block their owner's deletion",
	},
	metav1.FinalizerOrphanDependents: {
		hub.Resource{}, []hub.Resource{hub.Everything}, allDependents,
		"garbage collector", "the dependents to be cut loose from their owner",
	},
}

// AboutBuiltIn describes one of Kubernetes' own finalizers.
func AboutBuiltIn(finalizer string) Known {
	return Known{Name: finalizer, Controller: builtIns[finalizer].controller, WaitsFor: builtIns[finalizer].waitsFor}
}

// IsBuiltIn reports whether a finalizer is one of Kubernetes' own.
func IsBuiltIn(finalizer string) bool { return builtIns[finalizer].find != nil }

// Reasons is what one of Kubernetes' own finalizers still waits for.
type Reasons struct {
	// Objects are the first of Count.
	Objects []*hub.Object
	Count   int
	// Outside describes a reason that is no object.
	Outside string
}

// Exist reports whether there is any.
func (r Reasons) Exist() bool { return r.Count > 0 || r.Outside != "" }

func (r Reasons) String() string {
	if r.Outside != "" {
		return r.Outside
	}
	const shown = 3
	names := make([]string, r.Count)
	for i, object := range r.Objects[:min(shown, len(r.Objects))] {
		names[i] = object.Ref().String()
	}
	return text.List(names, shown)
}

func (r *Reasons) add(object *hub.Object) {
	r.Count++
	if len(r.Objects) < maxAwaited {
		r.Objects = append(r.Objects, object)
	}
}

// Awaited returns what a finalizer of Kubernetes' own waits for on an object, and nothing
// for any other. With an error, such as a missing permission, the answer is partial.
func Awaited(ctx context.Context, object *hub.Object, finalizer string) (reasons Reasons, err error) {
	if IsBuiltIn(finalizer) {
		err = builtIns[finalizer].find(ctx, object, &reasons)
	}
	return reasons, err
}

// protections are the finalizers that stay for as long as an object is in use.
var protections = []string{
	"kubernetes.io/pvc-protection", "kubernetes.io/pv-protection", "resource.kubernetes.io/delete-protection",
}

// Users returns what still uses a claim, a volume or a device. Its other finalizers are not
// stuck then: their controllers wait too, and have yet to detach or delete what it stands for.
func Users(ctx context.Context, object *hub.Object) (Reasons, error) {
	i := slices.IndexFunc(protections, object.HasFinalizer)
	if i < 0 {
		return Reasons{}, nil
	}
	return Awaited(ctx, object, protections[i])
}

// ListedFor returns the types that Awaited lists for a finalizer, besides the object's own.
func ListedFor(finalizer string) []hub.Resource { return builtIns[finalizer].lists }

// ListedOn returns the types that Awaited lists for the finalizers that are particular to a type.
func ListedOn(resource hub.Resource) (listed []hub.Resource) {
	for _, name := range slices.Sorted(maps.Keys(builtIns)) {
		if builtIns[name].on.String() == resource.String() {
			listed = append(listed, builtIns[name].lists...)
		}
	}
	return listed
}
