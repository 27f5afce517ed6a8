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
	pods        = hub.Resource{Plural: "pods"}
	claims      = hub.Resource{Plural: "persistentvolumeclaims"}
	volumes     = hub.Resource{Plural: "persistentvolumes"}
	services    = hub.Resource{Plural: "services"}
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
}

var builtIns = map[string]builtIn{
	"kubernetes.io/pvc-protection":                {claims, []hub.Resource{pods}, podsOfClaim},
	"kubernetes.io/pv-protection":                 {volumes, []hub.Resource{claims}, claimOfVolume},
	"kubernetes.io/pv-controller":                 {volumes, []hub.Resource{claims}, claimOfVolume},
	"kubernetes.io/vac-protection":                {classes, []hub.Resource{claims, volumes}, usersOfClass},
	"batch.kubernetes.io/job-tracking":            {pods, []hub.Resource{jobs}, jobOfPod},
	"service.kubernetes.io/load-balancer-cleanup": {services, nil, loadBalancer},
	"networking.k8s.io/service-cidr-finalizer":    {ranges, []hub.Resource{addresses}, addressesInRange},
	"resource.kubernetes.io/delete-protection":    {deviceClaim, []hub.Resource{pods}, podsOfDevice},
	"customresourcecleanup.apiextensions.k8s.io":  {hub.CRDs, []hub.Resource{hub.Everything}, instances},
	metav1.FinalizerDeleteDependents:              {hub.Resource{}, []hub.Resource{hub.Everything}, blockingDependents},
	metav1.FinalizerOrphanDependents:              {hub.Resource{}, []hub.Resource{hub.Everything}, allDependents},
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
