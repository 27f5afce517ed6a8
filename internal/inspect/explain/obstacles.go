package explain

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
)

// Obstacle is an API or a webhook that does not answer, and so stops deletions.
type Obstacle struct {
	// Object is the APIService, the webhook configuration or the CRD.
	Object events.Ref `json:"object"`
	Text   string     `json:"text"`
	// Blocks says which deletions it stops.
	Blocks string `json:"blocks"`

	// name is what objects are said to wait for.
	name  string
	fixes []fix
	// lasts is set if requests are still refused right after the fixes.
	lasts bool
}

// obstacles returns what would refuse the next request that the object's deletion needs.
func (e *Explainer) obstacles(ctx context.Context, object *hub.Object) (nodes []apiv1.Node) {
	if e.namespaceOf(ctx, object).gone && object.Terminating() {
		nodes = append(nodes, Node(apiv1.NodeError, "its Namespace is gone, so Kubernetes refuses every change to it"))
		e.blame(object, "Namespace "+object.Namespace+", which was forced away")
		e.advise(repairing, "create the Namespace again, so that what is left in it can be changed",
			"kubectl", "create", "namespace", object.Namespace)
	}
	var converted []hub.Resource
	// The object's own Type may be the one in the stored version.
	if kind, err := e.Hub.Resolve(ctx, object.Type.Resource); err == nil && kind.IsConverted() {
		converted = append(converted, object.Type.Resource)
	}
	if is(object, hub.CRDs) {
		converted = append(converted, hub.DefinedBy(object))
	}
	for _, obstacle := range e.DeadConversions(ctx, converted) {
		nodes = append(nodes, e.obstructed(object, obstacle)...)
	}
	operation := admissionv1.Delete
	if object.Terminating() && len(object.Finalizers) > 0 {
		operation = admissionv1.Update
	}
	return append(nodes, e.refusals(ctx, object, operation)...)
}

func (e *Explainer) obstructed(object *hub.Object, obstacle Obstacle) []apiv1.Node {
	e.blame(object, obstacle.name)
	e.fixes = append(e.fixes, obstacle.fixes...)
	e.refused = e.refused || obstacle.lasts
	return e.once(Node(apiv1.NodeError, "%s", obstacle.Text))
}

type serviceName struct{ namespace, name string }

func serviceAt(content map[string]any, path ...string) serviceName {
	namespace, _, _ := unstructured.NestedString(content, append(path, "namespace")...)
	name, _, _ := unstructured.NestedString(content, append(path, "name")...)
	return serviceName{namespace, name}
}

// backend is the state of the Service behind an API or a webhook.
type backend struct {
	// problem is empty if the Service has a ready endpoint, or if that is unknown.
	problem string
	// workload runs its Pods, if there is one.
	workload *workload
}

// fixes repairs the workload if there is one. Otherwise there is only the way around it.
func (b backend) fixes(around fix) []fix {
	switch {
	case b.workload == nil:
		return []fix{around}
	case b.workload.desired == 0:
		return []fix{b.workload.start()}
	}
	return []fix{b.workload.inspect()}
}

func (c *Cluster) backend(ctx context.Context, at serviceName) backend {
	if at.name == "" {
		return backend{}
	}
	return c.backends.get(at, func() (b backend) {
		name := "its Service " + at.namespace + "/" + at.name
		service, known := c.find(ctx, hub.Services, at.namespace, at.name)
		if !known {
			return b
		}
		if service == nil {
			return backend{problem: name + " does not exist"}
		}
		spec := typed[corev1.Service](service).Spec
		if spec.Type == corev1.ServiceTypeExternalName || c.mayAnswer(ctx, at) {
			return b
		}
		b.problem = name + " has no ready endpoint"
		selector := labels.SelectorFromSet(spec.Selector)
		for _, resource := range workloadTypes {
			c.each(ctx, resource, hub.Selection{Namespace: at.namespace}, true, func(object *hub.Object) {
				if w := workloadOf(object); !selector.Empty() && selector.Matches(labels.Set(w.podLabels)) {
					b.workload = w
				}
			})
		}
		if b.workload != nil {
			b.problem += ", and " + b.workload.String()
		}
		return b
	})
}

func (c *Cluster) mayAnswer(ctx context.Context, at serviceName) (ready bool) {
	selection := hub.Selection{
		Namespace: at.namespace, Labels: map[string]string{discoveryv1.LabelServiceName: at.name},
	}
	complete := c.each(ctx, endpoints, selection, true, func(slice *hub.Object) {
		for _, endpoint := range typed[discoveryv1.EndpointSlice](slice).Endpoints {
			ready = ready || ptr.Deref(endpoint.Conditions.Ready, true)
		}
	})
	return ready || !complete
}

// DeadAPIs returns the aggregated APIs that are not available.
func (c *Cluster) DeadAPIs(ctx context.Context) []Obstacle {
	return c.apis.get(apiServices, func() (dead []Obstacle) {
		c.each(ctx, apiServices, hub.Selection{}, true, func(api *hub.Object) {
			available, service := api.Condition("Available"), serviceAt(api.Content, "spec", "service")
			if available.Status == metav1.ConditionTrue || service.name == "" {
				return
			}
			b := c.backend(ctx, service)
			obstacle := Obstacle{
				Object: api.Ref(), Blocks: "the deletion of every Namespace",
				name: api.Ref().String() + ", which is not available",
				fixes: b.fixes(fix{
					stage: repairing, command: Command(Kubectl("delete", api.Ref(), "--ignore-not-found")...),
					text: "bring its Service back; or if what served that API was uninstalled, take the API away too",
				}),
			}
			if b.problem == "" {
				b.problem = fmt.Sprintf("its Service is %s/%s: %s",
					service.namespace, service.name, quote(available.Message))
				obstacle.fixes = []fix{{
					stage: looking, text: "see why the API does not answer",
					command: Command(Kubectl("describe", api.Ref())...),
				}}
			}
			obstacle.Text = api.Ref().String() + " is not available, so Kubernetes cannot list its objects: " +
				b.problem
			dead = append(dead, obstacle)
		})
		return dead
	})
}

// Converted returns the types that Kubernetes' controllers read in another version than is stored.
func Converted(kinds []*hub.Type) (resources []hub.Resource) {
	for _, kind := range kinds {
		if kind.IsConverted() {
			resources = append(resources, kind.Resource)
		}
	}
	return resources
}

// DeadConversions returns the conversion webhooks of these types that have nothing behind them.
func (c *Cluster) DeadConversions(ctx context.Context, resources []hub.Resource) (dead []Obstacle) {
	for _, resource := range resources {
		obstacle := c.conversions.get(resource, func() *Obstacle { return c.deadConversion(ctx, resource) })
		if obstacle != nil && !slices.ContainsFunc(dead, func(o Obstacle) bool { return o.Object == obstacle.Object }) {
			dead = append(dead, *obstacle)
		}
	}
	return dead
}

func (c *Cluster) deadConversion(ctx context.Context, resource hub.Resource) *Obstacle {
	if resource.Group == "" {
		return nil
	}
	crd, _ := c.find(ctx, hub.CRDs, "", resource.String())
	if crd == nil {
		return nil
	}
	b := c.backend(ctx, serviceAt(crd.Content, "spec", "conversion", "webhook", "clientConfig", "service"))
	if b.problem == "" {
		return nil
	}
	name := "the conversion webhook of " + crd.Name
	unconvert := patchCommand(crd.Ref(), "merge", `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
	return &Obstacle{
		Object: crd.Ref(), Text: name + " fails: " + b.problem, name: name + ", which fails",
		Blocks: "the deletion of its objects, and of their Namespaces and owners", lasts: b.workload != nil,
		fixes: b.fixes(fix{
			stage: repairing, command: Command(unconvert...),
			text: "bring its Service back; or if no object of that type is needed any more, turn the conversion " +
				"off, after which any of them may lose fields",
		}),
	}
}
