package explain

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

var webhookTypes = []hub.Resource{
	{Group: admissionv1.GroupName, Plural: "mutatingwebhookconfigurations"},
	{Group: admissionv1.GroupName, Plural: "validatingwebhookconfigurations"},
}

// webhook is an admission webhook. A mutating one has all the fields of a validating one.
type webhook struct {
	admissionv1.ValidatingWebhook
	configuration events.Ref
}

func (c *Cluster) allWebhooks(ctx context.Context) (all []webhook) {
	for _, resource := range webhookTypes {
		all = append(all, c.webhooks.get(resource, func() (found []webhook) {
			c.each(ctx, resource, hub.Selection{}, true, func(object *hub.Object) {
				for _, w := range typed[admissionv1.ValidatingWebhookConfiguration](object).Webhooks {
					w.ClientConfig.CABundle = nil
					found = append(found, webhook{w, object.Ref()})
				}
			})
			return found
		})...)
	}
	return all
}

func (w webhook) String() string { return fmt.Sprintf("webhook %s of %s", w.Name, w.configuration) }

func (w webhook) service() serviceName {
	if service := w.ClientConfig.Service; service != nil {
		return serviceName{service.Namespace, service.Name}
	}
	return serviceName{}
}

func (w webhook) failsClosed() bool {
	return ptr.Deref(w.FailurePolicy, admissionv1.Fail) == admissionv1.Fail
}

func hasOperation(rule admissionv1.RuleWithOperations, operation admissionv1.OperationType) bool {
	return slices.Contains(rule.Operations, operation) || slices.Contains(rule.Operations, admissionv1.OperationAll)
}

// intercepts reports whether the API server would call the webhook, its matchConditions aside.
func (w webhook) intercepts(object *hub.Object, namespace namespaceFacts, operation admissionv1.OperationType) bool {
	resource, scope := object.Type.Resource, admissionv1.ClusterScope
	if object.Namespace != "" {
		scope = admissionv1.NamespacedScope
	}
	lists := func(list []string, wanted ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == "*" || slices.Contains(wanted, item) })
	}
	covers := func(rule admissionv1.RuleWithOperations) bool {
		return hasOperation(rule, operation) && lists(rule.APIGroups, resource.Group) &&
			lists(rule.Resources, resource.Plural, resource.Plural+"/*", "*/*") &&
			lists([]string{string(ptr.Deref(rule.Scope, admissionv1.AllScopes))}, string(scope))
	}
	// Webhooks are never called for their own configurations.
	return resource.Group != admissionv1.GroupName && slices.ContainsFunc(w.Rules, covers) &&
		selects(w.ObjectSelector, object.Labels) && (!namespace.known || selects(w.NamespaceSelector, namespace.labels))
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err != nil || parsed.Matches(labels.Set(set))
}

// guarded returns the types whose deletion, or the removal of whose finalizers, the webhook is asked about.
func (w webhook) guarded() (resources []string) {
	for _, rule := range w.Rules {
		if !hasOperation(rule, admissionv1.Delete) && !hasOperation(rule, admissionv1.Update) {
			continue
		}
		for _, plural := range rule.Resources {
			plural = strings.TrimSuffix(plural, "/*")
			for _, group := range rule.APIGroups {
				if !strings.Contains(plural, "/") {
					resources = appendNew(resources, hub.Resource{Group: group, Plural: plural}.String())
				}
			}
		}
	}
	return resources
}

func (w webhook) obstacle(b backend) Obstacle {
	ignore := patchCommand(w.configuration, "strategic", `{"webhooks":[{"name":%q,"failurePolicy":"Ignore"}]}`, w.Name)
	obstacle := Obstacle{
		Object: w.configuration, Text: w.String() + " fails: " + b.problem, name: w.String() + ", which fails",
		Blocks: "the deletion of " + text.List(w.guarded(), 3) + ", where it applies", lasts: b.workload != nil,
		fixes: b.fixes(fix{
			stage: repairing, command: Command(ignore...),
			text: "bring the webhook's server back; or let requests pass unchecked while it does not answer",
		}),
	}
	if len(w.MatchConditions) > 0 {
		obstacle.Text += "; it is called only if its matchConditions hold"
		obstacle.name += ", if its matchConditions hold"
	}
	return obstacle
}

// refusals returns the failing webhooks that would be asked about an operation on the object.
func (e *Explainer) refusals(
	ctx context.Context, object *hub.Object, operation admissionv1.OperationType,
) (nodes []apiv1.Node) {
	for _, w := range e.allWebhooks(ctx) {
		if !w.failsClosed() || !w.intercepts(object, e.namespaceOf(ctx, object), operation) {
			continue
		}
		if b := e.backend(ctx, w.service()); b.problem != "" {
			nodes = append(nodes, e.obstructed(object, w.obstacle(b))...)
		}
	}
	return nodes
}

// reportedWebhooks returns those that a controller's complaint names. That also finds one
// that has a URL, a bad certificate or an objection.
func (c *Cluster) reportedWebhooks(ctx context.Context, complaint string) (found []Obstacle) {
	if !strings.Contains(complaint, "webhook") {
		return nil
	}
	for _, w := range c.allWebhooks(ctx) {
		switch {
		case strings.Contains(complaint, fmt.Sprintf("admission webhook %q denied", w.Name)):
			found = append(found, Obstacle{
				Object: w.configuration, Text: w.String() + " denies a deletion", name: w.String() + ", which objects",
			})
		case strings.Contains(complaint, fmt.Sprintf("failed calling webhook %q", w.Name)) && w.failsClosed():
			b := c.backend(ctx, w.service())
			b.problem = cmp.Or(b.problem, "Kubernetes could not call it")
			found = append(found, w.obstacle(b))
		}
	}
	return found
}

var policyDenial = regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)' with binding '[^']+' denied`)

// reportedPolicies returns the admission policies that a controller's complaint names.
func reportedPolicies(complaint string) (found []Obstacle) {
	for _, match := range policyDenial.FindAllStringSubmatch(complaint, -1) {
		policy := events.Ref{
			Resource: "validatingadmissionpolicies." + admissionv1.GroupName,
			Kind:     "ValidatingAdmissionPolicy", Name: match[1],
		}
		found = append(found, Obstacle{
			Object: policy, Text: policy.String() + " denies a deletion", name: policy.String() + ", which objects",
			fixes: []fix{{
				stage: looking, text: "see what the policy asks for",
				command: Command(Kubectl("get", policy, "-o", "yaml")...),
			}},
		})
	}
	return found
}

// DeadWebhooks returns the admission webhooks that stop deletions, as nothing is behind their Service.
// With a namespace, it leaves out those that pass over it.
func (c *Cluster) DeadWebhooks(ctx context.Context, namespace string) (dead []Obstacle) {
	in := c.namespaceNamed(ctx, namespace)
	for _, w := range c.allWebhooks(ctx) {
		if !w.failsClosed() || len(w.guarded()) == 0 || in.known && !selects(w.NamespaceSelector, in.labels) {
			continue
		}
		if b := c.backend(ctx, w.service()); b.problem != "" {
			dead = append(dead, w.obstacle(b))
		}
	}
	return dead
}
