package stuck

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/test/lab"
)

const (
	finalizersRemain = "NamespaceFinalizersRemaining"
	contentFailure   = "NamespaceDeletionContentFailure"
)

// The README and the manual show these answers.
func TestANamespaceOfAnUninstalledFlux(t *testing.T) {
	h, u := use(t)
	for object, controller := range map[*lab.Object]string{
		new(h.Create(lab.HelmRelease, "infra/proxy")):                     "helm-controller",
		new(h.Create(lab.HelmChart, "infra/infra-proxy")):                 "source-controller",
		new(h.Create(repository, "infra/charts", "spec: {interval: 5m}")): "source-controller",
	} {
		u.run(fmt.Sprintf(`kubectl patch %s/%s -n infra --field-manager %s --type merge -p '{"metadata":{"finalizers":[%q]}}'`,
			object.Kind, object.Name, controller, lab.FluxFinalizer))
	}
	namespace := deleteNamespace(h, "infra", finalizersRemain)

	runAsShown(t, u, "README.md", "kubectl sexton why helmrelease/proxy -n infra")
	answer := runAsShown(t, u, "docs/getting-started.md", "kubectl sexton why namespace/infra")
	u.obey(answer)
	nudge(u, namespace)
}

// runAsShown runs a command, and checks that a page shows it with that very answer, aside from ages.
func runAsShown(t *testing.T, u *user, page, command string) string {
	t.Helper()
	answer := u.run(command)
	content, err := os.ReadFile(filepath.Join(lab.Root(), page))
	lab.Check(t, err)
	age := regexp.MustCompile(`terminating for \w+`)
	if !strings.Contains(age.ReplaceAllString(string(content), ""), "$ "+command+"\n"+age.ReplaceAllString(answer, "")+"```") {
		t.Errorf("%s does not show this:\n$ %s\n%s", page, command, answer)
	}
	return answer
}

func TestACrowdIsGroupedAndANamespacesOwnFinalizerComesLast(t *testing.T) {
	h, u := use(t)
	h.Create(lab.Namespace, "crowd", lab.Finalizers("controller.cattle.io/namespace-auth"))
	h.CreateMany(lab.App, 60, func(i int) (string, []string) { return fmt.Sprint("crowd/app-", i), []string{lab.Held} })
	namespace := deleteNamespace(h, "crowd", finalizersRemain)

	answer := u.run("sexton why ns crowd")
	lab.Says(t, answer, "removed by Rancher; whether that runs is unknown", "60 App objects are terminating",
		"60 objects wait for finalizer "+lab.AgentFinalizer)
	if lines := strings.Count(answer, "\n"); lines > 35 || len(commandsIn(answer)) != 2 {
		t.Errorf("%d lines, and the commands %q", lines, commandsIn(answer))
	}
	u.obey(answer)
	nudge(u, namespace)
}

func waitRefused(t *testing.T, object lab.Object) {
	lab.Eventually(t, "the webhook to be in force", func() bool {
		return object.Client().Delete(t.Context(), object.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) != nil
	})
}

func TestANamespaceWhoseWebhookIsDead(t *testing.T) {
	h, u := use(t)
	router := h.Create(peer, "mesh/router", lab.Finalizers("mesh.example.com/cleanup"))
	h.Create(validating, "mesh.example.com", webhookFor("mesh", peer))
	waitRefused(t, router)
	namespace := deleteNamespace(h, "mesh", contentFailure)

	answer := u.run("sexton why ns/mesh")
	lab.Says(t, answer, "webhook check.mesh.example.com of ValidatingWebhookConfiguration mesh.example.com fails",
		"Service mesh/webhook does not exist", "RoutingPeer mesh/router is not being deleted", "ask again")
	omits(t, answer, "sexton release", "skip")
	u.obey(answer)

	router.WaitTerminating()
	u.obey(u.run("sexton why ns/mesh"))
	nudge(u, namespace)
}

func TestAWebhookIsRepairedBeforeAnythingIsForced(t *testing.T) {
	h, u := use(t)
	app := h.Create(lab.App, "guarded/shop", lab.Held)
	app.Delete()
	h.Create(service, "guarded/webhook", "spec: {selector: {app: guard}, ports: [{port: 443}]}")
	server := h.Create(deployment, "guarded/guard", workload("guard", 0))
	h.Create(validating, "guarded", webhookFor("guarded", lab.App))
	waitRefused(t, app)

	answer := u.run("sexton why app/shop -n guarded")
	lab.Says(t, answer, "has no ready endpoint, and Deployment guarded/guard is scaled to 0", "$ kubectl scale")
	omits(t, answer, "sexton release", "Ignore")
	u.obey(answer)
	u.obey(u.run("sexton why app/shop -n guarded"))

	server.Delete()
	answer = u.run("sexton why app/shop -n guarded")
	lab.Says(t, answer, "$ kubectl patch validatingwebhookconfigurations", "$ sexton release")
	u.obey(answer)
	app.WaitGone()
}

func TestANamespaceThatAnAdmissionPolicyHolds(t *testing.T) {
	h, u := use(t)
	h.Create(lab.Secret, "audited/trail")
	h.Create(lab.Kind{
		Group: validating.Group, Version: "v1", Plural: "validatingadmissionpolicies", Kind: "ValidatingAdmissionPolicy",
	}, "keep-trails", `spec: {validations: [{expression: "request.namespace != 'audited'"}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [DELETE]}]}}`)
	h.Create(lab.Kind{
		Group: validating.Group, Version: "v1", Plural: "validatingadmissionpolicybindings",
		Kind: "ValidatingAdmissionPolicyBinding",
	}, "keep-trails", "spec: {policyName: keep-trails, validationActions: [Deny]}")
	lab.Eventually(t, "the policy is in force", func() bool {
		_, err := u.try("kubectl delete secret/trail -n audited --dry-run=server")
		return err != nil
	})
	deleteNamespace(h, "audited", contentFailure)

	answer := u.run("sexton why ns/audited")
	lab.Says(t, answer, "Namespace audited waits for ValidatingAdmissionPolicy keep-trails, which objects")
	u.obey(answer)
}

// These faults stop every Namespace, so they have a cluster of their own.
func TestDeadAPIsAndConversionWebhooks(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t)
	h, u := c.Use(t), admin(t, c)
	t.Cleanup(h.Abandon)
	gadget := custom("old.example.com", "gadgets", "Gadget")
	crd := gadget.StandIn()
	newer := crd.Spec.Versions[0]
	newer.Name, newer.Storage = "v2", false
	crd.Spec.Versions = append(crd.Spec.Versions, newer)
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig: &apiextensionsv1.WebhookClientConfig{
				Service: &apiextensionsv1.ServiceReference{Namespace: "operators", Name: "converter"},
			},
		},
	}
	h.Install(crd)
	h.Create(gadget, "legacy/one")
	h.Create(lab.Namespace, "empty")
	h.Create(apiService, "v1beta1.metrics.k8s.io", `spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100,
  versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: kube-system, name: metrics-server}}`).
		WaitCondition("Available", "ServiceNotFound")
	c.RunControllers(t, lab.NamespaceController)
	empty := deleteNamespace(h, "empty", "NamespaceDeletionDiscoveryFailure")

	lab.Says(t, u.run("sexton scan"), "1 object waits for APIService v1beta1.metrics.k8s.io", "Namespace empty",
		"In the way of the next deletion", "APIService v1beta1.metrics.k8s.io", "conversion webhook of gadgets", "Not read")
	answer := u.run("sexton why ns/empty")
	lab.Says(t, answer, "APIService v1beta1.metrics.k8s.io is not available", "Service kube-system/metrics-server does not exist",
		"Cause:", "Namespace empty waits for APIService")
	u.obey(answer)
	nudge(u, empty)

	lab.Says(t, u.run("sexton why gadget/one -n legacy"), "conversion webhook of gadgets.old.example.com fails")
	lab.Says(t, u.run("sexton why crd/"+gadget.String()), "conversion webhook of gadgets.old.example.com fails")
	legacy := deleteNamespace(h, "legacy", contentFailure)
	answer = u.run("sexton why ns/legacy")
	lab.Says(t, answer, "conversion webhook of gadgets.old.example.com fails", "Service operators/converter does not exist")
	u.obey(answer)
	nudge(u, legacy)
}
