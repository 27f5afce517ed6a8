package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/text"
)

var workloadTypes = []hub.Resource{deployments, {Group: "apps", Plural: "statefulsets"}}

// maxClues bounds the workloads, and the Leases, that are tied to one finalizer.
const maxClues = 3

// workload is a Deployment or a StatefulSet.
type workload struct {
	ref            events.Ref
	desired, ready int32
	selector       string
	podLabels      map[string]string
}

// workloadOf reads a StatefulSet as a Deployment, as they agree in these fields.
func workloadOf(object *hub.Object) *workload {
	d := typed[appsv1.Deployment](object)
	return &workload{
		ref: object.Ref(), desired: ptr.Deref(d.Spec.Replicas, 1), ready: d.Status.ReadyReplicas,
		selector: metav1.FormatLabelSelector(d.Spec.Selector), podLabels: d.Spec.Template.Labels,
	}
}

func (w *workload) String() string {
	if w.desired == 0 {
		return w.ref.String() + " is scaled to 0"
	}
	return fmt.Sprintf("%s has %d of %s ready", w.ref, w.ready, text.Count(int(w.desired), "replica"))
}

func (w *workload) start() fix {
	return fix{
		stage: repairing, text: "unless " + w.ref.String() + " was stopped on purpose, start it",
		command: Command(Kubectl("scale", w.ref, "--replicas=1")...),
	}
}

func (w *workload) inspect() fix {
	if w.ready == 0 {
		return fix{
			stage: looking, text: "see why " + w.ref.String() + " is not ready",
			command: Command("kubectl", "describe", "pods", "-n", w.ref.Namespace, "-l", w.selector),
		}
	}
	return fix{
		stage: looking, text: "see what " + w.ref.String() + " says about it",
		command: Command("kubectl", "logs", "-n", w.ref.Namespace, "-l", w.selector, "--all-containers", "--tail=100"),
	}
}

// lease is a leader's Lease.
type lease struct {
	namespace, name, holder string
	renewed                 time.Time
	duration                time.Duration
}

// current allows for clocks that differ, and for the time that the answer has taken.
func (l lease) current(now time.Time) bool {
	return l.holder != "" && now.Sub(l.renewed) < l.duration+time.Minute
}

// heldBy goes by the holder's name, which starts with its Pod's.
func (l lease) heldBy(w events.Ref) bool {
	return l.namespace == w.Namespace && strings.HasPrefix(l.holder, w.Name+"-")
}

func (l lease) describe(now time.Time) string {
	name := "Lease " + l.namespace + "/" + l.name
	switch {
	case l.holder == "" || l.renewed.IsZero():
		return name + " has no holder"
	case l.current(now):
		return name + " was renewed " + text.Age(l.renewed) + " ago"
	}
	return name + " has not been renewed for " + text.Age(l.renewed)
}

// directory has the names of the workloads, and the Leases, of a cluster or a namespace.
type directory struct {
	workloads []*hub.Object
	leases    []lease
	complete  bool
}

func (c *Cluster) directory(ctx context.Context, namespace string) directory {
	return c.controllers.get(namespace, func() directory {
		d, selection := directory{complete: true}, hub.Selection{Namespace: namespace}
		for _, resource := range workloadTypes {
			complete := c.each(ctx, resource, selection, false, func(object *hub.Object) {
				name := metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name, UID: object.UID}
				d.workloads = append(d.workloads, &hub.Object{Type: object.Type, ObjectMeta: name})
			})
			d.complete = d.complete && complete
		}
		c.each(ctx, leases, selection, true, func(object *hub.Object) {
			if object.Namespace == corev1.NamespaceNodeLease {
				return
			}
			spec := typed[coordinationv1.Lease](object).Spec
			d.leases = append(d.leases, lease{
				namespace: object.Namespace, name: object.Name, holder: ptr.Deref(spec.HolderIdentity, ""),
				renewed:  ptr.Deref(spec.RenewTime, metav1.MicroTime{}).Time,
				duration: time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second,
			})
		})
		return d
	})
}

// match returns the workloads and the Leases that fit a signature, or each other.
func (d directory) match(s signature) (workloads []*hub.Object, held []lease) {
	named := slices.DeleteFunc(slices.Clone(d.leases), func(l lease) bool { return !s.fitsLease(l) })
	for _, w := range d.workloads {
		holds := slices.ContainsFunc(named, func(l lease) bool { return l.heldBy(w.Ref()) })
		if len(workloads) < maxClues && (holds || s.fitsWorkload(w.Name)) {
			workloads = append(workloads, w)
		}
	}
	for _, l := range d.leases {
		ours := slices.ContainsFunc(workloads, func(w *hub.Object) bool { return l.heldBy(w.Ref()) })
		if len(held) < maxClues && (ours || s.fitsLease(l)) {
			held = append(held, l)
		}
	}
	return workloads, held
}

// Controller looks for the controller behind a finalizer of a terminating object.
func (c *Cluster) Controller(ctx context.Context, object *hub.Object, finalizer string) Controller {
	found := clues{
		deletedAt: deletedAt(object), expected: finalizers.LookupOn(finalizer, object.Type.Resource).Workloads,
	}
	entries, err := object.ReadManagedFields(ctx)
	c.Missed(object.Type.Resource, err)
	found.readManagedFields(entries, finalizer)

	d := c.directory(ctx, "")
	found.searched = d.complete
	if !d.complete {
		d = c.directory(ctx, object.Namespace)
	}
	var matched []*hub.Object
	matched, found.leases = d.match(signatureOf(finalizer, found.author, found.expected))
	for _, name := range matched {
		w := c.workloads.get(name.UID, func() *workload {
			if whole := c.whole(ctx, name); whole != nil && whole.Content != nil {
				return workloadOf(whole)
			}
			return nil
		})
		if w == nil {
			found.searched = false
			continue
		}
		found.workloads = append(found.workloads, w)
	}
	return found.judge(c.Hub.Now())
}
