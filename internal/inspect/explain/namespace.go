package explain

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// patience is how long Kubernetes' own controllers may take before that is remarkable.
const patience = time.Minute

// namespace explains the finalizers in a terminating Namespace's spec.
func (e *Explainer) namespace(ctx context.Context, namespace *hub.Object) (nodes []apiv1.Node) {
	for _, name := range typed[corev1.Namespace](namespace).Spec.Finalizers {
		if name == corev1.FinalizerKubernetes {
			nodes = append(nodes, e.emptying(ctx, namespace)...)
			continue
		}
		nodes = append(nodes, Node(apiv1.NodeFinalizer,
			"finalizer %s in its spec: another controller's, which removes it through the finalize subresource", name))
		e.blame(namespace, "the controller behind "+string(name))
	}
	return nodes
}

// emptying explains why Kubernetes has not found the Namespace empty.
func (e *Explainer) emptying(ctx context.Context, namespace *hub.Object) (nodes []apiv1.Node) {
	contents := crowdOf(nil)
	unread := e.sweep(ctx, namespace.Name, contents.add)
	e.swept[namespace.UID] = len(unread) == 0
	failure := namespace.Condition(string(corev1.NamespaceDeletionContentFailure))
	if failure.Status != metav1.ConditionTrue {
		failure.Message = ""
	}

	before := len(e.causes)
	obstacles := slices.Concat(e.DeadAPIs(ctx), e.reportedWebhooks(ctx, failure.Message), reportedPolicies(failure.Message),
		e.DeadConversions(ctx, e.unconverted(ctx, unread, failure.Message)))
	for _, obstacle := range obstacles {
		nodes = append(nodes, e.obstructed(namespace, obstacle)...)
	}
	if contents.total > 0 {
		node := note("Kubernetes waits until it is empty, and it still holds %s", text.Count(contents.total, "object"))
		node.Children = e.crowd(ctx, contents, contents.total)
		nodes = append(nodes, node)
	}
	e.releaseContents(namespace, contents)

	discovery := namespace.Condition(string(corev1.NamespaceDeletionDiscoveryFailure))
	switch {
	case len(e.causes) > before:
	case failure.Message != "":
		e.blame(namespace, "Kubernetes' namespace controller, which fails to delete what is in it")
	case discovery.Status == metav1.ConditionTrue:
		e.blame(namespace, "an API that Kubernetes' namespace controller could not discover")
	case contents.total == 0 && len(unread) > 0:
		e.blame(namespace, "its contents, of which some could not be read")
	default:
		nodes = append(nodes, e.overdue(namespace, "namespace controller"))
	}
	return nodes
}

// releaseContents advises one command for each finalizer that holds several of the contents.
func (e *Explainer) releaseContents(namespace *hub.Object, contents *crowd) {
	var together []string
	for _, name := range slices.Sorted(maps.Keys(contents.held)) {
		if contents.held[name] > 1 && !contents.overflow && e.releaseTogether(namespace.Ref(), name) {
			together = append(together, name)
		}
	}
	for _, g := range contents.sorted() {
		names := g.first[0].Finalizers
		left := slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(together, name) })
		if g.count > smallGroup && (left || len(names) == 0) {
			e.unfinished = true
		}
	}
}

// overdue blames one of Kubernetes' controllers, for which nothing is in the way.
func (e *Explainer) overdue(object *hub.Object, controller string) apiv1.Node {
	if e.Hub.Now().Sub(deletedAt(object)) < patience {
		e.blame(object, "Kubernetes' "+controller+", which may only need a moment")
		return note("nothing that could be read is in the way, and its deletion has only just begun")
	}
	e.blame(object, "Kubernetes' "+controller+"; check that it runs, and read its log")
	return note("nothing that could be read is in the way, so Kubernetes' %s is late", controller)
}

var failedConversion = regexp.MustCompile(`conversion webhook for ([^/\s]+)/\S+, Kind=(\w+) failed`)

// unconverted returns the types that could not be listed, here or by Kubernetes.
func (e *Explainer) unconverted(ctx context.Context, unread hub.Unreads, complaint string) []hub.Resource {
	resources := unread.Failed()
	matches := failedConversion.FindAllStringSubmatch(complaint, -1)
	if len(matches) == 0 {
		return resources
	}
	kinds, _ := e.Hub.Listable(ctx) // The sweep has reported what cannot be discovered.
	for _, kind := range kinds {
		named := func(match []string) bool { return match[1] == kind.Resource.Group && match[2] == kind.Kind }
		if slices.ContainsFunc(matches, named) && !slices.Contains(resources, kind.Resource) {
			resources = append(resources, kind.Resource)
		}
	}
	return resources
}
